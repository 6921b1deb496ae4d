package jsonl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/itemrecord"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

// Append follows the stages that package logfile describes.
func (l *log) Append(ctx context.Context, from agentstorage.Cursor, decide logfile.DecideFunc) (agentstorage.Cursor, error) {
	call := l.NewAppendCall(from, decide)
	for {
		end, err := l.tryAppend(ctx, &call)
		if errors.Is(err, disk.ErrSyncFailed) && !call.IsDecided() {
			err = l.recoverFailedSync(ctx)
			if err == nil {
				continue
			}
		}
		shouldRetry, err := call.CheckResult(err)
		if !shouldRetry {
			return end, err
		}
	}
}

func (l *log) tryAppend(ctx context.Context, call *logfile.AppendCall) (agentstorage.Cursor, error) {
	tx, v, err := l.beginWrite(ctx, (*log).openAppendView)
	if err != nil {
		return agentstorage.Start, err
	}
	defer tx.Close()
	if v.hasFailedSync() {
		return agentstorage.Start, disk.ErrSyncFailed
	}
	if err := v.checkEnds(ctx, "append"); err != nil {
		return agentstorage.Start, err
	}
	since, durableEnd, err := v.readToEnd(ctx, call.From)
	if err != nil {
		return agentstorage.Start, err
	}
	entries, err := call.Decide(since)
	if err != nil {
		return agentstorage.Start, err
	}
	hasUnsyncedRecords := v.mayHaveUnsyncedRecords(durableEnd)
	switch {
	case len(entries) == 0 && hasUnsyncedRecords:
		tx.CloseAndKeepAppendFile()
		defer v.file.Close()
		return v.newCursor(*v.tip, true), v.waitUntilDurable(ctx)
	case len(entries) == 0:
		return v.newCursor(*v.tip, true), nil
	case hasUnsyncedRecords && v.beginUnlockedSync(entries):
		return v.appendWithUnlockedSync(ctx, tx, entries)
	case hasUnsyncedRecords:
		if err := v.waitUntilDurable(ctx); err != nil {
			return agentstorage.Start, err
		}
	}
	return v.appendEntries(tx, entries, !v.NoSync)
}

// readToEnd returns the entries after from, and makes tip continue that cursor's digest.
// It also returns the offset after the cursor's line, or 0 for End.
func (v *view) readToEnd(ctx context.Context, from agentstorage.Cursor) (since agentstorage.Page, fromEnd int64, err error) {
	if from == agentstorage.End {
		return agentstorage.Page{}, 0, nil
	}
	start, err := v.resolveCursor(ctx, from)
	if err != nil {
		return agentstorage.Page{}, 0, err
	}
	run, err := v.readForward(start, 0)
	if err != nil {
		return agentstorage.Page{}, 0, err
	}
	v.tip, v.endDigest = &run.last, run.next
	if start.offset > 0 {
		fromEnd = start.offset + 1
	}
	return v.newPage(&run), fromEnd, nil
}

// prepareAppend leaves a file that exists durably and ends at v.end, and returns its record.
func (v *view) prepareAppend(tx *logfile.Tx) (logfile.Record, error) {
	if err := v.createOrRecover(tx); err != nil {
		return logfile.Record{}, err
	}
	record := v.record.WithoutBatch()
	// An old batch that a power cut restored could hide the new bytes.
	mustSync := tx.MayHaveBatch()
	if v.tip.offset == 0 {
		record = logfile.Record{Generation: record.WithNewNonce()}
		mustSync = tx.LockVersion.Size > 0
	} else if !v.isOwnWrite {
		record = record.WithForeignWrite(v.version)
		mustSync = true
	}
	if record.DurableFileID != tx.Version.ID && !v.NoSync {
		if err := tx.SyncDirectory(); err != nil {
			return logfile.Record{}, err
		}
		record.DurableFileID = tx.Version.ID
	}
	if record == v.record && !mustSync {
		return record, nil
	}
	return record, tx.WriteRecord(record, mustSync)
}

func (v *view) createOrRecover(tx *logfile.Tx) (err error) {
	if v.hasTornTail() {
		if err := v.quarantineTornTail(tx); err != nil {
			return err
		}
		return v.truncateToEnd()
	}
	if v.version.Exists() {
		return nil
	}
	if err := tx.RemoveOrphanMetadata(); err != nil {
		return err
	}
	v.file, err = tx.OpenForAppend(true)
	return err
}

// appendEntries writes entries, and returns the cursor after them.
func (v *view) appendEntries(tx *logfile.Tx, entries []json.RawMessage, shouldSync bool) (agentstorage.Cursor, error) {
	v.lastAppend.Store(nil)
	record, err := v.prepareAppend(tx)
	if err != nil {
		return agentstorage.Start, err
	}
	buffer, _ := bufferPool.Get().(*bytes.Buffer)
	defer releaseBuffer(buffer)
	data := v.joinLines(buffer, entries)
	end := v.end + int64(len(data))
	v.isItemLog = v.isItemLog || v.end == 0 && itemrecord.HasPrefix(data)
	version, err := v.writeEntries(tx, record, entries, data)
	if err == nil && shouldSync {
		err = v.file.Sync()
	}
	if err != nil {
		return agentstorage.Start, v.rollBack(tx, record, err)
	}

	tip := newPosition(v.endDigest.extend(data[:len(data)-1]), entries[len(entries)-1])
	// Another program may have appended too, without the lock.
	isOwnWrite := version.Size == end
	if isOwnWrite {
		record = tx.RecordOwnWrite(record, version)
		v.lastAppend.Store(&appendResult{
			version: version, lockID: tx.LockVersion.ID, lockSize: tx.LockVersion.Size, record: record, tip: tip, isItemLog: v.isItemLog,
		})
	} else if tx.MayHaveBatch() {
		_ = tx.WriteRecord(record, false) // the record of a complete batch is ignored
	}
	committed := view{version: version, record: record, isTrusted: isOwnWrite, isOwnWrite: isOwnWrite}
	return committed.newCursor(tip, true), nil
}

// writeEntries returns the version that the write left. That is taken before the fsync,
// so that another program's edit during the fsync does not pass for ours.
func (v *view) writeEntries(tx *logfile.Tx, record logfile.Record, entries []json.RawMessage, data []byte) (disk.FileVersion, error) {
	// A single object that is truncated is not valid JSON. Anything else needs a batch.
	if len(entries) > 1 || entries[0][0] != '{' {
		record.Batch = v.describeBatch(tx.Version.ID, entries, v.end+int64(len(data)))
		record.DurableFileID = max(record.DurableFileID, 1) // zero identifies the record of a replacement
		if err := tx.WriteRecord(record, false); err != nil {
			return disk.FileVersion{}, err
		}
	}
	if _, err := v.file.Write(data); err != nil {
		return disk.FileVersion{}, err
	}
	v.file.Mark()
	return v.file.Version()
}

var bufferPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func releaseBuffer(buffer *bytes.Buffer) {
	buffer.Reset()
	if buffer.Cap() <= maxReadSize {
		bufferPool.Put(buffer)
	}
}

func (v *view) joinLines(buffer *bytes.Buffer, entries []json.RawMessage) []byte {
	size := 1
	for _, entry := range entries {
		size += len(entry) + 1
	}
	buffer.Grow(size)
	if v.lacksFinalNewline {
		buffer.WriteByte('\n')
	}
	for _, entry := range entries {
		buffer.Write(entry)
		buffer.WriteByte('\n')
	}
	return buffer.Bytes()
}

func (v *view) describeBatch(fileID uint64, entries []json.RawMessage, end int64) *logfile.Batch {
	batch := &logfile.Batch{FileID: fileID, Start: v.end, End: end, Checksums: make([]uint32, len(entries))}
	if v.lacksFinalNewline {
		batch.Start++
	}
	for i, entry := range entries {
		batch.Checksums[i] = driver.UpdateChecksum(0, entry)
	}
	return batch
}

// truncateToEnd durably truncates the file to v.end. Its entries and mtime stay the same.
func (v *view) truncateToEnd() error {
	if err := v.file.Truncate(v.end); err != nil {
		return err
	}
	if v.version.Exists() {
		_ = v.file.SetModified(v.version.Modified) // only the owner may
	}
	if v.NoSync {
		return nil
	}
	return v.file.Sync()
}

// rollBack undoes a failed append, and returns the error to report.
func (v *view) rollBack(tx *logfile.Tx, record logfile.Record, cause error) error {
	if err := v.truncateToEnd(); err != nil {
		if v.isItemLog && v.file.SupportsUnlockedSync() {
			v.file.PublishSyncFailure() // the next writer's fsync could succeed without these bytes
		}
		return fmt.Errorf("%w: %w; read the log before trying again", agentstorage.ErrOutcomeUnknown, errors.Join(cause, err))
	}
	if tx.MayHaveBatch() {
		_ = tx.WriteRecord(record, true) // otherwise the next append removes the batch
	}
	return cause
}
