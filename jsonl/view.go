package jsonl

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

// A view is the file as found under its lock. We never change the bytes before
// end, so they can be read after the lock is released.
type view struct {
	*log
	path    string
	file    disk.File
	version disk.FileVersion
	record  logfile.Record
	skipper *corruptLineSkipper // only in a view for reading

	isTrusted  bool // every later write changes version
	isOwnWrite bool // the last write was ours, and complete
	isItemLog  bool // an item store's, whose writers may fsync without the lock

	end               int64 // of the log's lines; a torn tail may follow
	lacksFinalNewline bool
	tornBatch         *logfile.Batch // the append of ours that the torn tail belongs to
	hasHole           bool           // the torn tail starts with a line that has lost a block

	// tail holds the file's last bytes, which most calls inspect more than once.
	tail       []byte
	tailOffset int64

	// tip is the position after the last entry, once the first and last lines are
	// known to be entries. endDigest is its digest, extended to end.
	tip       *position
	endDigest digest
	// isHeadValid is set if only our appends have followed this handle's last one.
	isHeadValid bool
}

// An appendResult lets an append skip inspecting a file that has not changed since.
type appendResult struct {
	version   disk.FileVersion
	lockID    uint64
	lockSize  int64
	record    logfile.Record
	tip       position
	isItemLog bool
}

// openReadView returns a view with a descriptor of its own, which the caller closes.
func (l *log) openReadView(tx *logfile.Tx) (*view, error) {
	v := &view{log: l, path: tx.Path}
	var err error
	v.file, err = disk.Open(tx.Path, os.O_RDONLY)
	if err == nil {
		v.version, err = v.file.Version()
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = v.loadRecordAndEnd(tx)
	}
	if err != nil {
		v.file.Close()
		return nil, err
	}
	return v, nil
}

// openAppendView returns a view on the transaction's pooled descriptor.
func (l *log) openAppendView(tx *logfile.Tx) (*view, error) {
	v := &view{log: l, path: tx.Path}
	if !tx.Version.Exists() {
		return v, v.loadRecordAndEnd(tx)
	}
	if last := l.lastAppend.Load(); !tx.Version.Marked() && (last == nil || last.version != tx.Version) {
		tx.CloseAppendFile() // the file's permissions may have changed
	}
	var err error
	v.file, err = tx.OpenForAppend(false)
	if err != nil {
		return nil, err
	}
	v.version = tx.Version
	return v, v.loadRecordAndEnd(tx)
}

// loadRecordAndEnd reads the record, and finds the end of the log.
func (v *view) loadRecordAndEnd(tx *logfile.Tx) (err error) {
	v.end = v.version.Size
	last := v.lastAppend.Load()
	if last != nil && last.version == v.version && last.lockID == tx.LockVersion.ID && last.lockSize == tx.LockVersion.Size {
		v.record, v.isOwnWrite, v.isTrusted, v.isItemLog = last.record, true, true, last.isItemLog
		v.tip, v.endDigest = &last.tip, last.tip.extend(newline)
		return nil
	}
	v.record, err = tx.ReadRecord()
	if err != nil {
		return err
	}
	isSameLog := last != nil && last.version.ID == v.version.ID && last.record.Generation == v.record.Generation
	// Our appends always grow the file.
	isEdited := isSameLog && last.version != v.version && last.version.Size >= v.version.Size
	v.isOwnWrite = v.record.IsOwnWrite(v.version) && !isEdited
	v.isTrusted = v.isOwnWrite || v.version.Trusted()
	v.isHeadValid = isSameLog && v.isOwnWrite && last.record.ForeignWriteID == v.record.ForeignWriteID

	tailOffset := max(0, v.end-2*minReadSize)
	v.tail, err = v.readRange(tailOffset, v.end)
	if err != nil {
		return err
	}
	v.tailOffset = tailOffset
	if v.isHeadValid {
		v.isItemLog = last.isItemLog
	} else {
		v.isItemLog, err = v.detectItemLog()
	}
	if err != nil {
		return err
	}
	return v.excludeTornTail()
}

func (v *view) checkEntry(entry []byte) error { return codec.Check(entry, v.MaxEntrySize) }

// checkEnds refuses to write to a file whose first or last line is not an entry, and sets tip.
func (v *view) checkEnds(ctx context.Context, op string) error {
	if v.tip != nil {
		return nil
	}
	if !v.isHeadValid {
		if err := v.checkHead(op); err != nil {
			return err
		}
	}
	run, err := v.readBackward(ctx, v.end, 1, 0)
	if err != nil {
		return err
	}
	if len(run.entries) > 0 {
		if err := v.checkEntry(run.entries[0]); err != nil {
			return v.locateError(op, run.entries[0], run.ends[0], err)
		}
	}
	v.tip, v.endDigest = &run.last, run.next
	return nil
}

func (v *view) checkHead(op string) error {
	run, err := v.readForward(position{}, 1)
	if err != nil || len(run.entries) == 0 {
		return err
	}
	first := run.entries[0]
	err = v.checkEntry(first)
	if err == nil && first[0] == '[' && v.fitsEntryType != nil && !v.fitsEntryType(first) {
		err = errIsArray
	}
	if err != nil {
		return v.locateError(op, first, run.ends[0], err)
	}
	return nil
}
