package itemstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// maxCheckpointPause bounds how long the time budget lets a tail grow.
	maxCheckpointPause = 30 * time.Second
	// idleInterval without a commit ends that pause, since a checkpoint then delays no write.
	idleInterval = 250 * time.Millisecond
)

// maintenance is the state of a logBackend's background work: compactions and checkpoints.
type maintenance struct {
	// maintenanceMutex is held during either. It precedes every other lock.
	maintenanceMutex syncutil.Mutex
	// fileRewriteMutex is held by a commit, and while a compaction rewrites a file.
	fileRewriteMutex    syncutil.Mutex
	holdsCheckpointLock atomic.Bool
	segments            *segmentCache // nil if the log cannot have a checkpoint
	// compactionRequested wakes the goroutine from a pause between checkpoints.
	compactionRequested chan struct{}

	// The replica's lock guards the rest.
	isMaintenanceRunning bool
	needsCompaction      bool
	compaction           *compaction // in progress
	// compactionRetrySize is the log size at which to try again after a failure.
	compactionRetrySize int
}

func (b *logBackend) isCheckpointDue() bool {
	return b.segments != nil && b.tailCost >= max(b.store.checkpointThreshold, b.checkpointRetryCost) && b.pendingParts == nil
}

// startMaintenance works apart from the caller, whose deadline may be too short and
// whose write is already durable. Close waits for it.
func (b *logBackend) startMaintenance(hasCommitted bool) {
	if hasCommitted && !b.needsCompaction && b.isCompactionDue() {
		b.needsCompaction = true
		select {
		case b.compactionRequested <- struct{}{}:
		default:
		}
	}
	if !b.isMaintenanceRunning && (b.needsCompaction || b.isCheckpointDue()) {
		b.isMaintenanceRunning = true
		b.store.closeGuard.Go(b.runMaintenance)
	}
}

func (b *logBackend) runMaintenance() {
	for task := b.takeMaintenanceTask(); task != nil; task = b.takeMaintenanceTask() {
		task(context.Background())
	}
}

// takeMaintenanceTask returns nil once nothing is due.
func (b *logBackend) takeMaintenanceTask() (task func(context.Context)) {
	b.withReplicaLock(func() {
		needsCompaction, manifestID := b.needsCompaction && b.isCompactionDue(), b.manifestID
		b.needsCompaction = false
		pause := time.Until(b.nextCheckpointTime)
		switch {
		case needsCompaction:
			task = b.runCompaction
		case !b.isCheckpointDue():
			b.isMaintenanceRunning = false
		case pause > 0 && pause <= maxCheckpointPause && !b.store.closeGuard.IsClosed():
			tailCost := b.tailCost
			task = func(context.Context) { b.pauseMaintenance(pause, tailCost) }
		default:
			task = func(ctx context.Context) { b.runCheckpoint(ctx, manifestID) }
		}
	})
	return task
}

func (b *logBackend) withReplicaLock(update func()) {
	_ = b.replica.withExclusiveLock(context.Background(), func() error { // only a context could fail it
		update()
		return nil
	})
}

func (b *logBackend) pauseMaintenance(pause time.Duration, tailCost int) {
	select {
	case <-time.After(min(pause, idleInterval)):
		b.withReplicaLock(func() {
			if b.tailCost == tailCost {
				b.nextCheckpointTime = time.Time{}
			}
		})
	case <-b.compactionRequested:
	case <-b.store.closeGuard.Done():
	}
}

func (b *logBackend) runCompaction(ctx context.Context) {
	_ = b.maintenanceMutex.Lock(ctx) // ctx never ends
	defer b.maintenanceMutex.Unlock()
	err := b.compactLog(ctx, false)
	// After ErrConflict, another handle has compacted the log.
	isFailure := err != nil && !errors.Is(err, agentstorage.ErrConflict) && !errors.Is(err, errConflict)
	b.withReplicaLock(func() {
		b.compactionRetrySize = 0
		if isFailure {
			b.compactionRetrySize = b.logSize + b.logSize/4
		}
	})
	if isFailure {
		b.logger.Warn("itemstore: could not compact the log; will try again later", "error", err)
	}
}

func (b *logBackend) runCheckpoint(ctx context.Context, manifestID uint64) {
	_ = b.maintenanceMutex.Lock(ctx) // ctx never ends
	defer b.maintenanceMutex.Unlock()
	err := b.updateCheckpoint(ctx, manifestID)
	if err == nil {
		return
	}
	b.withReplicaLock(func() { b.checkpointRetryCost = b.tailCost + 1 + max(b.tailCost, b.store.checkpointThreshold)/4 })
	if !slices.ContainsFunc(expectedCheckpointErrors, func(expected error) bool { return errors.Is(err, expected) }) {
		b.logger.Warn("itemstore: could not write a checkpoint, so opening the store is slower", "error", err)
	}
}
