package logfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
)

// The tests of this package check what both file backends share.

type note struct {
	Text string `json:"text"`
}

var oldTime = time.Unix(1e9, 0)

type handle = agentstorage.Handle[note]

type backend struct {
	name string
	open func(path string, lockTimeout time.Duration) (*handle, error)
	// format returns a clean file, as another program would write it.
	format func(texts ...string) string
}

var backends = []backend{
	{
		name: "jsonl",
		open: func(path string, d time.Duration) (*handle, error) {
			return jsonl.Open[note](path, jsonl.LockTimeout(d))
		},
		format: func(texts ...string) string {
			return `{"text":"` + strings.Join(texts, "\"}\n{\"text\":\"") + "\"}\n"
		},
	},
	{
		name: "jsonfile",
		open: func(path string, d time.Duration) (*handle, error) {
			return jsonfile.Open[note](path, jsonfile.LockTimeout(d))
		},
		format: func(texts ...string) string {
			return "[\n  {\n    \"text\": \"" + strings.Join(texts, "\"\n  },\n  {\n    \"text\": \"") + "\"\n  }\n]\n"
		},
	},
}

// A fixture is the directory for a log of one backend.
type fixture struct {
	*testing.T
	backend
	dir, path string
}

func runOnEachBackend(t *testing.T, test func(f fixture)) {
	t.Helper()
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) { test(newFixture(t, b)) })
	}
}

func newFixture(t *testing.T, b backend) fixture {
	dir := t.TempDir()
	return fixture{t, b, dir, filepath.Join(dir, "log")}
}

func (f fixture) openLog() *handle { return f.openLogAt(f.path) }

func (f fixture) openLogAt(path string) *handle {
	f.Helper()
	h, err := f.open(path, time.Minute)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, h.Close()) })
	return h
}

func (f fixture) appendTexts(h *handle, texts ...string) {
	f.Helper()
	require.NoError(f, h.Append(f.Context(), makeNotes(texts...)...))
}

func (f fixture) requireEntries(h *handle, texts ...string) {
	f.Helper()
	actual, err := h.Read(f.Context())
	require.NoError(f, err)
	require.Equal(f, makeNotes(texts...), append([]note{}, actual...))
}

func (f fixture) writeFile(content string) {
	f.Helper()
	require.NoError(f, os.WriteFile(f.path, []byte(content), 0o600))
}

func (f fixture) readFile() string {
	f.Helper()
	b, err := os.ReadFile(f.path)
	require.NoError(f, err)
	return string(b)
}

func (f fixture) listFiles() []string {
	f.Helper()
	entries, err := os.ReadDir(f.dir)
	require.NoError(f, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func makeNotes(texts ...string) []note {
	all := []note{}
	for _, text := range texts {
		all = append(all, note{text})
	}
	return all
}
