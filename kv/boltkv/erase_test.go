package boltkv_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/logset"
)

const secret = "hunter2-hunter2"

func containsText(t *testing.T, path, text string) bool {
	t.Helper()
	return bytes.Contains(readFile(t, path), []byte(text))
}

func TestErasure_EveryDeletingCall(t *testing.T) {
	type fixture struct {
		set *logset.Set[string]
		log agentstorage.Log[string]
		end agentstorage.Cursor
	}
	ctx := t.Context()
	for name, deleteSecret := range map[string]func(fixture) error{
		"Remove":  func(f fixture) error { return f.set.Remove(ctx, "chat") },
		"Clear":   func(f fixture) error { return f.log.Clear(ctx) },
		"Compact": func(f fixture) error { return agentstorage.Compact(ctx, f.log, f.end, "summary") },
		"Rewind":  func(f fixture) error { return agentstorage.Rewind(ctx, f.log, f.end, 1) },
		"Rewrite": func(f fixture) error {
			_, err := agentstorage.Rewrite(ctx, f.log, func(entry json.RawMessage) (json.RawMessage, error) {
				return bytes.ReplaceAll(entry, []byte(secret), []byte("redacted")), nil
			})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newTempPath(t)
			set, err := logset.Open[string](ctx, "bolt:"+path)
			require.NoError(t, err)
			defer set.Close()
			log, err := set.Log("chat")
			require.NoError(t, err)
			other, err := set.Log("other")
			require.NoError(t, err)
			for _, entry := range []string{"first", secret, strings.Repeat(secret, 20_000), secret} {
				require.NoError(t, log.Append(ctx, entry))
			}
			require.NoError(t, other.Append(ctx, "kept"))
			_, end, err := log.Snapshot(ctx)
			require.NoError(t, err)
			require.True(t, containsText(t, path, secret))

			require.NoError(t, deleteSecret(fixture{set, log, end}))
			require.False(t, containsText(t, path, secret))
			kvtest.Holds(t, other, "kept")
		})
	}
}

func TestErasure_ReplacedMetadata(t *testing.T) {
	path := newTempPath(t)
	set, err := logset.Open[string](t.Context(), "bolt:"+path)
	require.NoError(t, err)
	defer set.Close()
	require.NoError(t, set.SetMetadata(t.Context(), "chat", map[string]any{"title": secret}))
	require.NoError(t, set.SetMetadata(t.Context(), "chat", map[string]any{"title": "redacted"}))
	require.False(t, containsText(t, path, secret))
}

// Pages are reused between erasures, by two backends and by the database's owner.
func TestErasure_RandomWorkload(t *testing.T) {
	for _, noFreelistSync := range []bool{false, true} {
		db, random := openUnsyncedDB(t), rand.New(rand.NewPCG(1, 2))
		db.NoFreelistSync = noFreelistSync
		backends := []*boltkv.Backend{boltkv.New(db), boltkv.New(db)}
		entriesByLog := map[string][]string{}
		for step := range 400 {
			prefix := fmt.Sprint("log", random.IntN(4))
			log := kvtest.Strings(t, backends[step/50%2], kv.Prefix(prefix), kv.SegmentSize(3))
			switch choice := random.IntN(20); {
			case choice == 0:
				require.NoError(t, db.Update(func(*bbolt.Tx) error { return nil }))
			case choice < 15:
				entry := strings.Repeat("<"+prefix+">", 1<<random.IntN(12))
				require.NoError(t, log.Append(t.Context(), entry))
				entriesByLog[prefix] = append(entriesByLog[prefix], entry)
			default:
				kvtest.Holds(t, log, entriesByLog[prefix]...)
				require.NoError(t, log.Clear(t.Context()))
				delete(entriesByLog, prefix)
				require.False(t, containsText(t, db.Path(), "<"+prefix+">"), "step %d", step)
			}
		}
		require.NoError(t, db.View(func(tx *bbolt.Tx) error { return <-tx.Check() }))
	}
}

func TestErasure_BesideConcurrentReaders(t *testing.T) {
	path := newTempPath(t)
	backend := openBackend(t, path)
	log := kvtest.Strings(t, backend)
	var (
		isDone  atomic.Bool
		readers sync.WaitGroup
	)
	defer readers.Wait()
	defer isDone.Store(true)
	for range 3 {
		readers.Go(func() {
			for !isDone.Load() {
				_, _, err := backend.GetItem(t.Context(), "apeira:seg:0000001")
				assert.NoError(t, err)
			}
		})
	}
	for range 5 {
		require.NoError(t, log.Append(t.Context(), strings.Repeat(secret, 2000)))
		require.NoError(t, log.Clear(t.Context()))
		require.False(t, containsText(t, path, secret))
	}
}

func TestErasure_WaitsForOwnersReadTransaction(t *testing.T) {
	db, err := bbolt.Open(newTempPath(t), 0o600, &bbolt.Options{NoSync: true, InitialMmapSize: 1 << 20})
	require.NoError(t, err)
	defer db.Close()
	log := kvtest.Strings(t, boltkv.New(db))
	require.NoError(t, log.Append(t.Context(), secret))

	var backup bytes.Buffer
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		require.NoError(t, log.Clear(t.Context()))
		_, err := tx.WriteTo(&backup)
		return err
	}))
	actual, err := readFileLog(t, writeTempFile(t, backup.Bytes()))
	require.NoError(t, err)
	require.Equal(t, []string{secret}, actual, "the reader's snapshot")

	// This copy is the file of a process that was killed before it could erase.
	copyPath := writeTempFile(t, readFile(t, db.Path()))
	require.True(t, containsText(t, copyPath, secret))
	openBackend(t, copyPath)
	require.False(t, containsText(t, copyPath, secret))

	require.NoError(t, log.Append(t.Context(), "next"))
	require.False(t, containsText(t, db.Path(), secret))
}

func TestErasure_LeavesBothMetaPagesUsable(t *testing.T) {
	db := openUnsyncedDB(t)
	backend := boltkv.New(db)
	require.NoError(t, kvtest.Strings(t, backend).Append(t.Context(), "kept"))
	other := kvtest.Strings(t, backend, kv.Prefix("other"))
	require.NoError(t, other.Append(t.Context(), secret))
	require.NoError(t, other.Clear(t.Context()))
	for metaPage := range 2 {
		content := readFile(t, db.Path())
		content[metaPage*pageSize+metaEnd-1] ^= 1
		actual, err := readFileLog(t, writeTempFile(t, content), boltkv.AcceptOlderCommit())
		require.NoError(t, err)
		require.Equal(t, []string{"kept"}, actual)
	}
}
