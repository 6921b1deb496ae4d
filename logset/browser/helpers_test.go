package browser_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/logset/browser"
)

func newClient(t *testing.T, opts ...browser.Option) *webtest.Client {
	t.Helper()
	now := time.Now()
	opts = append(opts, browser.Logger(slog.New(slog.DiscardHandler)), browser.Clock(func() time.Time { return now }))
	handler, err := browser.New(t.Context(), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	return &webtest.Client{TB: t, Handler: handler}
}

// newFileClient serves a directory whose only log is "chat", and returns that log's path.
func newFileClient(t *testing.T, lines ...string) (*webtest.Client, string) {
	t.Helper()
	directory := t.TempDir()
	path := filepath.Join(directory, "chat.jsonl")
	appendLines(t, path, lines...)
	return newClient(t, browser.Location(directory)), path
}

// appendLines writes as another program does, without a lock file.
func appendLines(t *testing.T, path string, lines ...string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	require.NoError(t, err)
}

func openSet(t *testing.T, location string, opts ...logset.Option) *logset.Set[json.RawMessage] {
	t.Helper()
	set, err := logset.Open[json.RawMessage](t.Context(), location, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set
}

func appendToSet(t *testing.T, set *logset.Set[json.RawMessage], id, entry string) {
	t.Helper()
	log, err := set.Log(id)
	require.NoError(t, err)
	require.NoError(t, log.Append(t.Context(), json.RawMessage(entry)))
}

func formatMessage(role, text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return fmt.Sprintf(`{"role":%q,"content":%s}`, role, quoted)
}

// generateMessages returns user messages with the texts "m0", "m1" and so on.
func generateMessages(count int) (lines, texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprint("m", i))
		lines = append(lines, formatMessage("user", texts[i]))
	}
	return lines, texts
}

var (
	messageTextPattern = regexp.MustCompile(`<p>(m\d+)</p>`)
	newerURLPattern    = regexp.MustCompile(`id="newer" data-url="([^"]*)"`)
)

// getNewerURL returns the URL that an open conversation polls.
func getNewerURL(page webtest.Page) string { return page.ResolveURL(page.FindAll(newerURLPattern)[0]) }
