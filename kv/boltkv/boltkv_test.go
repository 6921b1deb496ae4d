package boltkv_test

import (
	"encoding/binary"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/conformance/kvsuite"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func newTempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "logs.db") }

func openBackend(t testing.TB, path string, opts ...boltkv.Option) *boltkv.Backend {
	t.Helper()
	b, err := boltkv.Open(path, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

// openUnsyncedDB does not sync.
func openUnsyncedDB(t testing.TB) *bbolt.DB {
	t.Helper()
	db, err := bbolt.Open(newTempPath(t), 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// readFileLog opens the file, reads its default log and closes it.
func readFileLog(t *testing.T, path string, opts ...boltkv.Option) ([]string, error) {
	t.Helper()
	backend, err := boltkv.Open(path, opts...)
	if err != nil {
		return nil, err
	}
	defer func() { require.NoError(t, backend.Close()) }()
	return kvtest.Strings(t, backend).Read(t.Context())
}

func TestBackend_Conformance(t *testing.T) {
	kvsuite.Run(t, func(t *testing.T) kv.Backend { return boltkv.New(openUnsyncedDB(t)) })
}

func TestLog_Conformance(t *testing.T) {
	t.Run("default", func(t *testing.T) { kvtest.Conformance(t, 100, []kv.Backend{openBackend(t, newTempPath(t))}) })
	t.Run("tiny, with two backends on one database", func(t *testing.T) {
		db := openUnsyncedDB(t)
		kvtest.Conformance(t, 3, []kv.Backend{boltkv.New(db), boltkv.New(db)})
	})
}

func BenchmarkLog(b *testing.B) {
	conformance.Benchmark(b, func(b *testing.B) conformance.Opener[agentstorage.Entry] {
		return kvtest.Opener("bench", 100, openBackend(b, newTempPath(b)))
	})
}

// BenchmarkUpdate is the lower bound for BenchmarkLog/Append.
func BenchmarkUpdate(b *testing.B) {
	db, entry := openUnsyncedDB(b), agentstorage.Entry{Data: []byte(`"` + strings.Repeat("x", 1000) + `"`)}
	db.NoSync, db.NoGrowSync = false, false
	for n := uint64(0); b.Loop(); n++ {
		if err := db.Update(func(tx *bbolt.Tx) error {
			text, _ := json.Marshal(entry)
			bucket, err := tx.CreateBucketIfNotExists([]byte("log"))
			if err != nil {
				return err
			}
			return bucket.Put(binary.BigEndian.AppendUint64(nil, n), text)
		}); err != nil {
			b.Fatal(err)
		}
	}
}
