package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/itemstore"
)

// An overlapTrial has several handles of one item log in their fsyncs at once, and decides
// the order and result of each. The store has one item, whose data lists the writes.
type overlapTrial struct {
	*testing.T
	random    *rand.Rand
	directory string
	itemID    string

	mutex     sync.Mutex // guards the simulator, and requiredCount
	simulator *simulator
	// requiredCount is the number of writes that some returned result depends on.
	requiredCount int

	isGated    atomic.Bool
	paused     chan pausedChange
	calls      sync.WaitGroup
	writeCount int
}

// A pausedChange is an fsync or chmod of the log that waits for its result.
type pausedChange struct {
	disk.Event
	result chan error
}

type writeList struct{ Writes []word }

func (tr *overlapTrial) openStore() *itemstore.Store {
	store, err := openItemsLog(tr.directory)
	require.NoError(tr, err)
	require.NoError(tr, store.(*wordStore).ensureOpen(tr.Context()))
	tr.Cleanup(func() { require.NoError(tr, store.Close()) })
	return store.(*wordStore).store
}

func (tr *overlapTrial) interceptChange(event disk.Event) error {
	if tr.isGated.Load() && event.Path == getLogPath(tr.directory) && (event.Op == disk.OpSync || event.Op == disk.OpChmod) {
		change := pausedChange{event, make(chan error)}
		return tr.pauseChange(change)
	}
	tr.recordSuccess(event)
	return nil
}

// pauseChange ends with the test, so that a failed one can close its stores.
func (tr *overlapTrial) pauseChange(change pausedChange) error {
	for paused := tr.paused; ; paused = nil {
		select {
		case paused <- change:
		case err := <-change.result:
			return err
		case <-tr.Context().Done():
			return syscall.EIO
		}
	}
}

func (tr *overlapTrial) recordSuccess(event disk.Event) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.simulator.recordSuccess(event)
}

func (tr *overlapTrial) requireWrites(count int) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.requiredCount = max(tr.requiredCount, count)
}

// appendWrite also sets the status, so that a refusal can depend on it.
func (tr *overlapTrial) appendWrite(ctx context.Context, store *itemstore.Store, number int) error {
	patch := itemstore.Patch{Status: fmt.Sprint("s", number), Append: writeList{makeWords(fmt.Sprint(number))}}
	_, err := store.Update(ctx, tr.itemID, patch)
	if err == nil {
		tr.requireWrites(number)
	}
	return err
}

func (tr *overlapTrial) readWrites(ctx context.Context, store *itemstore.Store) ([]word, error) {
	item, err := store.Get(ctx, tr.itemID)
	var list writeList
	if err == nil {
		err = json.Unmarshal(item.Data, &list)
	}
	return list.Writes, err
}

// startCall starts a write, a read or a refused claim, and returns when it is at its fsync.
func (tr *overlapTrial) startCall(store *itemstore.Store, mustWrite bool) pausedChange {
	ctx, kind := tr.Context(), tr.random.IntN(4)
	if mustWrite || kind < 2 {
		tr.writeCount++
	}
	number := tr.writeCount
	result := make(chan error, 1)
	tr.calls.Go(func() {
		switch {
		case mustWrite || kind < 2:
			result <- tr.appendWrite(ctx, store, number)
		case kind == 2:
			writes, err := tr.readWrites(ctx, store)
			tr.requireWrites(len(writes))
			result <- err
		default:
			previous := itemstore.Filter{Status: fmt.Sprint("s", number-1)}
			_, err := store.Claim(ctx, itemstore.ClaimRequest{Filter: previous, Patch: itemstore.Patch{Status: "claimed"}})
			if errors.Is(err, itemstore.ErrNoMatch) {
				tr.requireWrites(number)
			}
			result <- err
		}
	})
	select {
	case change := <-tr.paused:
		return change
	case err := <-result:
		require.FailNow(tr, "a call that read new records returned without an fsync", "error: %v", err)
		return pausedChange{}
	}
}

// failSync returns the chmod with which the call then publishes the failure.
func (tr *overlapTrial) failSync(change pausedChange) pausedChange {
	change.result <- syscall.EIO
	return <-tr.paused
}

func (tr *overlapTrial) killCall(change pausedChange) { tr.failSync(change).result <- syscall.EIO }

func (tr *overlapTrial) completeSync(change pausedChange) {
	tr.recordSuccess(change.Event)
	change.result <- nil
}

// overlapCalls makes one call on each store. Between them it completes an fsync or kills its
// caller. If hasDiskError, one writeback fails, which every open descriptor reports.
func (tr *overlapTrial) overlapCalls(stores []*itemstore.Store, hasDiskError bool) {
	var syncs, unpublishedFailures []pausedChange
	failureIndex := tr.random.IntN(len(stores))
	tr.isGated.Store(true)
	for i, store := range stores {
		syncs = append(syncs, tr.startCall(store, i == 0))
		if hasDiskError && i == failureIndex {
			tr.mutex.Lock()
			tr.simulator.loseUnsyncedBytes(syncs[len(syncs)-1].Event)
			tr.mutex.Unlock()
			for _, change := range syncs {
				unpublishedFailures = append(unpublishedFailures, tr.failSync(change))
			}
			syncs = nil
		}
		for len(syncs) > 0 && tr.random.IntN(3) == 0 {
			index := tr.random.IntN(len(syncs))
			if tr.random.IntN(3) == 0 {
				tr.killCall(syncs[index])
			} else {
				tr.completeSync(syncs[index])
			}
			syncs = slices.Delete(syncs, index, index+1)
		}
	}
	for _, change := range syncs {
		tr.killCall(change)
	}
	tr.isGated.Store(false) // a reader that sees the failure recovers the log
	for _, change := range unpublishedFailures {
		change.result <- nil
	}
	tr.calls.Wait()
}

// runOverlapTrial reports whether the power cut left a hole before other records.
func runOverlapTrial(t *testing.T, seed uint64) (hadHole bool) {
	base, err := createTempDirectory()
	require.NoError(t, err)
	defer os.RemoveAll(base)
	tr := &overlapTrial{T: t, random: rand.New(rand.NewPCG(seed, 1)), directory: filepath.Join(base, "root"), paused: make(chan pausedChange)}
	ctx, first := t.Context(), tr.openStore()
	item, err := first.Create(ctx, itemstore.Draft{})
	require.NoError(t, err)
	tr.itemID, tr.writeCount = item.ID, 2
	stores := []*itemstore.Store{tr.openStore(), tr.openStore(), tr.openStore(), tr.openStore(), tr.openStore(), tr.openStore()}
	second := tr.openStore()
	require.NoError(t, tr.appendWrite(ctx, first, 1))
	require.NoError(t, tr.appendWrite(ctx, second, 2))

	tr.simulator = newSimulator(t, tr.directory, base)
	restore := disk.Intercept(tr.interceptChange)
	defer restore()
	hasDiskError := seed%3 == 0
	tr.overlapCalls(stores, hasDiskError)
	if hasDiskError && tr.random.IntN(2) == 0 {
		writes, err := tr.readWrites(ctx, stores[tr.random.IntN(len(stores))])
		require.NoError(t, err, "seed %d: a writable handle recovers", seed)
		tr.requireWrites(len(writes))
	}
	restore()
	tr.simulator.cutPower(tr.random.IntN, recoverReordered)

	content, err := os.ReadFile(getLogPath(tr.directory))
	require.NoError(t, err)
	reopened := tr.openStore()
	writes, err := tr.readWrites(ctx, reopened)
	require.NoError(t, err, "seed %d", seed)
	require.GreaterOrEqual(t, len(writes), tr.requiredCount, "seed %d: a returned result is lost", seed)
	require.NoError(t, tr.appendWrite(ctx, reopened, len(writes)+1))
	extended, err := tr.readWrites(ctx, tr.openStore())
	require.NoError(t, err, "seed %d", seed)
	require.Len(t, extended, len(writes)+1, "seed %d", seed)
	for i, write := range extended {
		require.Equal(t, fmt.Sprint(i+1), write.Word, "seed %d: the writes are not a prefix", seed)
	}
	hadHole = strings.Contains(strings.TrimRight(string(content), "\x00"), "\x00")
	if hadHole {
		require.FileExists(t, getLogPath(tr.directory)+logfile.DamagedSuffix, "seed %d", seed)
	}
	return hadHole
}

// In this trial a writer is killed, and only a reader's fsync reports that its bytes were lost.
func TestFaults_OnlyReaderSeesFailedFsync(t *testing.T) { runOverlapTrial(t, 678) }

func TestFaults_OverlappingFsyncs(t *testing.T) {
	trialCount, holeCount := 60+600**cutCount, 0
	for seed := range trialCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if runOverlapTrial(t, uint64(seed)) {
				holeCount++
			}
		})
	}
	require.NotZero(t, holeCount)
	t.Logf("%d trials, %d of which left a hole", trialCount, holeCount)
}
