package rediskv_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

var claimOpenItem = itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "open"}, Patch: itemstore.Patch{Status: "taken"}}

func createItems(t *testing.T, store *itemstore.Store, count, dataSize int) (ids []string) {
	for range count {
		item, err := store.Create(t.Context(), itemstore.Draft{Type: "job", Status: "open", Data: map[string]string{"text": strings.Repeat("x", dataSize)}})
		require.NoError(t, err)
		ids = append(ids, item.ID)
	}
	return ids
}

func TestItems_RequestsPerClaimAreFlat(t *testing.T) {
	const claimCount = 256
	server := redistest.StartReal(t)
	proxy := server.Proxy()
	for _, handleCount := range []int{4, 32} {
		prefix := kv.Prefix(fmt.Sprint("handles", handleCount))
		expected := createItems(t, openStore(t, openBackend(t, server.URL), prefix), claimCount, 10)
		var stores []*itemstore.Store
		for range handleCount {
			stores = append(stores, openStore(t, openBackend(t, proxy.URL), prefix))
		}
		proxy.Replies.Store(0)
		claimed := make([][]string, handleCount)
		var claimers sync.WaitGroup
		start := time.Now()
		for i, store := range stores {
			claimers.Go(func() {
				for range claimCount / handleCount {
					item, err := store.Claim(t.Context(), claimOpenItem)
					assert.NoError(t, err)
					claimed[i] = append(claimed[i], item.ID)
				}
			})
		}
		claimers.Wait()
		require.ElementsMatch(t, expected, slices.Concat(claimed...))
		requestsPerClaim := float64(proxy.Replies.Load()) / claimCount
		t.Logf("%d handles: %.1f requests a claim", handleCount, requestsPerClaim)
		// On a slow machine, a queued claimer also makes two requests in each
		// TurnTTL, to detect a dead holder.
		maxPollRequests := 2 * handleCount * int(time.Since(start)/rediskv.TurnTTL)
		require.Less(t, requestsPerClaim, 7+float64(maxPollRequests)/claimCount)
	}
}

func TestItems_CompactionsDoNotAbortEachOther(t *testing.T) {
	const handleCount, itemCount, dataSize, updatesPerItem = 4, 48, 128 << 10, 3
	server := redistest.StartReal(t)
	proxy := server.Proxy()
	ids := createItems(t, openStore(t, openBackend(t, server.URL)), itemCount, dataSize)
	var stores []*itemstore.Store
	for range handleCount {
		stores = append(stores, openStore(t, openBackend(t, proxy.URL)))
	}
	var writers sync.WaitGroup
	for i, store := range stores {
		writers.Go(func() {
			for n := range updatesPerItem * itemCount / handleCount {
				data := map[string]string{"text": fmt.Sprint(n, strings.Repeat("y", dataSize))}
				_, err := store.Update(t.Context(), ids[(n*handleCount+i)%itemCount], itemstore.Patch{Data: data})
				assert.NoError(t, err)
			}
			assert.NoError(t, store.Close()) // it waits for a compaction
		})
	}
	writers.Wait()
	amplification := float64(proxy.RequestBytes.Load()) / (updatesPerItem * itemCount * dataSize)
	t.Logf("%.2f bytes sent for each byte updated", amplification)
	require.Positive(t, getInfoCounter(server, "commandstats", "cmdstat_rename:calls="), "no staged compaction committed")
	require.Less(t, amplification, 2.5)
}

func TestItems_PruneOnFullServer(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	store := openStore(t, openBackend(t, server.URL))
	createItems(t, store, 20, 64<<10)
	server.Run("CONFIG", "SET", "maxmemory", "1")
	_, err := store.Create(ctx, itemstore.Draft{Type: "job"})
	require.ErrorContains(t, err, "server is full")
	prunedCount, err := store.Prune(ctx, itemstore.Filter{Status: "open"}, time.Nanosecond)
	require.NoError(t, err)
	require.Equal(t, 20, prunedCount)
	require.NoError(t, store.Close()) // it waits for the compaction
	require.Equal(t, "1", server.Run("GET", "apeira:head"))
	require.Less(t, server.Client().StrLen(ctx, "apeira:seg:0000001").Val(), int64(64<<10))
}

func TestNow_IsTheServersTime(t *testing.T) {
	server := redistest.StartReal(t)
	client := server.Client()
	log, err := kv.NewRawLog(rediskv.New(client))
	require.NoError(t, err)
	for range 3 {
		now, err := agentstorage.GetCapabilities(log).Now(t.Context())
		require.NoError(t, err)
		serverTime := client.Time(t.Context()).Val()
		require.WithinRange(t, now, serverTime.Add(-time.Minute), serverTime.Add(time.Millisecond))
	}
	require.Equal(t, 3+1, getInfoCounter(server, "commandstats", "cmdstat_time:calls="), "the backend reads the time once")
}

// A real server's clock cannot be set, so this one is simulated.
func TestItems_LeasesUseTheServersClock(t *testing.T) {
	server := miniredis.RunT(t)
	serverTime := time.Now().Add(-time.Hour)
	server.SetTime(serverTime)
	url := "redis://" + server.Addr() + "?durability=none"
	store := openStore(t, openBackend(t, url))
	createItems(t, store, 1, 10)
	request := claimOpenItem
	request.Lease = time.Minute
	claimed, err := store.Claim(t.Context(), request)
	require.NoError(t, err)
	require.WithinDuration(t, serverTime.Add(time.Minute), claimed.Lease.ExpiresAt, 30*time.Second)
	item, err := openStore(t, openBackend(t, url)).Get(t.Context(), claimed.ID)
	require.NoError(t, err)
	require.Equal(t, "taken", item.Status, "a host whose clock is ahead has expired the lease")
}

func TestItems_WaitingClaimsShareOnePoll(t *testing.T) {
	t.Parallel()
	const waiterCount = 100
	server := redistest.StartReal(t)
	proxy := server.Proxy()
	store, other := openStore(t, openBackend(t, proxy.URL)), openStore(t, openBackend(t, server.URL))
	createItems(t, other, 1, 10)
	request := claimOpenItem
	request.Lease, request.Wait = time.Hour, time.Hour
	_, err := other.Claim(t.Context(), request) // waiters also watch this lease
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan error, waiterCount)
	for range waiterCount {
		go func() {
			_, err := store.Claim(ctx, request)
			results <- err
		}()
	}
	// After the waiters' first attempts, a second passes with few requests.
	previousCount := int64(-1000)
	require.Eventually(t, func() bool {
		requestCount := proxy.Replies.Load() - previousCount
		previousCount += requestCount
		return requestCount <= 3
	}, 20*time.Second, time.Second)
	createItems(t, other, 1, 10)
	require.NoError(t, <-results)
	cancel()
	for range waiterCount - 1 {
		require.ErrorIs(t, <-results, context.Canceled)
	}
}
