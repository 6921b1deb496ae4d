package itemstore_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/mem"
	"github.com/agentstorage/agentstorage/none"
)

func newLogPath(t testing.TB) string { return filepath.Join(t.TempDir(), "items.jsonl") }

func newPadding(size int) object { return object{"bulk": strings.Repeat("x", size)} }

// writeGarbage leaves about 1 MiB of history, and no items.
func writeGarbage(t *testing.T, s *itemstore.Store) {
	for range 10 {
		it, err := s.Create(t.Context(), draft{Data: newPadding(100 << 10)})
		require.NoError(t, err)
		require.NoError(t, s.Delete(t.Context(), it.ID))
	}
}

func TestCompaction_RunsAutomatically(t *testing.T) {
	path := newLogPath(t)
	s, other := openJSONL(t, path), openJSONL(t, path)
	createTitled(t, s, "a")
	leased := jobClaim
	leased.Lease = time.Hour
	it, err := other.Claim(t.Context(), leased)
	require.NoError(t, err)
	writeGarbage(t, s)
	require.NoError(t, s.Close()) // which waits for a compaction
	createTitled(t, other, "b")
	require.NoError(t, other.Close())
	require.Less(t, len(readFile(t, path)), 300<<10)

	s = openJSONL(t, path)
	requireTitles(t, s, "b", "a")
	require.NoError(t, s.Delete(t.Context(), it.ID, itemstore.IfLease(it.Lease.Token)))
}

func TestCompaction_FailureFailsNoWrite(t *testing.T) {
	defer disk.Intercept(func(e disk.Event) error {
		if e.Op == disk.OpRename {
			return errors.New("no space left")
		}
		return nil
	})()
	var logged strings.Builder
	path := newLogPath(t)
	s := openJSONL(t, path, itemstore.Logger(slog.New(slog.NewTextHandler(&logged, nil))))
	createTitled(t, s, "a")
	writeGarbage(t, s)
	require.NoError(t, s.Close())
	require.Contains(t, logged.String(), "no space left")
	requireTitles(t, openJSONL(t, path), "a")
}

func TestCommit_NoChangeWritesNothing(t *testing.T) {
	ctx, log := t.Context(), mem.New[itemstore.Record]()
	s := mustOpen(t, newBorrowingOpener(t, log))
	it, err := s.Create(ctx, draft{Key: "k", Status: "done"})
	require.NoError(t, err)
	require.NoError(t, getError(s.Create(ctx, draft{Key: "k"})))
	require.NoError(t, getError(s.Update(ctx, it.ID, patch{Status: "done"})))
	require.NoError(t, getError(s.Prune(ctx, filter{Type: "x"}, 0)))
	require.NoError(t, getError(s.Batch(ctx)))
	require.ErrorIs(t, getError(s.Claim(ctx, jobClaim)), itemstore.ErrNoMatch)
	records, err := log.Read(ctx)
	require.NoError(t, err)
	require.Len(t, records, 1)
}

func TestLog_CorruptIsNeverOverwritten(t *testing.T) {
	const header = `{"itemstore":1,"id":"x","at":"2026-03-01T09:30:00.000Z"`
	for line, expected := range map[string]error{
		`{"id":"an agent's entry"}`:                                         agentstorage.ErrCorrupt,
		`{"itemstore":4,"changes":7}`:                                       itemstore.ErrVersion,
		header + `}`:                                                        agentstorage.ErrCorrupt,
		header + `,"changes":[{"move":"a"}]}`:                               agentstorage.ErrCorrupt,
		header + `,"changes":[{"delete":7}]}`:                               agentstorage.ErrCorrupt,
		header + `,"changes":[{"put":{"id":"a"}}]}`:                         agentstorage.ErrCorrupt,
		header + `,"changes":[{"put":{"id":"a",` + timestampFields + `}}]}`: agentstorage.ErrCorrupt,
	} {
		path := newLogPath(t)
		s := openJSONL(t, path)
		createTitled(t, s, "a")
		text := readFile(t, path) + line + "\n"
		writeFile(t, path, text)
		for _, err := range []error{getError(s.Create(t.Context(), draft{})), getError(s.Count(t.Context(), filter{}))} {
			require.ErrorIs(t, err, expected, line)
			require.ErrorContains(t, err, "line 2")
			require.NotContains(t, err.Error(), "jsonl.Repair", "which keeps every line that is JSON")
		}
		require.Equal(t, text, readFile(t, path))
		require.NoError(t, s.Reset(t.Context()))
		requireTitles(t, s)
	}
}

func TestReplay_DropsPartialCommit(t *testing.T) {
	path := newLogPath(t)
	s := openJSONL(t, path)
	createTitled(t, s, "a")
	_, err := s.Batch(t.Context(), slices.Repeat([]itemstore.Op{itemstore.CreateOp(draft{Data: newPadding(40 << 10)})}, 3)...)
	require.NoError(t, err)
	lines := strings.SplitAfter(readFile(t, path), "\n")
	require.Len(t, lines, 5)

	path = writeFile(t, newLogPath(t), strings.Join(lines[:3], ""))
	s = openJSONL(t, path)
	requireTitles(t, s, "a")
	createTitled(t, s, "b")
	requireTitles(t, openJSONL(t, path), "b", "a")
}

func TestReplay_OpensRepairedLog(t *testing.T) {
	path := newLogPath(t)
	s := openJSONL(t, path)
	createTitled(t, s, "a")
	lost := createTitled(t, s, "b")
	require.NoError(t, getError(s.Update(t.Context(), lost.ID, patch{Status: "done"})))
	createTitled(t, s, "c")
	writeFile(t, path, strings.Replace(readFile(t, path), `"title":"b"`, "\x00\x00", 1))
	require.ErrorIs(t, getError(s.Count(t.Context(), filter{})), agentstorage.ErrCorrupt)
	require.NoError(t, getError(jsonl.Repair(t.Context(), path)))
	requireTitles(t, s, "c", "a")
	require.NoError(t, os.Remove(path))
	requireTitles(t, s)
}

// An interceptedLog is a Log whose appends a test can intercept.
type interceptedLog struct {
	agentstorage.Log[itemstore.Record]
	interceptedRawLog
}

type decideFunc = func(agentstorage.Page) ([]json.RawMessage, error)

type interceptedRawLog struct {
	agentstorage.RawLog
	intercept func(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error)
}

func (m *interceptedLog) Append(ctx context.Context, records ...itemstore.Record) error {
	return m.Log.Append(ctx, records...)
}

func (m *interceptedLog) Raw() agentstorage.RawLog { return &m.interceptedRawLog }

func (m *interceptedRawLog) Append(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
	if intercept := m.intercept; intercept != nil {
		m.intercept = nil
		return intercept(ctx, from, decide)
	}
	return m.RawLog.Append(ctx, from, decide)
}

func (m *interceptedRawLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(m.RawLog)
}

func openIntercepted(t *testing.T, opts ...agentstorage.Option) (m *interceptedLog, s, other *itemstore.Store) {
	log := mem.New[itemstore.Record](opts...)
	m = &interceptedLog{log, interceptedRawLog{RawLog: log.Raw()}}
	return m, mustOpen(t, newBorrowingOpener(t, m)), mustOpen(t, newBorrowingOpener(t, log))
}

func TestCommit_UnknownOutcomeMatchesLog(t *testing.T) {
	for _, commits := range []bool{false, true} {
		m, s, other := openIntercepted(t)
		a := createTitled(t, s, "a")
		createTitled(t, s, "b")
		m.intercept = func(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
			_, err := m.RawLog.Append(ctx, from, func(page agentstorage.Page) ([]json.RawMessage, error) {
				if records, err := decide(page); commits {
					return records, err
				}
				return nil, nil
			})
			return agentstorage.Start, errors.Join(err, agentstorage.ErrOutcomeUnknown)
		}
		_, err := s.Batch(t.Context(), itemstore.DeleteOp(a.ID), itemstore.CreateOp(draft{Title: "c"}))
		require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
		expected := map[bool][]string{false: {"b", "a"}, true: {"c", "b"}}[commits]
		requireTitles(t, s, expected...)
		requireTitles(t, other, expected...)
	}
}

func TestCommit_ExecutesAgainAfterConflict(t *testing.T) {
	m, s, other := openIntercepted(t)
	createTitled(t, s, "a")
	createTitled(t, s, "b")
	m.intercept = func(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
		require.NoError(t, getError(decide(agentstorage.Page{End: from})))
		require.NoError(t, getError(other.Claim(ctx, jobClaim)))
		return m.RawLog.Append(ctx, from, decide)
	}
	it, err := s.Claim(t.Context(), jobClaim)
	require.NoError(t, err)
	require.Equal(t, "b", it.Title)
}

// Each caller's context is watched once it is in the queue.
type queuedContext struct {
	context.Context
	signal func()
}

func (c queuedContext) Done() <-chan struct{} {
	c.signal()
	return c.Context.Done()
}

func TestCommit_GroupsConcurrentWrites(t *testing.T) {
	for _, oversized := range []bool{false, true} {
		m, s, _ := openIntercepted(t, agentstorage.MaxEntrySize(8<<10))
		var (
			errs             [8]error
			waiting, callers sync.WaitGroup
		)
		m.intercept = func(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
			for i := range errs {
				d := draft{Title: fmt.Sprint(i)}
				if oversized && i == 3 {
					d.Data = newPadding(9 << 10)
				}
				waiting.Add(1)
				callers.Go(func() { _, errs[i] = s.Create(queuedContext{t.Context(), sync.OnceFunc(waiting.Done)}, d) })
			}
			waiting.Wait()
			return m.RawLog.Append(ctx, from, decide)
		}
		createTitled(t, s, "leader")
		callers.Wait()
		records, err := m.Read(t.Context())
		require.NoError(t, err)
		if oversized {
			require.ErrorIs(t, errs[3], itemstore.ErrTooLarge)
			errs[3] = nil
		} else {
			require.Len(t, records, 1)
		}
		require.NoError(t, errors.Join(errs[:]...))
	}
}

func TestBasicBackend_LostAndRepeatedRecords(t *testing.T) {
	t.Run("a log that keeps nothing", func(t *testing.T) {
		s := mustOpen(t, newBorrowingOpener(t, none.New[itemstore.Record]()))
		require.ErrorContains(t, getError(s.Create(t.Context(), draft{})), "needs a log that keeps its entries")
		requireTitles(t, s)
	})
	t.Run("a repeated record counts once", func(t *testing.T) {
		log := &threeMethodLog{}
		s := mustOpen(t, newBorrowingOpener(t, log))
		require.NoError(t, s.Delete(t.Context(), createTitled(t, s, "a").ID))
		log.rows = append(log.rows, log.rows...)
		createTitled(t, s, "b")
		requireTitles(t, mustOpen(t, newBorrowingOpener(t, log)), "b")
	})
	t.Run("a missing record is corruption", func(t *testing.T) {
		for missing := range 3 {
			log := &threeMethodLog{}
			s := mustOpen(t, newBorrowingOpener(t, log))
			for _, title := range []string{"a", "b", "c", "d"} {
				createTitled(t, s, title)
			}
			log.rows = slices.Delete(log.rows, missing, missing+1)
			require.ErrorIs(t, getError(s.Count(t.Context(), filter{})), agentstorage.ErrCorrupt, missing)
		}
	})
	t.Run("a write from before a reset is ignored", func(t *testing.T) {
		log := &threeMethodLog{}
		s := mustOpen(t, newBorrowingOpener(t, log))
		for _, title := range []string{"a", "b", "c"} {
			createTitled(t, s, title)
		}
		late := log.rows
		require.NoError(t, s.Reset(t.Context()))
		createTitled(t, s, "d")
		log.rows = append(log.rows, late[2])
		createTitled(t, s, "e")
		requireTitles(t, mustOpen(t, newBorrowingOpener(t, log)), "e", "d")
	})
}

func TestStore_EnforcesLimits(t *testing.T) {
	ctx, path := t.Context(), newLogPath(t)
	s := openJSONL(t, path)
	nestArrays := func(depth int) raw {
		return raw(`{"k":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	full := itemstore.MaxDataSize - len(`{"bulk":""}`)
	exponential := object{"k": strings.Repeat("x", 1<<10)} // in memory it is small
	for range 60 {
		exponential = object{"a": exponential, "b": exponential}
	}
	require.ErrorIs(t, getError(s.Count(ctx, filter{Where: exponential})), itemstore.ErrInvalid)
	for _, d := range []draft{{Data: exponential}, {Data: newPadding(full + 1)}, {Data: nestArrays(991)}, {Data: nestArrays(20_000)}, {Title: strings.Repeat("x", 1<<20+1)}} {
		require.ErrorIs(t, getError(s.Create(ctx, d)), itemstore.ErrTooLarge)
	}
	require.NoError(t, getError(s.Create(ctx, draft{Title: "deep", Data: nestArrays(990)})))
	it, err := s.Create(ctx, draft{Title: "large", Data: newPadding(full)})
	require.NoError(t, err)
	require.ErrorIs(t, getError(s.Update(ctx, it.ID, patch{Title: "x", Data: object{"k": 1}})), itemstore.ErrTooLarge)
	requireTitles(t, openJSONL(t, path), "large", "deep")
}

func TestOpen_RefusesInvalidOptions(t *testing.T) {
	for _, opt := range []itemstore.Option{itemstore.Clock(nil), itemstore.Logger(nil), itemstore.LockTimeout(0)} {
		require.ErrorIs(t, getError(itemstore.OpenFile(t.Context(), newItemsPath(t), opt)), itemstore.ErrInvalid)
	}
	require.ErrorIs(t, getError(itemstore.New(t.Context(), nil)), itemstore.ErrInvalid)
	require.ErrorIs(t, getError(itemstore.OpenFile(t.Context(), "")), itemstore.ErrInvalid)
	require.ErrorContains(t, getError(itemstore.OpenFile(t.Context(), t.TempDir())), "not a regular file")
}

// Escapes make an item's JSON several times the size of its text.
func TestCompaction_IgnoresEscapeOverhead(t *testing.T) {
	log := mem.New[itemstore.Record]()
	first := mustOpen(t, newBorrowingOpener(t, log))
	createTitled(t, first, strings.Repeat("\x01", 200<<10))
	require.NoError(t, first.Close())
	_, at, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	s := mustOpen(t, newBorrowingOpener(t, log))
	createTitled(t, s, "b")
	require.NoError(t, s.Close())
	require.NoError(t, getError(log.Raw().Next(t.Context(), at, 0)), "the log was replaced")
}

// Sorting after each page would take time that grows with the square of the log.
func TestReplay_PublishesOneVersion(t *testing.T) {
	path := newLogPath(t)
	s, other := openJSONL(t, path), openJSONL(t, path)
	createTitled(t, s, "a")
	before, err := other.Info(t.Context())
	require.NoError(t, err)
	for range 3 {
		require.NoError(t, getError(s.Create(t.Context(), draft{Data: newPadding(4 << 20)})))
	}
	after, err := other.Info(t.Context())
	require.NoError(t, err)
	require.Equal(t, []any{before.Version + 1, 4}, []any{after.Version, after.Items})
}

func TestQ_ConcurrentSearchesAgree(t *testing.T) {
	s := mustOpen(t, newBorrowingOpener(t, mem.New[itemstore.Record]()))
	createSamples(t, s, 300)
	var searchers sync.WaitGroup
	for range 4 {
		searchers.Go(func() {
			for range 3 {
				counts, err := s.Count(t.Context(), filter{Q: "NUMBER 29"})
				assert.NoError(t, err)
				assert.Equal(t, 11, counts.Total)
			}
		})
	}
	searchers.Wait()
}

func TestCreate_KeyMustBeUTF8(t *testing.T) {
	s := openJSONL(t, newLogPath(t))
	require.ErrorIs(t, getError(s.Create(t.Context(), draft{Key: "k\xe9"})), itemstore.ErrInvalid)
	requireTitles(t, s)
}
