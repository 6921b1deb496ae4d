package itemstore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
)

// Checkpoints.
//
// A log in a local file has a checkpoint: its items as of a cursor, in memory-mapped
// segments. Opening the store maps them and replays only the log's tail.
//
// Writing one (updateCheckpoint) runs in the background, under the directory's try-lock:
//
//  1. Adopt another handle's checkpoint, if the manifest has changed. That may be all.
//  2. Take a snapshot, and write its memory tables as one new segment, merged with the
//     segments that are not much larger. An item is rewritten O(log n) times.
//  3. Replace the manifest.
//  4. Adopt it: build a state from it and the tail, and swap that in.
//
// Invariants:
//
//   - The log is the only source of truth. A manifest is used only if the log accepts
//     its cursor, which covers the log's identity and the content before it.
//   - A checkpoint that is missing, stale or corrupt is never an error. The handle replays
//     the log, and a writable one then writes a new checkpoint.

const (
	// maxRepositionWait bounds the wait for a handle that has compacted the log and is
	// about to update the manifest's cursor.
	maxRepositionWait = 5 * time.Second
	// slowLoadDuration makes a checkpoint due whatever the tail. After a log is copied or
	// touched, it verifies all of its content for every use of an older cursor.
	slowLoadDuration = 20 * time.Millisecond
)

// installCheckpoint replaces the reader's state with that of a manifest.
func (r *logReader) installCheckpoint(segments *segmentCache, manifest *checkpoint.Manifest) error {
	st, err := segments.openState(manifest, r.replica.state.doneStatuses)
	if err != nil {
		return err
	}
	r.replica.replaceState(st)
	r.replica.publish(manifest.ChangedAt)
	r.cursor = agentstorage.Cursor(manifest.Cursor)
	r.replayProgress = replayProgress{
		lastCommitID: manifest.LastCommitID, logSize: manifest.LogSize,
		manifestID: manifest.ID, nextCheckpointTime: manifest.NextWriteTime,
	}
	return nil
}

// loadCheckpoint starts the replica again, and reports whether a checkpoint and the log's
// tail have brought it up to date. Otherwise the caller replays from the start.
func (b *logBackend) loadCheckpoint(ctx context.Context) (bool, error) {
	if b.replica.state.hasFault.Load() {
		b.logger.Warn("itemstore: ignoring a corrupt checkpoint, and replaying the log", "log", b.capabilities.Path)
		b.replica.state.rejectSegments()
	}
	b.rewind()
	b.compaction = nil
	if b.segments == nil {
		return false, nil
	}
	// A manifest can be superseded while it is being opened, so a changed one is worth a retry.
	const maxAttempts = 3
	var failedID uint64
	for range maxAttempts {
		startTime := time.Now()
		manifest, err := b.segments.directory.ReadManifest()
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil || manifest.ID == failedID {
			b.removeUnusableCheckpoint(failedID)
			break
		}
		failedID = manifest.ID
		if b.installCheckpoint(b.segments, manifest) != nil {
			continue
		}
		err = b.readToEnd(ctx, replayPageSize)
		if !errors.Is(err, agentstorage.ErrConflict) {
			if time.Since(startTime) > slowLoadDuration {
				b.tailCost = max(b.tailCost, b.store.checkpointThreshold)
			}
			return true, err
		}
		b.rewind()
		if !b.holdsCheckpointLock.Load() {
			waitContext, cancel := context.WithTimeout(ctx, maxRepositionWait)
			b.segments.directory.WaitForWriter(waitContext)
			cancel()
		}
	}
	return false, nil // an unusable checkpoint is not an error
}

// removeUnusableCheckpoint deletes a checkpoint that may hold data which the log no longer has.
func (b *logBackend) removeUnusableCheckpoint(manifestID uint64) {
	if b.store.isReadOnly {
		return
	}
	unlock, err := b.tryLockCheckpoint()
	if err != nil {
		return
	}
	defer unlock()
	manifest, err := b.segments.directory.ReadManifest()
	if err != nil || manifest.ID == manifestID {
		_ = b.segments.directory.Remove() // otherwise the next checkpoint replaces it
	}
}

// adoptCheckpoint swaps in the state of a manifest. Most of the tail is replayed before it
// takes the replica's lock.
func (b *logBackend) adoptCheckpoint(ctx context.Context, manifest *checkpoint.Manifest, isOwn bool) error {
	staged := logReader{replayer: newReplayer(newReplica(b.store.doneStatuses), b.logger), raw: b.raw}
	defer func() {
		if staged.replica.state.hasFault.Load() {
			staged.replica.state.rejectSegments()
		}
		staged.replica.state.release()
	}()
	if err := staged.installCheckpoint(b.segments, manifest); err != nil {
		return err
	}
	if err := staged.readToEnd(ctx, replayPageSize); err != nil {
		return err
	}
	return b.replica.withExclusiveLock(ctx, func() error {
		if err := staged.readToEnd(ctx, replayPageSize); err != nil {
			return err
		}
		isUnchanged := isOwn && b.replica.isLoaded && staged.lastCommitID == b.lastCommitID
		b.replica.state, staged.replica.state = staged.replica.state, b.replica.state
		b.replayProgress, b.cursor, b.replica.isLoaded = staged.replayProgress, staged.cursor, true
		if !isUnchanged {
			b.replica.publish(staged.replica.changedAt)
		}
		return nil
	})
}

// tryLockCheckpoint returns checkpoint.ErrBusy if another handle is writing.
func (b *logBackend) tryLockCheckpoint() (unlock func(), err error) {
	unlockDirectory, err := b.segments.directory.TryLock()
	if err != nil {
		return nil, err
	}
	b.holdsCheckpointLock.Store(true)
	return func() {
		b.holdsCheckpointLock.Store(false)
		unlockDirectory()
	}, nil
}

// updateCheckpoint shortens the tail. currentID is that of the manifest in use.
func (b *logBackend) updateCheckpoint(ctx context.Context, currentID uint64) error {
	lockErr := checkpoint.ErrBusy
	if !b.store.isReadOnly {
		var unlock func()
		unlock, lockErr = b.tryLockCheckpoint()
		if lockErr == nil {
			defer unlock()
		}
	}
	latest, err := b.segments.directory.ReadManifest()
	if err == nil && latest.ID != currentID && b.adoptCheckpoint(ctx, latest, false) == nil {
		return nil
	}
	if lockErr != nil {
		return lockErr
	}
	var source logSnapshot
	defer func() { source.release() }()
	err = b.replica.read(ctx, b, readLatest, func(*state) error {
		if b.pendingParts != nil { // a cursor inside a commit would skip its first parts
			return errConflict
		}
		source = b.takeLogSnapshot()
		return nil
	})
	if err != nil {
		return err
	}
	manifest, err := b.writeSegments(source)
	if err != nil {
		return err
	}
	return b.commitManifest(ctx, manifest)
}

// commitManifest writes and adopts a manifest, under the checkpoint lock.
func (b *logBackend) commitManifest(ctx context.Context, manifest *checkpoint.Manifest) error {
	err := b.segments.directory.WriteManifest(manifest)
	if err != nil {
		b.segments.directory.RemoveUncommitted()
		return err
	}
	err = b.adoptCheckpoint(ctx, manifest, true)
	if errors.Is(err, agentstorage.ErrConflict) {
		// The log was replaced meanwhile, perhaps to erase what these segments hold.
		return errors.Join(err, b.segments.directory.Remove())
	}
	return err
}

// writeSegments stores the items of source that no segment has, and returns a manifest for it.
func (b *logBackend) writeSegments(source logSnapshot) (*checkpoint.Manifest, error) {
	startTime, st := time.Now(), source.copied
	manifest := &checkpoint.Manifest{
		ID: 1 + rand.Uint64N(1<<63), Cursor: string(source.cursor), LastCommitID: source.header.commitID, ChangedAt: source.header.time,
		LogSize: source.logSize, LastSequence: st.lastSequence, DoneStatuses: st.doneStatuses,
	}
	kept, merged := b.selectMergedTables(st)
	for _, t := range kept {
		manifest.Segments = append(manifest.Segments, t.getStoredState())
	}
	if len(merged) > 0 {
		err := st.catchCheckpointFault(func() error {
			written, err := writeSegment(b.segments.directory, merged)
			manifest.Segments = append(manifest.Segments, written)
			return err
		})
		if err != nil {
			b.propagateFault(source.snapshot)
			return nil, err
		}
	}
	// Lookups by ID try the segments in this order.
	slices.SortFunc(manifest.Segments, func(a, b checkpoint.SegmentState) int { return cmp.Compare(b.SlotCount, a.SlotCount) })
	manifest.NextWriteTime = time.Now().Add(min(time.Since(startTime)*time.Duration(b.store.checkpointPauseFactor), maxCheckpointPause))
	return manifest, nil
}

// selectMergedTables divides the non-empty tables into the segments that stay, and the
// tables that make up the next segment.
func (b *logBackend) selectMergedTables(st *state) (kept []*segmentTable, merged []table) {
	const mergeRatio = 4
	mergedSize := 0
	addMerged := func(t table) {
		if t.getLiveSlots().Len() > 0 {
			merged = append(merged, t)
			mergedSize += t.getByteSize()
		}
	}
	for _, t := range st.memoryTables {
		addMerged(t)
	}
	bySize := slices.SortedFunc(slices.Values(st.segments), func(a, b *segmentTable) int { return cmp.Compare(a.byteSize, b.byteSize) })
	for _, t := range bySize {
		isMostlyDead := 2*t.live.Len() < t.slotCount
		if isMostlyDead || t.byteSize < mergeRatio*mergedSize || !b.segments.directory.HasSegment(t.file.Layout) {
			addMerged(t)
		} else {
			kept = append(kept, t)
		}
	}
	return kept, merged
}

// propagateFault makes the handle reload if reading a snapshot has faulted.
func (b *logBackend) propagateFault(source *snapshot) {
	if !source.copied.hasFault.Load() {
		return
	}
	source.copied.rejectSegments()
	b.withReplicaLock(func() { b.replica.state.hasFault.Store(true) })
}

// expectedCheckpointErrors need no warning. They come from a race with another handle or
// with the deletion of the store, or from storage that this process may only read.
var expectedCheckpointErrors = []error{
	checkpoint.ErrBusy, errConflict, agentstorage.ErrConflict, agentstorage.ErrClosed, fs.ErrNotExist, fs.ErrPermission, syscall.EROFS,
}
