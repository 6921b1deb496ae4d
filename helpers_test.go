package agentstorage_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

// The conformance suite runs each helper on a Log and on three methods. These
// tests add what it cannot arrange: failures, mixed backends and exact races.

type threeMethods struct{ agentstorage.Storage[entry] }

func newStorageOfEachKind(opts ...agentstorage.Option) map[string]agentstorage.Storage[entry] {
	return map[string]agentstorage.Storage[entry]{
		"Log":          mem.New[entry](opts...),
		"Basic":        mem.New[entry](opts...).Basic(),
		"ThreeMethods": threeMethods{mem.New[entry](opts...)},
	}
}

func newTypedEntry(entryType, id string) entry {
	return entry{ID: id, Type: entryType, Data: json.RawMessage(`0`)}
}

func TestCopy_BetweenKindsOfStorage(t *testing.T) {
	expected := []entry{newTypedEntry("input", "a"), newTypedEntry("note", strings.Repeat("b", 200))}
	for from, src := range newStorageOfEachKind() {
		require.NoError(t, src.Append(t.Context(), expected...))
		for to, dst := range newStorageOfEachKind() {
			require.NoError(t, agentstorage.Copy(t.Context(), dst, src))
			assert.Equal(t, expected, readItems(t, dst), "%s to %s", from, to)
		}
		for to, dst := range newStorageOfEachKind(agentstorage.MaxEntrySize(100)) {
			assert.ErrorIs(t, agentstorage.Copy(t.Context(), dst, src), agentstorage.ErrTooLarge)
			assert.Empty(t, readItems(t, dst), "%s to %s", from, to)
		}
	}
}

func TestCopy_ConcurrentAppendToDestination(t *testing.T) {
	src, backend := newSpyHandle[int](t, newTable())
	require.NoError(t, src.Append(t.Context(), 1))
	dst := mem.New[int]()
	backend.onNext = func() { require.NoError(t, dst.Append(t.Context(), 2)) }
	assert.ErrorIs(t, agentstorage.Copy(t.Context(), dst, src), agentstorage.ErrConflict)
	assert.Equal(t, []int{2}, readItems(t, dst))
}

func TestHelpers_CanceledContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for kind, s := range newStorageOfEachKind() {
		require.NoError(t, s.Append(t.Context(), newTypedEntry("note", "kept")))
		errs := map[string]error{
			"Copy from":    agentstorage.Copy(ctx, mem.New[entry](), s),
			"InitEntries":  agentstorage.InitEntries(ctx, s, newTypedEntry("input", "i")),
			"ResetEntries": agentstorage.ResetEntries(ctx, s),
		}
		_, errs["Tail"] = agentstorage.Tail(ctx, s, 1)
		_, _, errs["LatestState"] = agentstorage.LatestState(ctx, s)
		errs["All"] = nil
		for _, err := range agentstorage.All(ctx, s) {
			errs["All"] = err
		}
		for name, err := range errs {
			assert.ErrorIs(t, err, context.Canceled, "%s on %s", name, kind)
		}
		assert.Len(t, readItems(t, s), 1)
	}
}

func TestHelpers_SizeLimit(t *testing.T) {
	ctx, s := t.Context(), mem.New[entry](agentstorage.MaxEntrySize(100))
	large := newTypedEntry("input", strings.Repeat("a", 100))
	_, err := agentstorage.AppendIf(ctx, s, agentstorage.Start, large)
	for _, err := range []error{
		err, agentstorage.Compact(ctx, s, agentstorage.Start, large),
		agentstorage.InitEntries(ctx, s, large), agentstorage.ResetEntries(ctx, s, large),
	} {
		assert.ErrorIs(t, err, agentstorage.ErrTooLarge)
	}
	assert.Empty(t, readItems(t, s))
}

func TestInitEntries_RequiresInput(t *testing.T) {
	for _, s := range newStorageOfEachKind() {
		assert.NoError(t, agentstorage.InitEntries(t.Context(), s))
		assert.ErrorIs(t, agentstorage.InitEntries(t.Context(), s, newTypedEntry("state", "s")), fs.ErrInvalid)
		assert.Empty(t, readItems(t, s))
	}
}

func TestInitEntries_AfterConcurrentWrite(t *testing.T) {
	ours, theirs, note := newTypedEntry("input", "ours"), newTypedEntry("input", "theirs"), newTypedEntry("note", "n")
	for name, tc := range map[string]struct {
		reset          bool
		with, expected []entry
	}{
		"appends an input":   {false, []entry{theirs}, []entry{theirs}},
		"appends a note":     {false, []entry{note}, []entry{note, ours}},
		"resets to an input": {true, []entry{theirs}, []entry{theirs}},
		"resets to nothing":  {true, nil, []entry{ours}},
	} {
		for _, basic := range []bool{false, true} {
			other := mem.New[entry]()
			h, backend := newSpyHandle[entry](t, other.Raw())
			backend.onLock = sync.OnceFunc(func() { // between the search and the append
				if tc.reset {
					require.NoError(t, other.Clear(t.Context()))
				}
				require.NoError(t, other.Append(t.Context(), tc.with...))
			})
			var s agentstorage.Storage[entry] = h
			if basic {
				s = h.Basic()
			}
			require.NoError(t, agentstorage.InitEntries(t.Context(), s, ours))
			assert.Equal(t, tc.expected, readItems(t, s), name)
		}
	}
}

func TestLatestState_FarFromEnd(t *testing.T) {
	notes := slices.Repeat([]entry{newTypedEntry("note", strings.Repeat("n", 500))}, 2500)
	for kind, s := range newStorageOfEachKind() {
		for _, expected := range []entry{{}, newTypedEntry("state", "old"), newTypedEntry("state", "new")} {
			if expected.ID != "" {
				require.NoError(t, s.Append(t.Context(), expected))
			}
			require.NoError(t, s.Append(t.Context(), notes...))
			actual, found, err := agentstorage.LatestState(t.Context(), s)
			require.NoError(t, err)
			assert.Equal(t, expected, actual, kind)
			assert.Equal(t, expected.ID != "", found, kind)
		}
	}
}

func TestNewEntry_Fields(t *testing.T) {
	before := time.Now().UnixMilli()
	e, err := agentstorage.NewEntry("input", map[string]any{"text": "<a>", "n": json.Number("1.0")})
	require.NoError(t, err)
	assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, e.ID)
	assert.Equal(t, `{"n":1.0,"text":"<a>"}`, string(e.Data))
	assert.True(t, before <= e.Timestamp && e.Timestamp <= time.Now().UnixMilli())

	_, err = agentstorage.NewEntry("input", math.NaN())
	assert.ErrorAs(t, err, new(*json.UnsupportedValueError))
}

func TestError_Message(t *testing.T) {
	cause := errors.New("bad")
	err := &agentstorage.Error{Op: "read", Path: "a.jsonl", Err: cause}
	assert.ErrorIs(t, err, cause)
	assert.EqualError(t, err, "read a.jsonl: bad")
	err.Line = 3
	assert.EqualError(t, err, "read a.jsonl, line 3: bad")
}

// tailRecorder is a backend that records the longest tail asked of it.
type tailRecorder struct {
	agentstorage.RawLog
	maxTailLength int
}

func (b *tailRecorder) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	b.maxTailLength = max(b.maxTailLength, n)
	return b.RawLog.Last(ctx, n)
}

func TestLatestState_BoundsMemoryWithLargeEntries(t *testing.T) {
	backend := &tailRecorder{RawLog: mem.New[entry]().Raw()}
	s, err := agentstorage.Typed[entry](backend)
	require.NoError(t, err)
	image, err := agentstorage.NewEntry("image", strings.Repeat("x", 1<<20))
	require.NoError(t, err)
	require.NoError(t, s.Append(t.Context(), newTypedEntry("state", "first")))
	require.NoError(t, s.Append(t.Context(), slices.Repeat([]entry{image}, 9)...))
	actual, _, err := agentstorage.LatestState(t.Context(), s)
	require.NoError(t, err)
	assert.Equal(t, "first", actual.ID)
	assert.Less(t, backend.maxTailLength, 10)
}
