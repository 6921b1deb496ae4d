package browser_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/browser"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Unsetenv(project.EnvBackend)
	os.Unsetenv(project.EnvMock)
	m.Run()
}

var (
	job                   = itemstore.Draft{Type: "job", Status: "ready", Title: "Tide pools"}
	highlightedKeyPattern = regexp.MustCompile(`<tr data-key="([^"]*)"[^>]* aria-current`)
)

// A fixture is a project and its browser, on a manual clock.
type fixture struct {
	webtest.Client
	root string
	now  time.Time
}

func newFixture(t testing.TB, opts ...browser.Option) *fixture {
	t.Helper()
	f := &fixture{TB: t, root: filepath.Join(t.TempDir(), "newsroom"), now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)}
	require.NoError(t, os.MkdirAll(filepath.Join(f.root, ".agentuse"), 0o700))
	f.startHandler(opts...)
	return f
}

func (f *fixture) getTime() time.Time { return f.now }

func (f *fixture) startHandler(opts ...browser.Option) {
	f.Helper()
	handler, err := browser.New(f.root, append(opts, browser.Clock(f.getTime))...)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, handler.Close()) })
	f.Handler = handler
}

// openStore opens a store as the agent "writer", and creates drafts in it.
func (f *fixture) openStore(name, backend string, drafts ...itemstore.Draft) (store *itemstore.Store, ids []string) {
	f.Helper()
	p, err := project.Open(f.root, project.Backend(backend), project.Agent("writer"))
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, p.Close()) })
	store, err = p.Store(f.Context(), name, itemstore.Clock(f.getTime))
	require.NoError(f, err)
	return store, f.createItems(store, drafts...)
}

func (f *fixture) createItems(store *itemstore.Store, drafts ...itemstore.Draft) (ids []string) {
	f.Helper()
	if len(drafts) == 0 {
		return nil
	}
	var ops []itemstore.Op
	for _, draft := range drafts {
		ops = append(ops, itemstore.CreateOp(draft))
	}
	results, err := store.Batch(f.Context(), ops...)
	require.NoError(f, err)
	for _, result := range results {
		ids = append(ids, result.Item.ID)
	}
	return ids
}

func (f *fixture) getFilePath(storeName, fileName string) string {
	return filepath.Join(f.root, ".agentuse", "store", storeName, fileName)
}

func (f *fixture) writeFile(storeName, fileName, content string) {
	f.Helper()
	require.NoError(f, os.MkdirAll(f.getFilePath(storeName, ""), 0o700))
	require.NoError(f, os.WriteFile(f.getFilePath(storeName, fileName), []byte(content), 0o600))
}

func generateDrafts(count int, newDraft func(i int) itemstore.Draft) []itemstore.Draft {
	drafts := make([]itemstore.Draft, count)
	for i := range drafts {
		drafts[i] = newDraft(i)
	}
	return drafts
}

func newClaimRequest(lease time.Duration) itemstore.ClaimRequest {
	return itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "ready"}, Patch: itemstore.Patch{Status: "in_progress"}, Lease: lease}
}
