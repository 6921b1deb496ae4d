//go:build unix

package itemstore_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

// newCheckpointedLog returns a closed log of itemCount sample items, all in its checkpoint.
func newCheckpointedLog(t testing.TB, itemCount int) (path string) {
	path = newLogPath(t)
	s := openJSONL(t, path, itemstore.CheckpointAfter(1))
	createSamples(t, s, itemCount)
	require.NoError(t, s.Close())
	return path
}

func requireMemoryItems(t *testing.T, s *itemstore.Store, expected int) {
	t.Helper()
	_, _, actual := itemstore.CountTables(s)
	require.Equal(t, expected, actual)
}

// readTree returns the content of every file under a directory.
func readTree(t *testing.T, directory string) (text string) {
	require.NoError(t, filepath.WalkDir(directory, func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			text += readFile(t, path)
		}
		return err
	}))
	return text
}

func TestCheckpoint_OpenReplaysOnlyTail(t *testing.T) {
	path := newLogPath(t)
	s := openJSONL(t, path)
	createTitled(t, s, "small")
	itemstore.WaitForMaintenance(s)
	require.NoDirExists(t, path+".checkpoint")
	createSamples(t, s, 400)
	require.NoError(t, s.Close())

	s = openJSONL(t, path)
	requireMemoryItems(t, s, 0)
	require.NoError(t, getError(s.Claim(t.Context(), jobClaim)))
	reader := openJSONL(t, path, itemstore.ReadOnly())
	requireMemoryItems(t, reader, 1)
	expected := exportItems(t, reader)

	require.NoError(t, os.RemoveAll(path+".checkpoint"))
	reader = openJSONL(t, path, itemstore.ReadOnly())
	require.Equal(t, expected, exportItems(t, reader))
	requireMemoryItems(t, reader, 401)
	require.NoDirExists(t, path+".checkpoint")
	requireMemoryItems(t, openJSONL(t, path), 0)
}

func TestCheckpoint_IgnoredAfterLogEdit(t *testing.T) {
	path := newCheckpointedLog(t, 300)
	writeFile(t, path, strings.Replace(readFile(t, path), "Item number 7", "Item edited 7", 1))
	counts, err := openJSONL(t, path).Count(t.Context(), filter{Q: "edited"})
	require.NoError(t, err)
	require.Equal(t, 1, counts.Total)
}

func TestCheckpoint_TruncatedWhileMapped(t *testing.T) {
	for name, call := range map[string]func(*itemstore.Store) error{
		"parallel scan": func(s *itemstore.Store) error { return getError(s.Count(t.Context(), filter{Where: object{"n": 1}})) },
		"claim":         func(s *itemstore.Store) error { return getError(s.Claim(t.Context(), jobClaim)) },
		"export":        func(s *itemstore.Store) error { return s.Export(t.Context(), new(strings.Builder)) },
		"compact":       func(s *itemstore.Store) error { return s.Compact(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			path := newCheckpointedLog(t, 400)
			s := openJSONL(t, path)
			segments, err := filepath.Glob(path + ".checkpoint/*.segment")
			require.NoError(t, err)
			require.NoError(t, os.Truncate(segments[0], 0))
			require.NoError(t, call(s))
			require.NoError(t, s.Close())
			counts, err := openJSONL(t, path, itemstore.ReadOnly()).Count(t.Context(), filter{Q: "Item number"})
			require.NoError(t, err)
			require.Equal(t, 400, counts.Total)
			require.NoFileExists(t, segments[0], "the checkpoint was not rebuilt")
		})
	}
}

func TestCheckpoint_ErasedWithData(t *testing.T) {
	for name, erase := range map[string]func(*itemstore.Store) error{
		"reset": func(s *itemstore.Store) error { return s.Reset(t.Context()) },
		"prune": func(s *itemstore.Store) error { return getError(s.Prune(t.Context(), filter{Key: "k"}, 0)) },
		"compact": func(s *itemstore.Store) error {
			require.NoError(t, getError(s.Update(t.Context(), "k", patch{Unset: []string{"data.password"}})))
			return s.Compact(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newLogPath(t)
			s := openJSONL(t, path, itemstore.CheckpointAfter(1))
			require.NoError(t, getError(s.Create(t.Context(), draft{Key: "k", Data: object{"password": "hunter2"}})))
			createSamples(t, s, 100)
			itemstore.WaitForMaintenance(s)
			require.Contains(t, readTree(t, path+".checkpoint"), "hunter2")
			require.NoError(t, erase(s))
			require.NoError(t, s.Close())
			require.NotContains(t, readTree(t, filepath.Dir(path)), "hunter2")
		})
	}
}

func TestCheckpoint_SegmentCountIsLogarithmic(t *testing.T) {
	path := newLogPath(t)
	s := openJSONL(t, path, itemstore.CheckpointAfter(1))
	for i := range 60 {
		createTitled(t, s, fmt.Sprint(i))
		segmentCount, _, _ := itemstore.CountTables(s)
		require.LessOrEqual(t, segmentCount, 4)
		files, err := os.ReadDir(path + ".checkpoint")
		require.NoError(t, err)
		require.Len(t, files, segmentCount+len([]string{"lock", "manifest"}))
	}
}

// A readCountingLog counts the bytes that Next returns in its first page.
type readCountingLog struct {
	agentstorage.RawLog
	readSize atomic.Int64
}

func (l *readCountingLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(l.RawLog)
}

func (l *readCountingLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	page, err := l.RawLog.Next(ctx, from, limit)
	for _, entry := range page.Entries {
		l.readSize.Add(int64(len(entry)))
	}
	return page, err
}

func TestCheckpoint_SurvivesCompaction(t *testing.T) {
	path := newCheckpointedLog(t, 400)
	log := openLog(t, path)
	counting := &readCountingLog{RawLog: log.Raw()}
	other := mustOpen(t, newBorrowingOpener(t, wrappedLog{log, counting}))

	s := openJSONL(t, path)
	writeGarbage(t, s)
	require.NoError(t, s.Close())
	require.Less(t, len(readFile(t, path)), 900<<10, "the log was not compacted")
	counts, err := other.Count(t.Context(), filter{})
	require.NoError(t, err)
	require.Equal(t, 400, counts.Total)
	require.Less(t, counting.readSize.Load(), int64(256<<10), "the other handle replayed the log")
}

func TestCheckpoint_UnreadableManifestIsRemovedWithItsSegments(t *testing.T) {
	path := newCheckpointedLog(t, 400)
	writeFile(t, filepath.Join(path+".checkpoint", "manifest"), "corrupt")
	writeFile(t, path, "")
	require.NoError(t, openJSONL(t, path).Close())
	require.NoDirExists(t, path+".checkpoint")
}

func TestCheckpoint_DirectoryIsSharedLikeTheLog(t *testing.T) {
	path := newCheckpointedLog(t, 400)
	require.NoError(t, os.RemoveAll(path+".checkpoint"))
	require.NoError(t, os.Chmod(path, 0o660))
	require.NoError(t, openJSONL(t, path).Close())
	info, err := os.Stat(path + ".checkpoint")
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o770), info.Mode().Perm())
}

// newLogWithLargeItem returns a closed log whose checkpoint has one item, with the key "large".
func newLogWithLargeItem(t *testing.T, dataSize int) (path string) {
	path = newLogPath(t)
	s := openJSONL(t, path, itemstore.CheckpointAfter(1))
	require.NoError(t, getError(s.Create(t.Context(), draft{Key: "large", Title: "large", Data: newPadding(dataSize)})))
	require.NoError(t, s.Close())
	return path
}

func TestCheckpoint_BatchCopiesRepeatedItemOnce(t *testing.T) {
	s := openJSONL(t, newLogWithLargeItem(t, 64<<10))
	ops := []itemstore.Op{itemstore.CreateOp(draft{Key: "large"}), itemstore.UpdateOp("large", patch{Title: "large"})}
	results, err := s.Batch(t.Context(), ops...)
	require.NoError(t, err)
	// The strings of a result point into the copy that its operation read.
	require.Same(t, unsafe.StringData(results[0].Item.ID), unsafe.StringData(results[1].Item.ID))
}

func TestCheckpoint_DependenciesDoNotReadData(t *testing.T) {
	const dataSize = 64 << 10
	path := newLogWithLargeItem(t, dataSize)
	segments, err := filepath.Glob(path + ".checkpoint/*.segment")
	require.NoError(t, err)
	// A read of the data would now fail its checksum, and the store would replay the item into memory.
	corrupt := []byte(readFile(t, segments[0]))
	corrupt[dataSize/2] ^= 1
	writeFile(t, segments[0], string(corrupt))

	s := openJSONL(t, path)
	dependent := createTitled(t, s, "dependent")
	require.NoError(t, getError(s.Update(t.Context(), dependent.ID, patch{BlockedBy: []string{"large"}})))
	require.ErrorIs(t, getError(s.Claim(t.Context(), jobClaim)), itemstore.ErrNoMatch)
	requireMemoryItems(t, s, 1)
	require.FileExists(t, segments[0])
}
