package boltkv_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func TestMain(m *testing.M) {
	testproc.Main(m, map[string]testproc.Role{"write": func(args []string) error {
		b, err := boltkv.Open(args[0])
		if err != nil {
			return err
		}
		log, err := kv.New[string](b, kv.SegmentSize(3))
		for i := 1; err == nil; i++ {
			if err = log.Append(context.Background(), "a", "b"); err == nil {
				fmt.Println(i)
			}
		}
		return err
	}})
}

func TestLog_Layout(t *testing.T) { kvtest.Layout(t, boltkv.New(openUnsyncedDB(t))) }

func TestOpen_GoldenFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/golden")))
	kvtest.Golden(t, openBackend(t, filepath.Join(dir, "v1.db")))
}

func TestOpen_SecondProcessIsLockedOut(t *testing.T) {
	path := newTempPath(t)
	child := testproc.Start(t, "write", path)
	lines := []string{child.Line()}
	_, err := boltkv.Open(path, boltkv.LockTimeout(100*time.Millisecond))
	require.ErrorIs(t, err, agentstorage.ErrLocked)
	require.ErrorContains(t, err, "jsonl or Redis")
	lines = append(lines, child.Kill()...)
	acknowledged, err := strconv.Atoi(lines[len(lines)-1])
	require.NoError(t, err)
	actual, err := kvtest.Strings(t, openBackend(t, path)).Read(t.Context())
	require.NoError(t, err)
	require.Contains(t, []int{2 * acknowledged, 2*acknowledged + 2}, len(actual))
}

func TestOpen_ReadOnly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "logs.db")
	_, err := boltkv.Open(path, boltkv.ReadOnly())
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoDirExists(t, filepath.Dir(path))
	b := openBackend(t, path)
	log := kvtest.Strings(t, b)
	require.NoError(t, log.Append(t.Context(), "a"))
	require.NoError(t, log.Clear(t.Context()))
	require.NoError(t, b.Close())
	require.ErrorIs(t, log.Append(t.Context(), "b"), agentstorage.ErrClosed)

	b = openBackend(t, path, boltkv.ReadOnly())
	for prefix, expected := range map[string]bool{"apeira": true, "other": false} {
		exists, err := kv.Exists(t.Context(), b, kv.Prefix(prefix))
		require.NoError(t, err)
		require.Equal(t, expected, exists)
	}
	require.ErrorIs(t, kvtest.Strings(t, b).Append(t.Context(), "b"), fs.ErrPermission)
}

func TestOpen_CorruptFile(t *testing.T) {
	path := newTempPath(t)
	b := openBackend(t, path)
	expected := []string{"needle", strings.Repeat("x", 40_000)}
	require.NoError(t, kvtest.Strings(t, b).Append(t.Context(), expected...))
	require.NoError(t, b.Close())
	original, err := os.ReadFile(path)
	require.NoError(t, err)
	metaPagesSize := 2 * os.Getpagesize()
	for name, file := range map[string][]byte{
		"CSV":            []byte("id,name\n1,a\n"),
		"long CSV":       bytes.Repeat([]byte("id,name\n"), 9000),
		"metas only":     original[:metaPagesSize],
		"truncated":      original[:metaPagesSize+20_000],
		"zeroed":         append(original[:metaPagesSize:metaPagesSize], make([]byte, len(original))...),
		"a changed byte": bytes.ReplaceAll(original, []byte("needle"), []byte("noodle")),
	} {
		t.Run(name, func(t *testing.T) {
			path := newTempPath(t)
			require.NoError(t, os.WriteFile(path, file, 0o600))
			for range 2 { // the first must leave no lock
				b, err := boltkv.Open(path)
				if err == nil {
					_, err = kvtest.Strings(t, b).Read(t.Context())
					require.NoError(t, b.Close())
				}
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)
			}
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(file, after))
		})
	}
}

func TestOpen_TruncatedWithoutFreelist(t *testing.T) {
	db := openUnsyncedDB(t)
	db.NoFreelistSync = true
	require.NoError(t, kvtest.Strings(t, boltkv.New(db)).Append(t.Context(), strings.Repeat("x", 40_000)))
	path := db.Path()
	require.NoError(t, db.Close())
	require.NoError(t, os.Truncate(path, int64(3*os.Getpagesize())))
	_, err := boltkv.Open(path)
	require.ErrorIs(t, err, agentstorage.ErrCorrupt)
}

// A value's checksums do not cover the keys that lead to it.
func TestRead_CorruptKeysNeverShortenLog(t *testing.T) {
	db := openUnsyncedDB(t)
	log, expected := kvtest.Strings(t, boltkv.New(db)), []string{"a", strings.Repeat("x", 5000), "z"}
	for _, text := range expected {
		require.NoError(t, log.Append(t.Context(), text))
	}
	// A copy without the pages of earlier commits keeps the cases few.
	compacted := openUnsyncedDB(t)
	require.NoError(t, bbolt.Compact(compacted, db, 0))
	original, err := os.ReadFile(compacted.Path())
	require.NoError(t, err)
	matches := regexp.MustCompile(`agentstorage|apeira:`).FindAllIndex(original, -1)
	require.Greater(t, len(matches), 8)
	for _, match := range matches {
		for _, letter := range []byte("Az") {
			file, path := bytes.Clone(original), newTempPath(t)
			file[match[0]] = letter
			require.NoError(t, os.WriteFile(path, file, 0o600))
			actual, err := readFileLog(t, path, boltkv.ReadOnly())
			if err != nil {
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)
			} else {
				require.True(t, slices.Equal(expected, actual), "%d entries with byte %d changed", len(actual), match[0])
			}
		}
	}
}

func TestClear_FreesEveryPiece(t *testing.T) {
	db := openUnsyncedDB(t)
	log := kvtest.Strings(t, boltkv.New(db))
	for _, size := range []int{1, 5000, 300_000, 1} {
		require.NoError(t, log.Append(t.Context(), strings.Repeat("x", size)))
	}
	require.NoError(t, log.Clear(t.Context()))
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		require.Zero(t, tx.Bucket([]byte("agentstorage.blobs")).Stats().KeyN)
		require.Equal(t, 2, tx.Bucket([]byte("agentstorage")).Stats().KeyN, "the state's piece and size")
		return <-tx.Check()
	}))
}

func TestBackend_FileChangedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not allow it")
	}
	for expected, change := range map[string]func(string) error{
		"deleted":     os.Remove,
		"truncated":   func(path string) error { return os.Truncate(path, int64(2*os.Getpagesize())) },
		"cannot read": func(path string) error { return os.Truncate(path, 0) },
	} {
		path := newTempPath(t)
		log := kvtest.Strings(t, openBackend(t, path))
		require.NoError(t, log.Append(t.Context(), "a"))
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o600), info.Mode())
		require.NoError(t, change(path))
		require.ErrorContains(t, log.Append(t.Context(), "b"), expected)
		_, err = log.Read(t.Context())
		require.ErrorContains(t, err, expected)
	}
}

func TestAppend_FileAtMaxSize(t *testing.T) {
	db := openUnsyncedDB(t)
	log := kvtest.Strings(t, boltkv.New(db))
	require.NoError(t, log.Append(t.Context(), "a"))
	db.MaxSize = 1 << 20
	err := log.Append(t.Context(), strings.Repeat("x", 2<<20))
	require.ErrorIs(t, err, bolterrors.ErrMaxSizeReached)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.NoError(t, log.Append(t.Context(), "b"))
	kvtest.Holds(t, log, "a", "b")
}
