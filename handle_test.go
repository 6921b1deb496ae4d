package agentstorage_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/mem"
)

type (
	entry  = agentstorage.Entry
	decide = func(agentstorage.Page) ([]json.RawMessage, error)
)

// A spy is a backend whose calls can be counted and blocked.
type spy struct {
	agentstorage.RawLog
	fetched, commits, closes atomic.Int64

	onNext, onLock, onWrite func() // before a read, before decide and after it
}

func newSpyHandle[T any](t *testing.T, backend agentstorage.RawLog) (*agentstorage.Handle[T], *spy) {
	s := &spy{RawLog: backend, onNext: func() {}, onLock: func() {}, onWrite: func() {}}
	h, err := agentstorage.Typed[T](s)
	require.NoError(t, err)
	return h, s
}

func (s *spy) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	s.onNext()
	page, err := s.RawLog.Next(ctx, from, limit)
	s.fetched.Add(int64(len(page.Entries)))
	return page, err
}

func (s *spy) Append(ctx context.Context, from agentstorage.Cursor, f decide) (agentstorage.Cursor, error) {
	s.commits.Add(1)
	s.onLock()
	return s.RawLog.Append(ctx, from, func(page agentstorage.Page) ([]json.RawMessage, error) {
		defer s.onWrite()
		return f(page)
	})
}

func (s *spy) Close() error {
	s.closes.Add(1)
	return nil
}

func readItems[T any](t *testing.T, s agentstorage.Storage[T]) []T {
	t.Helper()
	items, err := s.Read(t.Context())
	require.NoError(t, err)
	return items
}

// startUntilBlocked runs f in a synctest bubble until it blocks.
func startUntilBlocked(f func() error) chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

func TestTyped_ExampleBackendConforms(t *testing.T) {
	conformance.Run(t, func(*testing.T) conformance.Opener[entry] {
		backend := newTable()
		return func() (agentstorage.Storage[entry], error) { return agentstorage.Typed[entry](backend) }
	}, conformance.RequireLog())
}

func TestBasic_Conforms(t *testing.T) {
	conformance.Run(t, func(*testing.T) conformance.Opener[entry] {
		backend := newTable()
		return func() (agentstorage.Storage[entry], error) {
			h, err := agentstorage.Typed[entry](backend)
			return h.Basic(), err
		}
	})
}

func TestTyped_InvalidArguments(t *testing.T) {
	_, err := agentstorage.Typed[int](nil)
	assert.ErrorIs(t, err, fs.ErrInvalid)
	_, err = agentstorage.Typed[int](newTable(), agentstorage.MaxEntrySize(0))
	assert.ErrorIs(t, err, fs.ErrInvalid)
}

func TestAppend_CancellationInGroupCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, backend := newSpyHandle[any](t, newTable())
		locked, synced := make(chan struct{}), make(chan struct{})
		backend.onLock, backend.onWrite = func() { <-locked }, func() { <-synced }
		early, cancelEarly := context.WithCancel(t.Context())
		late, cancelLate := context.WithCancel(t.Context())
		leader := startUntilBlocked(func() error { return h.Append(late, "a", "b") })
		canceled := startUntilBlocked(func() error { return h.Append(early, "withdrawn") })
		uncanceled := startUntilBlocked(func() error { return h.Append(t.Context(), "c") })
		assert.Error(t, h.Append(t.Context(), "lost", make(chan int)))

		cancelEarly()
		assert.ErrorIs(t, <-canceled, context.Canceled)
		close(locked)
		synctest.Wait()
		cancelLate()
		synctest.Wait()
		assert.Empty(t, leader, "a caller in a commit waits for its result")
		close(synced)
		assert.NoError(t, errors.Join(<-leader, <-uncanceled))
		assert.Equal(t, []any{"a", "b", "c"}, readItems(t, h))
		assert.EqualValues(t, 1, backend.commits.Load())
	})
}

func TestHandle_QueuedCallsShareOneLockTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := newTable()
		h, _ := newSpyHandle[int](t, backend)
		backend.lock <- struct{}{}
		began := time.Now()
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { assert.ErrorIs(t, h.Append(t.Context(), 1), agentstorage.ErrLocked) })
			wg.Go(func() {
				_, err := h.Read(t.Context())
				assert.ErrorIs(t, err, agentstorage.ErrLocked)
			})
		}
		wg.Wait()
		assert.Equal(t, 30*time.Second, time.Since(began))
		<-backend.lock
		assert.Empty(t, readItems(t, h))
	})
}

func TestClose_WaitsForCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, backend := newSpyHandle[int](t, mem.New[int]().Raw())
		synced := make(chan struct{})
		backend.onWrite = func() { <-synced }
		following := startUntilBlocked(func() (err error) {
			for _, failure := range agentstorage.Follow(t.Context(), h, agentstorage.End) {
				err = failure
			}
			return err
		})
		appending := startUntilBlocked(func() error { return h.Append(t.Context(), 1) })
		closing := startUntilBlocked(h.Close)
		assert.ErrorIs(t, <-following, agentstorage.ErrClosed)
		assert.Zero(t, backend.closes.Load(), "Close waits for the append")
		close(synced)
		assert.NoError(t, errors.Join(<-appending, <-closing, h.Close()))
		assert.EqualValues(t, 1, backend.closes.Load())
		_, err := agentstorage.Tail(t.Context(), h, 1)
		assert.ErrorIs(t, err, agentstorage.ErrClosed)
	})
}

// A retainingValue retains the bytes that it is given, so it cannot be cloned.
type retainingValue struct{ text []byte }

func (k retainingValue) MarshalJSON() ([]byte, error) { return k.text, nil }

func (k *retainingValue) UnmarshalJSON(text []byte) error {
	k.text = text
	return nil
}

func TestRead_CachesAndCopies(t *testing.T) {
	type nested struct{ Tags []*string }
	assertCacheBehavior(t, func() retainingValue { return retainingValue{[]byte(`"a"`)} }, func(k retainingValue) { k.text[1] = 'z' })
	assertCacheBehavior(t, func() nested { return nested{[]*string{new("a")}} }, func(n nested) { *n.Tags[0] = "z" })
	assertCacheBehavior(t, func() json.RawMessage { return []byte(`"a"`) }, func(raw json.RawMessage) { raw[1] = 'z' })
	assertCacheBehavior(t, func() any { return []any{map[string]any{"a": 1.0}} }, func(v any) { clear(v.([]any)[0].(map[string]any)) })
}

// assertCacheBehavior checks that each entry is fetched once, and that values are the caller's.
func assertCacheBehavior[T any](t *testing.T, value func() T, change func(T)) {
	h, backend := newSpyHandle[T](t, newTable())
	var expected []T
	for range 3 {
		given := value()
		require.NoError(t, h.Append(t.Context(), given))
		change(given)
		assert.Equal(t, len(expected) == 0, h.CacheSize() == 0, "only a Read fills the cache")
		expected = append(expected, value())
		tail, err := agentstorage.Tail(t.Context(), h, 1)
		require.NoError(t, err)
		change(tail[0])
		for range 2 {
			actual := readItems(t, h)
			require.Equal(t, expected, actual)
			for _, v := range actual {
				change(v)
			}
		}
	}
	assert.EqualValues(t, len(expected), backend.fetched.Load())
	require.NoError(t, h.Clear(t.Context()))
	assert.Zero(t, h.CacheSize())
}

func TestRead_ValidatesBackendEntries(t *testing.T) {
	for stored, expected := range map[string]error{
		`[1,`:                           agentstorage.ErrCorrupt,
		``:                              agentstorage.ErrCorrupt,
		"\"\xff\"":                      agentstorage.ErrCorrupt,
		`{}`:                            agentstorage.ErrDecode,
		`"` + strings.Repeat("a", 4000): agentstorage.ErrTooLarge,
		strings.Repeat("[", 1001) + strings.Repeat("]", 1001): agentstorage.ErrTooLarge,
	} {
		backend := newTable()
		backend.entries = []json.RawMessage{[]byte(`[]`), []byte(stored)}
		h, err := agentstorage.Typed[[]any](backend, agentstorage.MaxEntrySize(4000))
		require.NoError(t, err)
		_, err = h.Read(t.Context())
		assert.ErrorIs(t, err, expected)
		_, err = agentstorage.Tail(t.Context(), h, 1)
		assert.ErrorIs(t, err, expected)
	}
}

func TestRead_EndsWithContextBetweenPages(t *testing.T) {
	h, s := newSpyHandle[string](t, mem.New[string]().Raw())
	require.NoError(t, h.Append(t.Context(), slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 5)...))
	ctx, cancel := context.WithCancel(t.Context())
	s.RawLog, s.onNext = contextIgnoringLog{s.RawLog}, cancel
	_, err := h.Read(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, readItems(t, h), 5)
}

// contextIgnoringLog is a backend that never waits, and so never looks at a context.
type contextIgnoringLog struct{ agentstorage.RawLog }

func (h contextIgnoringLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	ctx = context.WithoutCancel(ctx)
	page, err := h.RawLog.Next(ctx, from, limit)
	if more := page.More; more != nil {
		page.More = func(context.Context) (agentstorage.Page, error) { return more(ctx) }
	}
	return page, err
}

func (*spy) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{GroupCommit: true}
}

type transactionKey struct{}

// A transactionalLog records the transaction that each entry was written in.
type transactionalLog struct {
	agentstorage.RawLog
	capabilities agentstorage.Capabilities
	unlocked     chan struct{}
	transactions sync.Map // entry text to the context's value
}

func (l *transactionalLog) Capabilities() agentstorage.Capabilities { return l.capabilities }

func (l *transactionalLog) Append(ctx context.Context, from agentstorage.Cursor, f decide) (agentstorage.Cursor, error) {
	<-l.unlocked
	return l.RawLog.Append(ctx, from, func(page agentstorage.Page) ([]json.RawMessage, error) {
		entries, err := f(page)
		for _, entry := range entries {
			l.transactions.Store(string(entry), ctx.Value(transactionKey{}))
		}
		return entries, err
	})
}

func TestAppend_NeverWritesInAnotherCallersTransaction(t *testing.T) {
	for _, groupCommit := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			backend := &transactionalLog{RawLog: newTable(), unlocked: make(chan struct{})}
			backend.capabilities.GroupCommit = groupCommit
			handle, err := agentstorage.Typed[int](backend)
			require.NoError(t, err)
			var results []chan error
			for i := range 16 {
				ctx := context.WithValue(t.Context(), transactionKey{}, i)
				results = append(results, startUntilBlocked(func() error { return handle.Append(ctx, i) }))
			}
			close(backend.unlocked)
			for i, result := range results {
				require.NoError(t, <-result)
				actual, _ := backend.transactions.Load(strconv.Itoa(i))
				if groupCommit {
					assert.Nil(t, actual)
				} else {
					assert.Equal(t, i, actual)
				}
			}
		})
	}
}
