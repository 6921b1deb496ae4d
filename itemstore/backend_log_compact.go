package itemstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/itemrecord"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/reclaim"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
)

// A compaction replaces the log, up to a cursor, with a put for each item of a snapshot.
// Those records all carry the ID of the last commit that they include.
//
// That makes every cursor stale, but the compacting handle does not replay the new log.
// Its state is already right, so it only finds its last commit there (reposition).
type compaction struct {
	logSnapshot
	// output is set once every record has been encoded.
	output atomic.Pointer[compactionOutput]

	// The replica's lock guards these.
	endCursor     agentstorage.Cursor // after the snapshot's records, once known
	isSizeApplied bool
}

type compactionOutput struct {
	firstRecord       []byte
	recordCount, size int
}

// A logSnapshot is a snapshot with the log position that it reflects.
type logSnapshot struct {
	*snapshot
	cursor  agentstorage.Cursor
	header  recordHeader
	logSize int
}

// takeLogSnapshot needs the replica's lock.
func (b *logBackend) takeLogSnapshot() logSnapshot {
	header := recordHeader{commitID: b.lastCommitID, time: b.replica.changedAt}
	return logSnapshot{snapshot: b.replica.state.takeSnapshot(), cursor: b.cursor, header: header, logSize: b.logSize}
}

// compactionSlack keeps a small log from being rewritten every few commits.
const compactionSlack = 256 << 10

// isCompactionDue reports whether most of the log is superseded. Each rewrite then
// follows at least as many bytes of commits, so its cost to a commit is constant.
func (b *logBackend) isCompactionDue() bool {
	return b.logSize > 2*b.replica.state.getByteSize()+compactionSlack && b.logSize >= b.compactionRetrySize
}

func (b *logBackend) compact(ctx context.Context) error {
	if err := b.maintenanceMutex.Lock(ctx); err != nil {
		return err
	}
	defer b.maintenanceMutex.Unlock()
	if err := b.replica.refresh(ctx, b); err != nil {
		return err
	}
	err := b.compactLog(ctx, true)
	if errors.Is(err, agentstorage.ErrConflict) && !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		return errConflict
	}
	return err
}

// compactLog needs maintenanceMutex. With erases, it removes old data from side files too.
func (b *logBackend) compactLog(ctx context.Context, erases bool) error {
	// Without an erasure the checkpoint stays, and only needs a cursor into the new log.
	// Other handles wait for that on the checkpoint's lock.
	keepsCheckpoint := false
	if !erases && b.segments != nil && b.isLargeEnoughForCheckpoint() {
		unlock, err := b.tryLockCheckpoint()
		if errors.Is(err, checkpoint.ErrBusy) {
			return errConflict // a later commit tries again
		}
		if err == nil {
			defer unlock()
			keepsCheckpoint = true
		}
	}
	c := new(compaction)
	defer func() { c.release() }()
	defer b.withReplicaLock(func() { b.compaction = nil })
	err := b.replica.read(ctx, b, readExclusive, func(*state) error {
		c.logSnapshot = b.takeLogSnapshot()
		b.compaction = c
		return nil
	})
	if err != nil || c.header.commitID == "" {
		return err
	}
	var manifest *checkpoint.Manifest
	if keepsCheckpoint {
		manifest, _ = b.writeSegments(c.logSnapshot) // the next checkpoint reports a failure
	}
	if err := b.replaceLog(ctx, c, erases); err != nil {
		if keepsCheckpoint {
			b.segments.directory.RemoveUncommitted()
		}
		b.propagateFault(c.snapshot)
		return err
	}
	b.finishCompaction(ctx, c, manifest)
	return nil
}

func (b *logBackend) isLargeEnoughForCheckpoint() (isLargeEnough bool) {
	b.withReplicaLock(func() { isLargeEnough = b.replica.state.getByteSize() >= b.store.checkpointThreshold })
	return isLargeEnough
}

// finishCompaction moves this handle, and manifest unless it is nil, to the new log. If
// that fails, the next call replays.
func (b *logBackend) finishCompaction(ctx context.Context, c *compaction, manifest *checkpoint.Manifest) {
	output, endCursor := c.output.Load(), agentstorage.Start
	if b.capabilities.Path != "" && output != nil {
		endCursor = b.findSnapshotEnd(ctx, output)
	}
	if manifest != nil && endCursor != agentstorage.Start {
		manifest.Cursor, manifest.LogSize = string(endCursor), output.size
		if b.commitManifest(ctx, manifest) == nil {
			return
		}
	}
	if b.segments != nil {
		_ = b.segments.directory.Remove() // it is stale, and the next checkpoint replaces it too
	}
	b.withReplicaLock(func() {
		c.endCursor = endCursor
		if b.reposition(ctx) {
			b.tailCost, b.checkpointRetryCost, b.nextCheckpointTime = b.logSize, 0, time.Time{}
			b.startMaintenance(false)
		}
	})
}

func (b *logBackend) replaceLog(ctx context.Context, c *compaction, erases bool) error {
	if b.capabilities.Path != "" {
		if err := b.fileRewriteMutex.Lock(ctx); err != nil {
			return err
		}
		defer b.fileRewriteMutex.Unlock()
	}
	return b.raw.Replace(reclaim.Mark(ctx), agentstorage.Edit{At: c.cursor, Erase: erases, With: c.encodeRecords})
}

// encodeRecords is an Edit.With.
func (c *compaction) encodeRecords(yield func(json.RawMessage, error) bool) {
	err := c.copied.catchCheckpointFault(func() error {
		puts := func(yield func(recordChange) bool) {
			for _, at := range c.copied.listInCreationOrder() {
				if !yield(recordChange{kind: changePut, entry: at.loadEntry()}) {
					return
				}
			}
		}
		var output compactionOutput
		for part := range splitChanges(puts, true) {
			record := encodeRecord(c.header, part)
			if output.recordCount == 0 {
				output.firstRecord = record
			}
			output.recordCount++
			output.size += estimateRecordSize(part)
			if !yield(record, nil) {
				return nil
			}
		}
		c.output.Store(&output)
		return nil
	})
	if err != nil {
		yield(nil, err)
	}
}

// findSnapshotEnd reads past a compaction's records without parsing them. Unlike a cursor
// from the end of a file, the result detects a later edit anywhere before it. It returns
// Start on failure.
func (b *logBackend) findSnapshotEnd(ctx context.Context, output *compactionOutput) agentstorage.Cursor {
	ctx = skipSyntaxCheck(ctx)
	page, err := b.raw.Next(ctx, agentstorage.Start, replayPageSize)
	if err != nil || !output.startsPage(page) {
		return agentstorage.Start
	}
	for remainingCount := output.recordCount; err == nil; page, err = page.More(ctx) {
		if remainingCount <= len(page.Entries) {
			return page.After(remainingCount - 1)
		}
		if page.More == nil {
			break
		}
		remainingCount -= len(page.Entries)
	}
	return agentstorage.Start
}

func (o *compactionOutput) startsPage(page agentstorage.Page) bool {
	return len(page.Entries) > 0 && bytes.Equal(page.Entries[0], o.firstRecord)
}

// recoverStaleCursor follows ErrConflict from the log.
func (b *logBackend) recoverStaleCursor(ctx context.Context) {
	if !b.reposition(ctx) {
		b.rewind()
		b.compaction = nil
	}
}

// reposition moves the cursor into the log that this handle's compaction wrote, and
// reports whether it could.
func (b *logBackend) reposition(ctx context.Context) bool {
	c := b.compaction
	if c == nil || c.output.Load() == nil || b.needsLoad() {
		return false
	}
	cursor := b.findLastCommit(skipSyntaxCheck(ctx), c)
	if cursor == agentstorage.Start {
		return false
	}
	b.cursor, b.pendingParts = cursor, nil
	if !c.isSizeApplied {
		b.logSize += c.output.Load().size - c.logSize
		c.isSizeApplied = true
	}
	return true
}

// findLastCommit returns the position after b.lastCommitID in the log that c wrote, or Start.
func (b *logBackend) findLastCommit(ctx context.Context, c *compaction) agentstorage.Cursor {
	if c.endCursor != agentstorage.Start {
		page, err := b.raw.Next(ctx, c.endCursor, 0)
		switch {
		case err != nil:
			return agentstorage.Start
		case b.lastCommitID == c.header.commitID:
			return c.endCursor
		}
		return findCommitEnd(page, b.lastCommitID)
	}
	const maxSearchedRecords = 1024
	cursor := agentstorage.Start
	for count := 1; cursor == agentstorage.Start; count *= 2 {
		page, err := b.raw.Last(ctx, count)
		if err != nil || count > maxSearchedRecords {
			return agentstorage.Start
		}
		cursor = findCommitEnd(page, b.lastCommitID)
	}
	first, err := b.raw.Next(ctx, agentstorage.Start, 1)
	if err != nil || !c.output.Load().startsPage(first) {
		return agentstorage.Start
	}
	return cursor
}

// findCommitEnd returns the position after the last record of a commit in page, or Start.
func findCommitEnd(page agentstorage.Page, commitID string) agentstorage.Cursor {
	member := rawjson.AppendQuoted([]byte(`,"id":`), commitID)
	for i, record := range slices.Backward(page.Entries) {
		if bytes.Contains(record[:min(len(record), itemrecord.MaxPrefixSize+len(member))], member) {
			return page.After(i)
		}
	}
	return agentstorage.Start
}
