package agentstorage_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

// A minimalLog has only the five methods of RawLog. Like a database with one
// connection, it cannot be read while it is being replaced.
type minimalLog struct {
	agentstorage.RawLog
	isReplacing bool
	onLast      func()
}

func newMinimalHandle[T any](t *testing.T, inner agentstorage.RawLog) (*agentstorage.Handle[T], *minimalLog) {
	backend := &minimalLog{RawLog: inner, onLast: func() {}}
	handle, err := agentstorage.Typed[T](backend)
	require.NoError(t, err)
	return handle, backend
}

func (l *minimalLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	if l.isReplacing {
		return agentstorage.Page{}, agentstorage.ErrLocked
	}
	page, err := l.RawLog.Next(ctx, from, limit)
	if page.More != nil {
		page.More = func(ctx context.Context) (agentstorage.Page, error) { return l.Next(ctx, page.End, limit) }
	}
	return page, err
}

func (l *minimalLog) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	l.onLast()
	return l.RawLog.Last(ctx, n)
}

func (l *minimalLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	l.isReplacing = true
	defer func() { l.isReplacing = false }()
	return l.RawLog.Replace(ctx, edit)
}

func TestRewrite_LargerThanItsBuffer(t *testing.T) {
	temporaryDirectory := t.TempDir()
	t.Setenv("TMPDIR", temporaryDirectory)
	var items []string
	for i := range 48 {
		items = append(items, fmt.Sprintf("%02d%s", i, strings.Repeat("x", 256<<10)))
	}
	spilling, _ := newMinimalHandle[string](t, mem.New[string]().Raw())
	for name, log := range map[string]agentstorage.Log[string]{"streaming": mem.New[string](), "spilling": spilling} {
		require.NoError(t, log.Append(t.Context(), items...))
		errLate := errors.New("refused")
		var visited []string
		rewrite := func(entry json.RawMessage) (json.RawMessage, error) {
			visited = append(visited, string(entry[1:3]))
			switch string(entry[1:3]) {
			case "02", "45":
				return nil, nil
			case "47":
				return []byte(` "last" `), errLate
			}
			return entry, nil
		}
		_, err := agentstorage.Rewrite(t.Context(), log, rewrite)
		require.ErrorIs(t, err, errLate, name)
		require.True(t, slices.Equal(items, readItems(t, log)), name)

		visited, errLate = nil, nil
		changed, err := agentstorage.Rewrite(t.Context(), log, rewrite)
		require.NoError(t, err, name)
		assert.Equal(t, 3, changed, name)
		assert.True(t, len(visited) == len(items) && slices.IsSorted(visited), "%s: each entry is visited once, in order", name)
		assert.True(t, slices.Equal(slices.Concat(items[:2], items[3:45], items[46:47], []string{"last"}), readItems(t, log)), name)
	}
	files, err := os.ReadDir(temporaryDirectory)
	require.NoError(t, err)
	assert.Empty(t, files)
}

// Entries of one page share a buffer in most backends.
func TestRewrite_KeptEntriesDoNotRetainTheirPages(t *testing.T) {
	const pageCount = 64
	log, err := agentstorage.Typed[int](generatedLog{newTable(), pageCount})
	require.NoError(t, err)
	getHeapSize := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	initialSize, visitedCount, errStop := getHeapSize(), 0, errors.New("stop")
	_, err = agentstorage.Rewrite(t.Context(), log, func(entry json.RawMessage) (json.RawMessage, error) {
		visitedCount++
		switch visitedCount {
		case 1:
			return nil, nil
		case pageCount:
			assert.Less(t, getHeapSize()-initialSize, int64(8<<20))
			return nil, errStop
		}
		return entry, nil
	})
	assert.ErrorIs(t, err, errStop)
}

// A generatedLog has pages of one small entry in a buffer of 1 MiB.
type generatedLog struct {
	agentstorage.RawLog
	pageCount int
}

func (l generatedLog) Next(context.Context, agentstorage.Cursor, int) (agentstorage.Page, error) {
	page := agentstorage.Page{Entries: []json.RawMessage{append(make([]byte, 0, 1<<20), '1')}}
	if l.pageCount > 1 {
		page.More = func(ctx context.Context) (agentstorage.Page, error) {
			return generatedLog{pageCount: l.pageCount - 1}.Next(ctx, "", 0)
		}
	}
	return page, nil
}

func TestRewrite_FailureChangesNothing(t *testing.T) {
	log := mem.New[string](agentstorage.MaxEntrySize(20))
	require.NoError(t, log.Append(t.Context(), "a"))
	for _, result := range []string{``, `{"cut":`, `1 2`, `"` + strings.Repeat("x", 20) + `"`} {
		_, err := agentstorage.Rewrite(t.Context(), log, func(json.RawMessage) (json.RawMessage, error) { return []byte(result), nil })
		assert.ErrorContains(t, err, "rewrite entry 1", "%q", result)
	}
	_, err := agentstorage.Rewrite(t.Context(), log, nil)
	assert.ErrorIs(t, err, fs.ErrInvalid)
	assert.Equal(t, []string{"a"}, readItems(t, log))

	_, err = agentstorage.Rewrite(t.Context(), log, func(entry json.RawMessage) (json.RawMessage, error) {
		return bytes.ToUpper(entry), errors.Join(log.Clear(t.Context()), log.Append(t.Context(), "replaced"))
	})
	assert.ErrorIs(t, err, agentstorage.ErrConflict)
	assert.Equal(t, []string{"replaced"}, readItems(t, log))
}

func TestReadBefore_FallbackBesideAppends(t *testing.T) {
	writer := mem.New[int]()
	require.NoError(t, writer.Append(t.Context(), 0, 1, 2, 3, 4, 5, 6))
	log, backend := newMinimalHandle[int](t, writer.Raw())
	window, err := agentstorage.ReadBefore(t.Context(), log, agentstorage.End, 2)
	require.NoError(t, err)
	backend.onLast = func() { require.NoError(t, writer.Append(t.Context(), 9, 9, 9)) }
	for _, expected := range [][]int{{3, 4}, {1, 2}, {0}} {
		require.True(t, window.HasMore)
		window, err = agentstorage.ReadBefore(t.Context(), log, window.Start, 2)
		require.NoError(t, err)
		assert.Equal(t, expected, window.Items)
	}
	assert.False(t, window.HasMore)
}

func TestCopyN_BetweenKindsOfStorage(t *testing.T) {
	entries := []entry{newTypedEntry("note", "a"), newTypedEntry("note", "b")}
	for _, source := range newStorageOfEachKind() {
		require.NoError(t, source.Append(t.Context(), entries...))
		for _, destination := range newStorageOfEachKind() {
			assert.ErrorIs(t, agentstorage.CopyN(t.Context(), destination, source, -1), fs.ErrInvalid)
			assert.ErrorContains(t, agentstorage.CopyN(t.Context(), destination, source, 3), "only 2 entries")
			require.NoError(t, agentstorage.CopyN(t.Context(), destination, source, 1))
			assert.Equal(t, entries[:1], readItems(t, destination))
		}
	}
}

func TestAppendOnce_AfterConcurrentWrite(t *testing.T) {
	for _, isCleared := range []bool{false, true} {
		other := mem.New[int]()
		require.NoError(t, other.Append(t.Context(), 1))
		log, backend := newSpyHandle[int](t, other.Raw())
		backend.onLock = func() { // between the read and the append
			backend.onLock = func() {}
			if isCleared {
				require.NoError(t, other.Clear(t.Context()))
			}
			require.NoError(t, other.Append(t.Context(), 2))
		}
		_, err := agentstorage.AppendOnce(t.Context(), log, func(n int) int { return n }, 1, 2, 3)
		require.NoError(t, err)
		assert.ElementsMatch(t, []int{1, 2, 3}, readItems(t, log))
	}
}
