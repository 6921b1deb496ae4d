package itemstore_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/mem"
)

func measureAllocation(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBatch_KeepsAndWritesEachItemOnce(t *testing.T) {
	const dataSize, patchCount = 1 << 20, 300
	path := newLogPath(t)
	s := openJSONL(t, path, itemstore.CheckpointAfter(1<<30))
	created, err := s.Create(t.Context(), draft{Data: newPadding(dataSize)})
	require.NoError(t, err)
	var ops []itemstore.Op
	for i := range patchCount {
		ops = append(ops, itemstore.UpdateOp(created.ID, patch{Data: object{fmt.Sprint("k", i): i}, Append: object{"all": []int{i}}},
			itemstore.IfWhere(object{fmt.Sprint("k", i): object{"$ne": i}})))
	}
	ops[patchCount/2] = itemstore.UpdateOp(created.ID, patch{Status: "seen"}, itemstore.IfWhere(object{"k7": 7}))

	var results []itemstore.Result
	require.Less(t, measureAllocation(func() { results, err = s.Batch(t.Context(), ops...) }), uint64(10*dataSize))
	require.NoError(t, err)
	require.Nil(t, results[0].Item.Data)
	require.Contains(t, string(results[patchCount-1].Item.Data), `"k0":0,"all":[0,1,2,`)
	require.Less(t, len(readFile(t, path)), dataSize+100*patchCount)

	var replayed *itemstore.Store
	require.Less(t, measureAllocation(func() { replayed = openJSONL(t, path, itemstore.ReadOnly()) }), uint64(20*dataSize))
	for _, store := range []*itemstore.Store{s, replayed} {
		actual, err := store.Get(t.Context(), created.ID)
		require.NoError(t, err)
		require.Equal(t, results[patchCount-1].Item, actual)
	}
}

func TestUpdateMany_RequestSizeIsBounded(t *testing.T) {
	s := openMemory(t)
	require.NoError(t, getError(s.Create(t.Context(), draft{Type: "large", Data: newPadding(4 << 20)})))
	var ops []itemstore.Op
	for i := range 300 {
		ops = append(ops, itemstore.UpdateManyOp(filter{Type: "large"}, patch{Title: fmt.Sprint(i)}))
	}
	require.ErrorIs(t, getError(s.Batch(t.Context(), ops...)), itemstore.ErrTooLarge)
	requireTitles(t, s, "")
}

func TestUpdate_RecordsOnlyThePatch(t *testing.T) {
	const patchCount = 200
	log := mem.New[itemstore.Record]()
	s := mustOpen(t, newBorrowingOpener(t, log))
	id := createTitled(t, s, "a").ID
	for i := range patchCount {
		require.NoError(t, getError(s.Update(t.Context(), id, patch{Data: object{fmt.Sprint("key", i): strings.Repeat("x", 100)}})))
	}
	page, err := log.Raw().Next(t.Context(), agentstorage.Start, 0)
	require.NoError(t, err)
	require.Len(t, page.Entries, 1+patchCount, "the log grew enough to be compacted")
	require.Less(t, len(page.Entries[patchCount]), 400)
}

func TestBlockedBy_LongChain(t *testing.T) {
	length := 3000
	if *seedCount > 1 {
		length = 100_000
	}
	s := openMemory(t)
	var creates, links []itemstore.Op
	for i := range length {
		creates = append(creates, itemstore.CreateOp(draft{Key: fmt.Sprint(i), Status: "ready"}))
		links = append(links, itemstore.UpdateOp(fmt.Sprint(i+1), patch{BlockedBy: []string{fmt.Sprint(i)}}))
	}
	links = links[:length-1]
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(links), func(i, j int) { links[i], links[j] = links[j], links[i] })
	require.NoError(t, getError(s.Batch(t.Context(), slices.Concat(creates, links)...)))

	err := getError(s.Update(t.Context(), "0", patch{BlockedBy: []string{fmt.Sprint(length - 1)}}))
	require.ErrorContains(t, err, fmt.Sprintf(`(%d more)`, length+1-20))
	require.NoError(t, getError(s.Claim(t.Context(), jobClaim)))
	require.Equal(t, &itemstore.NoMatchError{Blocked: length - 1}, getError(s.Claim(t.Context(), jobClaim)))
}

func TestCreate_OutOfOrderMovesNoOtherItem(t *testing.T) {
	now := time.Unix(1.8e9, 0)
	s := openMemory(t, itemstore.Clock(func() time.Time { return now }))
	createSamples(t, s, 5000)
	allocatedSize := measureAllocation(func() {
		for range 20 {
			now = now.Add(-time.Hour)
			createTitled(t, s, "older")
		}
	})
	require.Less(t, allocatedSize, uint64(5000*100))
	_, tableCount, _ := itemstore.CountTables(s)
	require.LessOrEqual(t, tableCount, 7)
}

func TestRead_ShowsExpiryThatCannotBeCommitted(t *testing.T) {
	now, path := time.Unix(1.8e9, 0), newLogPath(t)
	clock := itemstore.Clock(func() time.Time { return now })
	s := openJSONL(t, path, clock)
	createTitled(t, s, "a")
	claimed, err := s.Claim(t.Context(), itemstore.ClaimRequest{Patch: patch{Status: "running"}, Lease: time.Minute})
	require.NoError(t, err)
	now = now.Add(time.Hour)

	freeDisk := fillDisk("items.jsonl")
	defer freeDisk()
	shown, err := s.Get(t.Context(), claimed.ID)
	require.NoError(t, err)
	require.Equal(t, "ready", shown.Status)
	exported := exportItems(t, s)
	require.NotContains(t, readFile(t, path), "lease expired")

	freeDisk()
	now = now.Add(time.Hour)
	require.Equal(t, exported, exportItems(t, openJSONL(t, path, clock)))
	require.Contains(t, readFile(t, path), "lease expired")
}

// A serverLog has a clock of its own, and counts the calls to Wait.
type serverLog struct {
	agentstorage.RawLog
	now       time.Time
	waitCount atomic.Int32
}

func (l *serverLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{Now: func(context.Context) (time.Time, error) { return l.now, nil }}
}

func (l *serverLog) Wait(ctx context.Context, at agentstorage.Cursor) error {
	l.waitCount.Add(1)
	return l.RawLog.Wait(ctx, at)
}

func TestLease_UsesServerClock(t *testing.T) {
	log := mem.New[itemstore.Record]()
	server := &serverLog{RawLog: log.Raw(), now: time.Now().Add(-24 * time.Hour)}
	s := mustOpen(t, newBorrowingOpener(t, wrappedLog{log, server}))
	createTitled(t, s, "a")
	request := itemstore.ClaimRequest{Patch: patch{Status: "running"}, Lease: time.Hour}
	require.NoError(t, getError(s.Claim(t.Context(), request)))
	require.ErrorIs(t, getError(s.Claim(t.Context(), request)), itemstore.ErrNoMatch)
	server.now = server.now.Add(2 * time.Hour)
	require.NoError(t, getError(s.Claim(t.Context(), request)))
}

func TestClaim_WaitersShareOnePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiterCount = 20
		log := mem.New[itemstore.Record]()
		server := &serverLog{RawLog: log.Raw(), now: time.Now()}
		s := mustOpen(t, newBorrowingOpener(t, wrappedLog{log, server}))
		createTitled(t, s, "leased")
		request := jobClaim
		request.Lease, request.Wait = 24*time.Hour, time.Hour
		require.NoError(t, getError(s.Claim(t.Context(), request)))
		var waiters sync.WaitGroup
		for range waiterCount {
			waiters.Go(func() { assert.NoError(t, getError(s.Claim(t.Context(), request))) })
		}
		time.Sleep(time.Minute)
		require.Equal(t, int32(1), server.waitCount.Load())
		other := mustOpen(t, newBorrowingOpener(t, log))
		require.NoError(t, getError(other.Batch(t.Context(), slices.Repeat([]itemstore.Op{itemstore.CreateOp(draft{Status: "ready"})}, waiterCount)...)))
		waiters.Wait()
	})
}

func TestCompact_HandleDoesNotReplay(t *testing.T) {
	for name, log := range map[string]agentstorage.Log[itemstore.Record]{"mem": mem.New[itemstore.Record](), "jsonl": openLog(t, newLogPath(t))} {
		s := mustOpen(t, newBorrowingOpener(t, log))
		createSamples(t, s, 100)
		before, err := s.Info(t.Context())
		require.NoError(t, err)
		require.NoError(t, s.Compact(t.Context()))
		after, err := s.Info(t.Context())
		require.NoError(t, err)
		require.Equal(t, before, after, name)
		createTitled(t, s, "later")
		require.Equal(t, exportItems(t, s), exportItems(t, mustOpen(t, newBorrowingOpener(t, log))))
	}
}

func TestCompact_DoesNotStallReads(t *testing.T) {
	s := openJSONL(t, newLogPath(t))
	createTitled(t, s, "a")
	var writer sync.WaitGroup
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpRename {
			isQueued := make(chan struct{})
			ctx := queuedContext{t.Context(), sync.OnceFunc(func() { close(isQueued) })}
			writer.Go(func() { assert.NoError(t, getError(s.Create(ctx, draft{Title: "b"}))) })
			<-isQueued
			for range 100 { // the writer reaches its lock meanwhile
				runtime.Gosched()
				requireTitles(t, s, "a")
			}
		}
		return nil
	})()
	require.NoError(t, s.Compact(t.Context()))
	writer.Wait()
	requireTitles(t, s, "b", "a")
}
