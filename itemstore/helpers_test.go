package itemstore_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/mem"
)

type (
	storage = agentstorage.Storage[itemstore.Record]
	draft   = itemstore.Draft
	patch   = itemstore.Patch
	filter  = itemstore.Filter
	object  = map[string]any
	raw     = json.RawMessage
)

// threeMethodLog is a backend as a user would write it.
type threeMethodLog struct {
	mu   sync.Mutex
	rows [][]byte
}

func (l *threeMethodLog) Append(ctx context.Context, records ...itemstore.Record) error {
	runtime.Gosched() // so that writers do race
	rows := make([][]byte, len(records))
	for i, r := range records {
		var err error
		if rows[i], err = json.Marshal(r); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() == nil {
		l.rows = append(l.rows, rows...)
		return nil
	}
	return ctx.Err()
}

func (l *threeMethodLog) Read(context.Context) ([]itemstore.Record, error) {
	l.mu.Lock()
	rows := l.rows
	l.mu.Unlock()
	records := make([]itemstore.Record, len(rows))
	for i, row := range rows {
		if err := records[i].UnmarshalJSON(row); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (l *threeMethodLog) Clear(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rows = nil
	return nil
}

// newBorrowingOpener opens stores on one handle, which they leave open.
func newBorrowingOpener(t testing.TB, log storage) itemsuite.Opener {
	return func(opts ...itemstore.Option) (*itemstore.Store, error) {
		return itemstore.New(t.Context(), log, opts...)
	}
}

var backends = map[string]func(t *testing.T) itemsuite.Opener{
	"mem":           func(t *testing.T) itemsuite.Opener { return newBorrowingOpener(t, mem.New[itemstore.Record]()) },
	"three methods": func(t *testing.T) itemsuite.Opener { return newBorrowingOpener(t, &threeMethodLog{}) },
	"jsonl": func(t *testing.T) itemsuite.Opener {
		path := filepath.Join(t.TempDir(), "items.jsonl")
		return itemsuite.OnLog(t, func() (storage, error) { return jsonl.Open[itemstore.Record](path) })
	},
	"checkpoints":         func(t *testing.T) itemsuite.Opener { return newCheckpointOpener(t, false) },
	"corrupt checkpoints": func(t *testing.T) itemsuite.Opener { return newCheckpointOpener(t, true) },
	"jsonfile": func(t *testing.T) itemsuite.Opener {
		path := filepath.Join(t.TempDir(), "log.json")
		return itemsuite.OnLog(t, func() (storage, error) { return jsonfile.Open[itemstore.Record](path) })
	},
	"bbolt": func(t *testing.T) itemsuite.Opener {
		db, err := boltkv.Open(filepath.Join(t.TempDir(), "items.db"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		return itemsuite.OnLog(t, func() (storage, error) { return kv.New[itemstore.Record](db) })
	},
	"items.json": func(t *testing.T) itemsuite.Opener {
		path := filepath.Join(t.TempDir(), "store", "items.json")
		return func(opts ...itemstore.Option) (*itemstore.Store, error) {
			return itemstore.OpenFile(t.Context(), path, opts...)
		}
	},
}

func forEachBackend(t *testing.T, test func(t *testing.T, setUp func(*testing.T) itemsuite.Opener)) {
	for name, setUp := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, setUp)
		})
	}
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		test(t, func(t *testing.T) itemsuite.Opener {
			require.NoError(t, server.Client().FlushAll(t.Context()).Err())
			return func(opts ...itemstore.Option) (*itemstore.Store, error) {
				return openLocation(t.Context(), server.URL, opts...)
			}
		})
	})
}

func TestStore_PassesSuite(t *testing.T) { forEachBackend(t, itemsuite.RunStores) }

func mustOpen(t testing.TB, open itemsuite.Opener, opts ...itemstore.Option) *itemstore.Store {
	t.Helper()
	s, err := open(opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func openJSONL(t testing.TB, path string, opts ...itemstore.Option) *itemstore.Store {
	t.Helper()
	return mustOpen(t, itemsuite.OnLog(t, func() (storage, error) { return jsonl.Open[itemstore.Record](path) }), opts...)
}

func openMemory(t testing.TB, opts ...itemstore.Option) *itemstore.Store {
	t.Helper()
	return mustOpen(t, newBorrowingOpener(t, mem.New[itemstore.Record]()), opts...)
}

func openLog(t testing.TB, path string) agentstorage.Log[itemstore.Record] {
	t.Helper()
	log, err := jsonl.Open[itemstore.Record](path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return log
}

func openFile(t testing.TB, path string, opts ...itemstore.Option) *itemstore.Store {
	t.Helper()
	return mustOpen(t, func(opts ...itemstore.Option) (*itemstore.Store, error) {
		return itemstore.OpenFile(t.Context(), path, opts...)
	}, opts...)
}

func createTitled(t testing.TB, s *itemstore.Store, title string) itemstore.Item {
	t.Helper()
	it, err := s.Create(t.Context(), draft{Title: title, Status: "ready"})
	require.NoError(t, err)
	return it
}

// requireTitles checks the titles of a store's items, newest first.
func requireTitles(t testing.TB, s *itemstore.Store, titles ...string) {
	t.Helper()
	page, err := s.List(t.Context(), itemstore.Query{})
	require.NoError(t, err)
	var actual []string
	for _, it := range page.Items {
		actual = append(actual, it.Title)
	}
	require.Equal(t, titles, actual)
}

func getError[T any](_ T, err error) error { return err }

var jobClaim = itemstore.ClaimRequest{Filter: filter{Status: "ready"}, Patch: patch{Status: "running"}}
