package jsonl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/itemrecord"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// Unlocked fsyncs.
//
// When several processes write an item store's log, each releases the lock before its
// fsync, so that their fsyncs overlap. Only such a log allows it, because only its records
// can state how much of the log before them was not known to be durable: their unsynced size.
//
// Stages of such an append, after those of package logfile up to the write:
//
//  1. Under the lock, begin a pending sync (see package disk) and write one record.
//  2. Release the lock.
//  3. Fsync, which covers every earlier record too, and publish the result.
//  4. Wait for the earlier writers' results. This is the commit point. After any failure
//     the outcome is unknown: other records may follow ours, so it cannot be truncated.
//
// Invariants:
//
//   - No call on an item log returns an entry or a cursor before its bytes are durable.
//     A read, and an append that writes nothing, therefore run stages 3 and 4 too.
//   - So the bytes up to a caller's cursor are durable, and an unsynced size need reach no further.
//   - Any other write runs stages 3 and 4 first, under the lock. It implies a size of 0.
//   - After a power cut, a hole within the last record's unsynced size or after it is a
//     torn tail: no call that depends on it has returned. An earlier hole is corruption.
//   - After a failed fsync, every call fails until a writer has copied the log to a new file.

// pendingSyncGracePeriod is how long a written append waits for earlier writers before its
// context and LockTimeout apply. Giving up makes its outcome unknown.
const pendingSyncGracePeriod = time.Second

// detectItemLog reports whether the file starts with an item store's record.
func (v *view) detectItemLog() (bool, error) {
	head, err := v.peekRange(0, min(v.end, itemrecord.MaxPrefixSize))
	return itemrecord.HasPrefix(rawjson.TrimBOM(head)), err
}

// mayHaveUnsyncedRecords reports whether entries after durableEnd may still await an fsync.
func (v *view) mayHaveUnsyncedRecords(durableEnd int64) bool {
	return v.isItemLog && durableEnd < v.end && !v.NoSync && v.file.SupportsUnlockedSync()
}

// waitUntilDurable runs stages 3 and 4.
func (v *view) waitUntilDurable(ctx context.Context) error {
	v.file.BeginReaderSync()
	if err := v.file.SyncAndPublish(); err != nil {
		return err
	}
	return v.file.WaitForPendingSyncs(ctx, v.end, v.LockTimeout)
}

// beginUnlockedSync reports whether entries can be appended with an unlocked fsync, and if
// so begins the pending sync.
func (v *view) beginUnlockedSync(entries []json.RawMessage) bool {
	_, hasUnsyncedSize := itemrecord.ParseUnsyncedSize(entries[0])
	return len(entries) == 1 && hasUnsyncedSize && !v.hasTornTail() && v.file.BeginPendingSync(v.end)
}

// appendWithUnlockedSync follows beginUnlockedSync.
func (v *view) appendWithUnlockedSync(ctx context.Context, tx *logfile.Tx, entries []json.RawMessage) (agentstorage.Cursor, error) {
	end, err := v.appendEntries(tx, entries, false)
	tx.CloseAndKeepAppendFile()
	defer v.file.Close()
	syncErr := v.file.SyncAndPublish()
	if err != nil {
		return agentstorage.Start, err
	}
	if syncErr == nil {
		syncErr = v.waitForEarlierWriters(ctx)
	}
	if syncErr != nil {
		return agentstorage.Start, fmt.Errorf("%w: %w; read the log before trying again", agentstorage.ErrOutcomeUnknown, base.MaskRetryable(syncErr))
	}
	return end, nil
}

// waitForEarlierWriters runs stage 4 for an append that has written its record.
func (v *view) waitForEarlierWriters(ctx context.Context) error {
	err := v.file.WaitForPendingSyncs(context.WithoutCancel(ctx), v.end, pendingSyncGracePeriod)
	if errors.Is(err, agentstorage.ErrLocked) {
		err = v.file.WaitForPendingSyncs(ctx, v.end, v.LockTimeout)
	}
	return err
}

// excludeHole moves v.end back to the first line with NUL bytes that a power cut can explain.
func (v *view) excludeHole() error {
	durableEnd, err := v.findDurableEnd()
	if err != nil {
		return err
	}
	unsynced, err := v.peekRange(durableEnd, v.end)
	index := bytes.IndexByte(unsynced, 0)
	if err != nil || index < 0 {
		return err
	}
	start, err := v.findLineStart(durableEnd + int64(index))
	if err == nil && start >= durableEnd {
		v.end, v.hasHole = start, true
	}
	return err
}

// findDurableEnd returns the offset that the last record with a readable prefix states
// to be durable, or v.end if that record states none.
func (v *view) findDurableEnd() (int64, error) {
	const maxLineCount = itemrecord.MaxUnsyncedSize / itemrecord.MaxPrefixSize
	for lineEnd, lineCount := v.end, 0; lineEnd > 0 && lineCount < maxLineCount; lineCount++ {
		start, err := v.findLineStart(lineEnd - 1)
		if err != nil {
			return 0, err
		}
		prefix, err := v.peekRange(start, min(lineEnd, start+itemrecord.MaxPrefixSize))
		if err != nil {
			return 0, err
		}
		if size, ok := itemrecord.ParseUnsyncedSize(prefix); ok {
			return max(0, start-size), nil
		}
		if len(prefix) == itemrecord.MaxPrefixSize && bytes.IndexByte(prefix, 0) < 0 {
			break
		}
		lineEnd = start
	}
	return v.end, nil
}

// recoverFailedSync takes the lock for rewriteAfterFailedSync.
func (l *log) recoverFailedSync(ctx context.Context) error {
	tx, v, err := l.beginWrite(ctx, (*log).openReadView)
	if err != nil {
		return err
	}
	defer tx.Close()
	defer v.file.Close()
	return v.rewriteAfterFailedSync(ctx, tx)
}

// rewriteAfterFailedSync copies the log to a new file, if an fsync of it has failed. Writing the
// pages again would not do: the kernel may have dropped them, or left their blocks unmapped.
func (v *view) rewriteAfterFailedSync(ctx context.Context, tx *logfile.Tx) error {
	if !v.hasFailedSync() {
		return nil
	}
	if err := v.applyEdit(ctx, tx, agentstorage.Edit{}); err != nil {
		return fmt.Errorf("copy the log to a new file, after a failed fsync: %w", err)
	}
	v.Logger.Warn("agentstorage: copied a log to a new file after a failed fsync", "log", v.Name())
	return nil
}

// hasFailedSync ignores the flag on other file systems, where a mount option may set it.
func (v *view) hasFailedSync() bool {
	return v.isItemLog && v.version.HasFailedSync && v.file.SupportsUnlockedSync()
}
