package logset_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/mem"
)

func TestHandleCache_EvictsLeastRecentlyUsed(t *testing.T) {
	t.Parallel()
	const budget = 1 << 20
	set := openSet[string](t, "mem:", logset.CacheBudget(budget))
	getCachedIDs := func() []string {
		ids, size := set.GetCachedIDs()
		require.LessOrEqual(t, size, int64(budget))
		return ids
	}
	fillLog := func(id string, size int) {
		appendItems(t, set, id, strings.Repeat("x", size))
		readItems(t, set, id)
	}
	fillLog("a", 1)
	_, empty := set.GetCachedIDs()
	fillLog("a", budget/100)
	_, filled := set.GetCachedIDs()
	// Whatever a byte is charged, three logs of this size fit and four do not.
	size := int(0.3 * budget * (budget / 100) / float64(filled-empty))
	require.NoError(t, set.Remove(t.Context(), "a"))
	assert.Empty(t, getCachedIDs())

	for _, id := range []string{"a", "b", "c"} {
		fillLog(id, size)
	}
	readItems(t, set, "a")
	fillLog("d", size)
	assert.Equal(t, []string{"d", "a", "c"}, getCachedIDs())
	fillLog("oversized", 2*budget)
	assert.Equal(t, []string{"d", "a", "c"}, getCachedIDs(), "one that can never fit evicts no other")

	for i := range 2000 {
		readItems(t, set, fmt.Sprint("missing", i))
	}
	assert.Less(t, len(getCachedIDs()), 1000, "handles count too")
}

func TestHandleCache_EvictionKeepsCallsWorking(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		ctx := t.Context()
		set := openSet[string](t, location.url, logset.CacheBudget(0))
		log := getLog(t, set, "a")
		_, empty, err := log.Snapshot(ctx)
		require.NoError(t, err)
		big := strings.Repeat("x", 600<<10) // so that a stream takes several pages
		end, err := agentstorage.AppendIf(ctx, log, empty, big, big, big)
		require.NoError(t, err)

		streamed := 0
		for item, err := range agentstorage.All(ctx, log) {
			require.NoError(t, err)
			streamed += len(item)
		}
		assert.Equal(t, 3*len(big), streamed)

		followed := make(chan string)
		go func() {
			for event, err := range agentstorage.Follow(ctx, log, end) {
				assert.NoError(t, err)
				followed <- event.Item
				return
			}
		}()
		require.NoError(t, log.Append(ctx, "next"))
		assert.Equal(t, "next", <-followed)
		cached, size := set.GetCachedIDs()
		assert.Empty(t, cached)
		assert.Zero(t, size)
	})
}

// A countingCatalog counts the appends that reach its logs.
type countingCatalog struct {
	driver.Catalog
	commitCount *atomic.Int64
}

func (c countingCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	raw, err := c.Catalog.OpenLog(id)
	return countingLog{raw, c.commitCount}, err
}

type countingLog struct {
	agentstorage.RawLog
	commitCount *atomic.Int64
}

func (l countingLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(l.RawLog)
}

func (l countingLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	l.commitCount.Add(1)
	return l.RawLog.Append(ctx, from, decide)
}

func TestLog_SameIDSharesCommits(t *testing.T) {
	for _, opt := range []logset.Option{logset.CacheBudget(0), withKeys(t, encrypt.GenerateKey())} {
		synctest.Test(t, func(t *testing.T) {
			const callerCount = 200
			catalog := countingCatalog{mem.NewCatalog(), new(atomic.Int64)}
			set, err := logset.New[int](catalog, opt)
			require.NoError(t, err)
			var callers sync.WaitGroup
			_, err = getLog(t, set, "a").Raw().Append(t.Context(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
				for i := range callerCount {
					callers.Go(func() { assert.NoError(t, getLog(t, set, "a").Append(t.Context(), i)) })
				}
				synctest.Wait()
				return nil, nil
			})
			require.NoError(t, err)
			callers.Wait()
			assert.Len(t, readItems(t, set, "a"), callerCount)
			assert.EqualValues(t, 2, catalog.commitCount.Load(), "one call held the lock, and one commit served the others")
		})
	}
}

func getLiveHeapSize() int64 {
	runtime.GC()
	runtime.GC() // the first leaves what pools hold
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func newChatEntries(n, size int) []entry {
	entries := make([]entry, n)
	for i := range entries {
		data := fmt.Appendf(nil, `{"role":"user","content":"%s"}`, strings.Repeat("x", size))
		entries[i] = entry{ID: fmt.Sprintf("%036d", i), Type: "message", Data: data, Timestamp: 1767225600000}
	}
	return entries
}

// The heap is the whole process's, so this does not run in parallel.
func TestHandleCache_HeapStaysWithinBudget(t *testing.T) {
	for _, b := range multiProcessBackends {
		t.Run(b.name, func(t *testing.T) {
			url := b.start(t)(t).url
			writer := openSet[entry](t, url, logset.CacheBudget(0))
			for i := range heapLogCount {
				appendItems(t, writer, fmt.Sprint(i), newChatEntries(60, 900-i%2*890)...)
			}
			t.Run("Entry", func(t *testing.T) { assertHeapWithinBudget[entry](t, url) })
			t.Run("RawMessage", func(t *testing.T) { assertHeapWithinBudget[json.RawMessage](t, url) })
			t.Run("map", func(t *testing.T) { assertHeapWithinBudget[map[string]any](t, url) })
		})
	}
}

const heapLogCount = 100

func assertHeapWithinBudget[T any](t *testing.T, url string) {
	const budget = 2 << 20
	set := openSet[T](t, url, logset.CacheBudget(budget))
	readItems(t, set, "0")
	before := getLiveHeapSize()
	var kept []agentstorage.Log[T]
	for i := range heapLogCount {
		kept = append(kept, getLog(t, set, fmt.Sprint(i)))
		_, err := kept[i].Read(t.Context())
		require.NoError(t, err)
	}
	heapSize := getLiveHeapSize() - before
	t.Logf("%.2f of the budget", float64(heapSize)/budget)
	assert.Less(t, heapSize, int64(budget))
	assert.Greater(t, heapSize, int64(budget/8), "the budget is put to use")
	runtime.KeepAlive(kept)
}
