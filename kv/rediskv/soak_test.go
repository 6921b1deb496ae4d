package rediskv_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

var failoverCount = flag.Int("failovers", 0, "how often TestFailoverSoak kills a primary, in each topology")

// soakPrefixes have a log and a store on each primary of a three-shard Cluster.
var soakPrefixes = []string{"soak-a", "soak-d", "soak-g"}

// TestFailoverSoak kills primaries under writers and claimers, and then checks
// their history against what the servers hold.
func TestFailoverSoak(t *testing.T) {
	if *failoverCount == 0 {
		t.Skip("run with -failovers=100")
	}
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		sentinel := redistest.StartSentinel(t)
		runSoak(t, sentinel.URL, func(int) {
			sentinel.Failover()
			sentinel.RestartReplica()
		})
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.StartReplicatedCluster(t)
		runSoak(t, cluster.URL, func(round int) {
			shard := cluster.Shards[round%len(cluster.Shards)]
			require.NotEqual(t, "0", shard.Primary.Run("DBSIZE"), "no log is on this primary")
			cluster.Failover(shard)
			cluster.RestartReplica(shard)
		})
	})
}

func runSoak(t *testing.T, url string, failOver func(round int)) {
	h := &soakHistory{appends: map[string]error{}, claimers: map[string][]string{}, successCounts: map[string]int{}}
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for host := range 2 {
		backend := openBackend(t, url)
		for _, prefix := range soakPrefixes {
			name := fmt.Sprintf("%s/%d", prefix, host)
			log, store := kvtest.Strings(t, backend, kv.Prefix(prefix)), openStore(t, backend, kv.Prefix(prefix+"-items"))
			h.successCounts["writer "+name], h.successCounts["claimer "+name] = 0, 0
			defer store.Close()
			h.steps = append(h.steps,
				func(id string) { h.recordAppend("writer "+name, name+"/"+id, log.Append(t.Context(), name+"/"+id)) },
				func(id string) { h.createAndClaim(t.Context(), "claimer "+name, name+"/"+id, store) })
		}
	}
	for _, step := range h.steps {
		workers.Go(func() {
			for i := 0; syncutil.Sleep(ctx, 10*time.Millisecond) == nil; i++ {
				step(fmt.Sprint(i))
			}
		})
	}
	start := time.Now()
	for round := range *failoverCount {
		h.waitForProgress(t)
		failOver(round)
	}
	h.waitForProgress(t)
	stop()
	workers.Wait()
	t.Logf("%d failovers in %v", *failoverCount, time.Since(start).Round(time.Second))
	backend := openBackend(t, url)
	h.checkAppends(t, backend)
	h.checkClaims(t, backend)
}

// A soakHistory is what the workers were told.
type soakHistory struct {
	steps []func(id string)

	mu             sync.Mutex
	appends        map[string]error // by entry
	createdItemIDs []string
	claimers       map[string][]string // by item ID
	successCounts  map[string]int      // by worker
	itemErrors     []error
}

func (h *soakHistory) recordAppend(worker, entry string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.appends[entry] = err
	if err == nil {
		h.successCounts[worker]++
	}
}

// createAndClaim claims twice for each item that it creates, so that the
// claimers of a store compete for every item.
func (h *soakHistory) createAndClaim(ctx context.Context, worker, claimID string, store *itemstore.Store) {
	created, createErr := store.Create(ctx, itemstore.Draft{Type: "job", Status: "open"})
	request := itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "open"}, Patch: itemstore.Patch{Status: "taken", Title: claimID}}
	for attempt := range 2 {
		claimed, err := store.Claim(ctx, request)
		h.mu.Lock()
		if err == nil {
			h.claimers[claimed.ID] = append(h.claimers[claimed.ID], claimID)
			h.successCounts[worker]++
		} else if !errors.Is(err, itemstore.ErrNoMatch) {
			h.itemErrors = append(h.itemErrors, err)
		}
		if attempt == 0 && createErr == nil {
			h.createdItemIDs = append(h.createdItemIDs, created.ID)
		} else if attempt == 0 {
			h.itemErrors = append(h.itemErrors, createErr)
		}
		h.mu.Unlock()
	}
}

// waitForProgress returns once every worker has succeeded again, so that each
// kill meets all of them at work.
func (h *soakHistory) waitForProgress(t *testing.T) {
	h.mu.Lock()
	for worker := range h.successCounts {
		h.successCounts[worker] = 0
	}
	h.mu.Unlock()
	require.Eventually(t, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, count := range h.successCounts {
			if count < 2 {
				return false
			}
		}
		return true
	}, time.Minute, 7*time.Millisecond, "a worker has not recovered")
}

func (h *soakHistory) checkAppends(t *testing.T, backend kv.Backend) {
	storedCounts := map[string]int{}
	for _, prefix := range soakPrefixes {
		entries, err := kvtest.Strings(t, backend, kv.Prefix(prefix)).Read(t.Context())
		require.NoError(t, err)
		for _, entry := range entries {
			storedCounts[entry]++
		}
	}
	var lost, duplicated, storedAfterFailure []string
	var failures []error
	for entry, err := range h.appends {
		switch count := storedCounts[entry]; {
		case count > 1:
			duplicated = append(duplicated, entry)
		case err == nil && count == 0:
			lost = append(lost, entry)
		case err != nil && count == 1 && !errors.Is(err, agentstorage.ErrOutcomeUnknown):
			storedAfterFailure = append(storedAfterFailure, entry)
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	t.Logf("appends: %d acknowledged, %d lost, %d duplicated, %d stored after a definite failure; errors: %v",
		len(h.appends)-len(failures), len(lost), len(duplicated), len(storedAfterFailure), countErrorKinds(failures))
	assert.Empty(t, lost)
	assert.Empty(t, duplicated)
	assert.Empty(t, storedAfterFailure)
}

func (h *soakHistory) checkClaims(t *testing.T, backend kv.Backend) {
	storedItems := map[string]itemstore.Item{}
	for _, prefix := range soakPrefixes {
		page, err := openStore(t, backend, kv.Prefix(prefix+"-items")).List(t.Context(), itemstore.Query{})
		require.NoError(t, err)
		for _, item := range page.Items {
			storedItems[item.ID] = item
		}
	}
	var lostCreates, lostClaims, doubleClaims []string
	for _, id := range h.createdItemIDs {
		if _, found := storedItems[id]; !found {
			lostCreates = append(lostCreates, id)
		}
	}
	for id, claimIDs := range h.claimers {
		if len(claimIDs) > 1 {
			doubleClaims = append(doubleClaims, id)
		} else if storedItems[id].Title != claimIDs[0] {
			lostClaims = append(lostClaims, id)
		}
	}
	t.Logf("items: %d creates acknowledged, %d lost; %d claims acknowledged, %d lost, %d claimed twice; errors: %v",
		len(h.createdItemIDs), len(lostCreates), len(h.claimers), len(lostClaims), len(doubleClaims), countErrorKinds(h.itemErrors))
	assert.Empty(t, lostCreates)
	assert.Empty(t, lostClaims)
	assert.Empty(t, doubleClaims)
}

func countErrorKinds(errs []error) map[string]int {
	counts := map[string]int{}
	for _, err := range errs {
		switch {
		case errors.Is(err, agentstorage.ErrOutcomeUnknown):
			counts["ErrOutcomeUnknown"]++
		case errors.Is(err, kv.ErrRolledBack):
			counts["ErrRolledBack"]++
		default:
			counts[err.Error()]++
		}
	}
	return counts
}
