package itemstore

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/itemrecord"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawmode"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
)

// replayPageSize bounds the part of the log that is in memory during a replay.
const replayPageSize = 4 << 20

// A logReader replays a log into a replica from a cursor.
type logReader struct {
	*replayer
	raw    agentstorage.RawLog
	cursor agentstorage.Cursor
}

// skipSyntaxCheck leaves the check of each record's syntax to its one parse.
func skipSyntaxCheck(ctx context.Context) context.Context {
	return rawmode.With(ctx, rawmode.CallerParses)
}

func (r *logReader) rewind() {
	r.discardState()
	r.cursor = agentstorage.Start
}

// readToEnd replays the records after the cursor, in pages of about pageSize bytes.
func (r *logReader) readToEnd(ctx context.Context, pageSize int) error {
	page, err := r.raw.Next(skipSyntaxCheck(ctx), r.cursor, pageSize)
	if err != nil {
		return err
	}
	return r.applyPages(ctx, page)
}

// applyPages replays each page while it fetches and decodes the next.
func (r *logReader) applyPages(ctx context.Context, first agentstorage.Page) error {
	return r.replica.state.catchCheckpointFault(func() (err error) {
		for page := decodePage(first); err == nil; {
			current := page
			if current.More == nil {
				err = r.applyPage(current)
				break
			}
			var fetchErr error
			par.Both(func() { err = r.applyPage(current) }, func() {
				var next agentstorage.Page
				next, fetchErr = current.More(skipSyntaxCheck(ctx))
				page = decodePage(next)
			})
			if err == nil && fetchErr != nil {
				// The cursor may be inside a commit, so the state must not be snapshotted.
				err, r.replica.isLoaded = fetchErr, false
			}
		}
		r.publishReplayed()
		return err
	})
}

// A decodedPage has the records of a page, or the error in one of them.
type decodedPage struct {
	agentstorage.Page
	records     []decodedRecord
	failedIndex int
	err         error
}

func decodePage(page agentstorage.Page) decodedPage {
	decoded := decodedPage{Page: page}
	if len(page.Entries) > 0 {
		decoded.records, decoded.failedIndex, decoded.err = decodeRecords(page.Entries)
	}
	return decoded
}

func (r *logReader) applyPage(page decodedPage) error {
	failedIndex, err := page.failedIndex, page.err
	if err == nil {
		failedIndex, err = r.replayRecords(page.records)
	}
	if err == nil {
		r.cursor = page.End
		return nil
	}
	r.rewind()
	if page.Locate != nil {
		return page.Locate(failedIndex, err)
	}
	return err
}

// A logBackend keeps a store in a Log, and decides each commit under the log's write lock.
type logBackend struct {
	logReader
	store        *Store
	capabilities agentstorage.Capabilities
	maintenance
}

func newLogBackend(s *Store, raw agentstorage.RawLog) *logBackend {
	b := &logBackend{store: s, capabilities: agentstorage.GetCapabilities(raw)}
	b.logReader = logReader{replayer: newReplayer(s.replica, s.logger), raw: raw}
	b.compactionRequested = make(chan struct{}, 1)
	if b.capabilities.Path != "" && checkpoint.IsSupported {
		b.segments = newSegmentCache(b.capabilities.Path)
	}
	return b
}

func (b *logBackend) getCapabilities() agentstorage.Capabilities { return b.capabilities }

func (b *logBackend) needsLoad() bool {
	return b.cursor == agentstorage.Start || b.replica.state.hasFault.Load()
}

func (b *logBackend) checkForChanges(ctx context.Context) (func(context.Context) error, error) {
	if b.needsLoad() || !b.replica.isLoaded {
		return b.catchUp, nil
	}
	cursor := b.cursor
	page, err := b.raw.Next(skipSyntaxCheck(ctx), cursor, replayPageSize)
	if errors.Is(err, agentstorage.ErrConflict) || errors.Is(err, disk.ErrSyncFailed) {
		return b.catchUp, nil
	}
	if err != nil || len(page.Entries) == 0 && page.End == cursor {
		return nil, err
	}
	return func(ctx context.Context) error {
		if b.cursor != cursor || b.needsLoad() {
			return b.catchUp(ctx)
		}
		err := b.applyPages(ctx, page)
		if errors.Is(err, agentstorage.ErrConflict) {
			return b.catchUp(ctx)
		}
		return err
	}, nil
}

func (b *logBackend) catchUp(ctx context.Context) error {
	err := b.replayLog(ctx)
	if !errors.Is(err, disk.ErrSyncFailed) || b.store.isReadOnly {
		return err
	}
	// Any append, even of nothing, first recovers the file.
	_, err = b.raw.Append(ctx, agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) { return nil, nil })
	if err != nil {
		return err
	}
	return b.replayLog(ctx)
}

func (b *logBackend) replayLog(ctx context.Context) (err error) {
	// The last attempt reads one unlimited page, which no further replacement can interrupt.
	for _, pageSize := range []int{replayPageSize, replayPageSize, 0} {
		if b.needsLoad() {
			isCurrent, err := b.loadCheckpoint(ctx)
			if isCurrent {
				return err
			}
		}
		err = b.readToEnd(ctx, pageSize)
		if !errors.Is(err, agentstorage.ErrConflict) {
			break
		}
		b.recoverStaleCursor(ctx)
	}
	return err
}

func (b *logBackend) newChangeWaiter() func(context.Context) error {
	cursor := b.cursor
	return func(ctx context.Context) error {
		err := b.raw.Wait(ctx, cursor)
		if errors.Is(err, agentstorage.ErrConflict) {
			return nil
		}
		return err
	}
}

// lock waits out this handle's own compaction of a file. A writer would otherwise wait
// for the file's lock while it holds the replica's, and so stall reads.
func (b *logBackend) lock(ctx context.Context) (unlock func(), err error) {
	return b.fileRewriteMutex.Unlock, b.fileRewriteMutex.Lock(ctx)
}

func (b *logBackend) commit(ctx context.Context, attempt *commitAttempt) error {
	if b.needsLoad() { // other processes must not wait for a whole replay
		if err := b.catchUp(ctx); err != nil {
			return err
		}
	}
	var (
		header              = recordHeader{commitID: newCommitID()}
		records             []json.RawMessage
		size                int
		hasReplayedUnsynced bool
	)
	end, err := b.raw.Append(skipSyntaxCheck(ctx), b.cursor, func(page agentstorage.Page) ([]json.RawMessage, error) {
		attempt.rollBack()
		records, hasReplayedUnsynced = nil, b.mayHaveUnsyncedRecords(page)
		err := b.replica.state.catchCheckpointFault(func() error {
			if err := b.applyPage(decodePage(page)); err != nil {
				return err
			}
			b.publishReplayed()
			changes, now := attempt.decide()
			if len(changes) > 0 {
				header.time, header.unsyncedSize = now, b.measureUnsyncedSize(page)
				records, size = encodeCommit(header, changes, b.lastCommitID == "")
			}
			return nil
		})
		return records, err
	})
	if err != nil && hasReplayedUnsynced {
		// The replayed records are not known to be durable, so no read may show them.
		attempt.rollBack()
		b.rewind()
	}
	if errors.Is(err, agentstorage.ErrConflict) && !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		attempt.rollBack()
		b.recoverStaleCursor(ctx)
		return errConflict
	}
	if err != nil {
		return err
	}
	b.cursor = end
	if records != nil {
		b.lastCommitID, b.rootID, b.pendingParts = header.commitID, "", nil
		b.logSize += size
		b.tailCost += size + changeReplayCost*len(attempt.tx.undoLog)
	}
	return nil
}

// mayHaveUnsyncedRecords reports whether a page that Append passed to its callback may still
// await an fsync. It inspects the last record too, since a wrapper can hide the capability.
func (b *logBackend) mayHaveUnsyncedRecords(page agentstorage.Page) bool {
	if len(page.Entries) == 0 {
		return false
	}
	_, hasUnsyncedSize := itemrecord.ParseUnsyncedSize(page.Entries[len(page.Entries)-1])
	return hasUnsyncedSize || b.capabilities.UnlockedSync
}

// measureUnsyncedSize returns how much of the log's end is not known to be durable, given the
// page since this handle's cursor. It is 0, which keeps the fsync under the lock, for a lone writer.
func (b *logBackend) measureUnsyncedSize(page agentstorage.Page) int {
	if !b.capabilities.UnlockedSync {
		return 0
	}
	// The log is durable up to the cursor, and up to where any later record states.
	size := 0
	for _, record := range page.Entries {
		statedSize, _ := itemrecord.ParseUnsyncedSize(record)
		size = min(size, int(statedSize)) + len(record) + len("\n")
	}
	if size > itemrecord.MaxUnsyncedSize {
		return 0
	}
	return size
}

func (b *logBackend) reset(ctx context.Context) error {
	b.rewind()
	b.compaction = nil
	return b.raw.Replace(ctx, agentstorage.Edit{Clear: true})
}
