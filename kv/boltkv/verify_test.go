package boltkv_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

// Offsets within a page.
const (
	metaStart, metaEnd = 16, 80
	firstElement       = 16
	elementSize        = 16
	childPageField     = 8
)

var pageSize = os.Getpagesize()

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func writeTempFile(t *testing.T, content []byte) string {
	t.Helper()
	path := newTempPath(t)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// writeTwoCommits returns a file whose log is "a", "b", and the offset of its newest meta page.
func writeTwoCommits(t *testing.T) (content []byte, newestMetaOffset int) {
	db := openUnsyncedDB(t)
	log := kvtest.Strings(t, boltkv.New(db))
	require.NoError(t, log.Append(t.Context(), "a"))
	require.NoError(t, log.Append(t.Context(), "b"))
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		newestMetaOffset = tx.ID() % 2 * pageSize
		return nil
	}))
	return readFile(t, db.Path()), newestMetaOffset
}

func TestOpen_AnyFlippedBitInNewestMetaIsCorrupt(t *testing.T) {
	content, metaOffset := writeTwoCommits(t)
	path := newTempPath(t)
	for bit := metaStart * 8; bit < metaEnd*8; bit++ {
		flipped := bytes.Clone(content)
		flipped[metaOffset+bit/8] ^= 1 << (bit % 8)
		require.NoError(t, os.WriteFile(path, flipped, 0o600))
		_, err := boltkv.Open(path)
		require.ErrorIs(t, err, agentstorage.ErrCorrupt, "bit %d", bit)
		require.ErrorContains(t, err, "AcceptOlderCommit")
	}
}

func TestOpen_CorruptOlderMetaLosesNothing(t *testing.T) {
	content, metaOffset := writeTwoCommits(t)
	content[pageSize-metaOffset+metaEnd-1] ^= 1
	actual, err := readFileLog(t, writeTempFile(t, content))
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, actual)
}

func TestOpen_AcceptOlderCommit(t *testing.T) {
	content, metaOffset := writeTwoCommits(t)
	content[metaOffset+metaEnd-1] ^= 1
	path := writeTempFile(t, content)

	actual, err := readFileLog(t, path, boltkv.AcceptOlderCommit(), boltkv.ReadOnly())
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, actual)
	require.Equal(t, content, readFile(t, path))

	for _, opts := range [][]boltkv.Option{{boltkv.AcceptOlderCommit()}, nil} {
		actual, err = readFileLog(t, path, opts...)
		require.NoError(t, err)
		require.Equal(t, []string{"a"}, actual)
	}
}

func TestNew_CorruptNewestMeta(t *testing.T) {
	content, metaOffset := writeTwoCommits(t)
	content[metaOffset+metaEnd-1] ^= 1
	db, err := bbolt.Open(writeTempFile(t, content), 0o600, nil)
	require.NoError(t, err)
	defer db.Close()
	log := kvtest.Strings(t, boltkv.New(db))
	_, err = log.Read(t.Context())
	require.ErrorIs(t, err, agentstorage.ErrCorrupt)
	require.ErrorIs(t, log.Append(t.Context(), "c"), agentstorage.ErrCorrupt)
}

func TestRead_NewestMetaCorruptedWhileOpen(t *testing.T) {
	content, metaOffset := writeTwoCommits(t)
	path := writeTempFile(t, content)
	log := kvtest.Strings(t, openBackend(t, path))
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{^content[metaOffset+metaEnd-1]}, int64(metaOffset+metaEnd-1))
	require.NoError(t, err)
	_, err = log.Read(t.Context())
	require.ErrorIs(t, err, agentstorage.ErrCorrupt)
}

// writeDeepFile returns a file with branch pages in the bucket of pieces and in a blob.
func writeDeepFile(t *testing.T, hasFreelist bool) (content []byte, entries []string, pagesByType map[string][]int) {
	db := openUnsyncedDB(t)
	db.NoFreelistSync = !hasFreelist
	for i := range 12 {
		entries = append(entries, fmt.Sprint(i, strings.Repeat("x", pageSize/4)))
	}
	entries = append(entries, strings.Repeat("y", 400<<10))
	log := kvtest.Strings(t, boltkv.New(db))
	for _, entry := range entries {
		require.NoError(t, log.Append(t.Context(), entry))
	}
	pagesByType = map[string][]int{}
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		for id := 2; id < int(tx.Size())/pageSize; id++ {
			info, err := tx.Page(id)
			require.NoError(t, err)
			pagesByType[info.Type] = append(pagesByType[info.Type], id)
			if info.Type != "free" {
				id += info.OverflowCount
			}
		}
		return nil
	}))
	require.GreaterOrEqual(t, len(pagesByType["branch"]), 2)
	return readFile(t, db.Path()), entries, pagesByType
}

func TestRead_BranchPointingToItselfIsCorrupt(t *testing.T) {
	for _, hasFreelist := range []bool{true, false} {
		content, _, pagesByType := writeDeepFile(t, hasFreelist)
		for _, branch := range pagesByType["branch"] {
			for element := range 2 {
				corrupt := bytes.Clone(content)
				binary.NativeEndian.PutUint64(corrupt[branch*pageSize+firstElement+element*elementSize+childPageField:], uint64(branch))
				path := writeTempFile(t, corrupt)
				_, err := readFileLog(t, path)
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)

				db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true})
				require.NoError(t, err)
				_, err = kvtest.Strings(t, boltkv.New(db)).Read(t.Context())
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)
				require.NoError(t, db.Close())
			}
		}
	}
}

func TestRead_BranchPointingElsewhereNeverReturnsOtherEntries(t *testing.T) {
	content, expected, pagesByType := writeDeepFile(t, true)
	path := newTempPath(t)
	for _, branch := range pagesByType["branch"] {
		elementCount := int(binary.NativeEndian.Uint16(content[branch*pageSize+10:]))
		for _, target := range slices.Concat(pagesByType["free"], pagesByType["leaf"], pagesByType["branch"]) {
			corrupt := bytes.Clone(content)
			binary.NativeEndian.PutUint64(corrupt[branch*pageSize+firstElement+(elementCount-1)*elementSize+childPageField:], uint64(target))
			require.NoError(t, os.WriteFile(path, corrupt, 0o600))
			actual, err := readFileLog(t, path, boltkv.ReadOnly())
			if err != nil {
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)
			} else {
				require.True(t, slices.Equal(expected, actual), "page %d points to page %d", branch, target)
			}
		}
	}
}

func TestClear_BlobWithCycle(t *testing.T) {
	content, _, pagesByType := writeDeepFile(t, true)
	clearedCount := 0
	for _, branch := range pagesByType["branch"] {
		corrupt := bytes.Clone(content)
		binary.NativeEndian.PutUint64(corrupt[branch*pageSize+firstElement+childPageField:], uint64(branch))
		backend, err := boltkv.Open(writeTempFile(t, corrupt))
		if err != nil { // the branch is not a blob's
			require.ErrorIs(t, err, agentstorage.ErrCorrupt)
			continue
		}
		log := kvtest.Strings(t, backend)
		require.NoError(t, log.Clear(t.Context()))
		kvtest.Holds(t, log)
		require.NoError(t, backend.Close())
		clearedCount++
	}
	require.Positive(t, clearedCount)
}

// Without a freelist, bbolt reads every page while opening, on a goroutine of its own.
func TestOpen_CorruptLeafWithoutFreelist(t *testing.T) {
	content, _, pagesByType := writeDeepFile(t, false)
	for _, leaf := range pagesByType["leaf"] {
		corrupt := bytes.Clone(content)
		copy(corrupt[leaf*pageSize+firstElement:], bytes.Repeat([]byte{0x7e}, elementSize))
		_, err := boltkv.Open(writeTempFile(t, corrupt))
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
	}
}
