package logfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// A Record is the lock file's content: what a plain log cannot express. It is a
// header followed by a Batch, a WriteHistory or nothing. docs/formats.md has the layout.
type Record struct {
	driver.Generation
	// DurableFileID is the ID of the log file once its name is known to be durable.
	// The process that created or renamed it may have died before the directory's fsync.
	DurableFileID uint64
	Batch         *Batch
	WriteHistory

	// isIncomplete reports bytes after the header that failed their checksum, or cannot be read.
	isIncomplete bool
}

// A Batch describes an append in progress, so that a torn one is recognized even
// where it ends on a whole line.
type Batch struct {
	FileID     uint64
	Start, End int64
	Checksums  []uint32 // of each entry
}

// A WriteHistory distinguishes our writes to a log from those of other programs.
// It is zero for a log that only we have written, and whose mtime can be marked.
type WriteHistory struct {
	// ForeignWriteID is a random number, replaced whenever we write after another program.
	ForeignWriteID uint32
	// LastSize and LastHash are of the version that our last write left, where a
	// mark cannot show that.
	LastSize int64
	LastHash uint32
	// HasOtherLinkWriter is set once we have seen a write through another hard link.
	HasOtherLinkWriter bool
}

const (
	recordMagic    = "asl1"
	checksumSize   = 4
	headerSize     = 32
	historySize    = 24
	batchFixedSize = 24
)

var byteOrder = binary.LittleEndian

func hasBatch(recordSize int64) bool {
	return recordSize > headerSize && recordSize != headerSize+historySize
}

// IsOwnWrite reports whether version is the result of a completed write through this lock file.
func (r Record) IsOwnWrite(version disk.FileVersion) bool {
	if r.Batch != nil || r.isIncomplete {
		return false
	}
	return version.Links == 1 && version.Marked() || r.LastSize == version.Size && r.LastHash == version.Hash()
}

// IsWrittenThroughOtherLink reports whether we have also appended under another name.
func (r Record) IsWrittenThroughOtherLink(version disk.FileVersion) bool {
	hasGrown := r.LastHash != 0 && r.LastSize < version.Size
	return version.Links > 1 && (r.HasOtherLinkWriter || hasGrown && version.Marked())
}

// WithoutBatch returns the record for a log whose torn tail has been removed.
func (r Record) WithoutBatch() Record {
	r.Batch, r.isIncomplete = nil, false
	return r
}

// WithForeignWrite returns the record for writing after another program has left version.
func (r Record) WithForeignWrite(version disk.FileVersion) Record {
	r.WriteHistory = WriteHistory{ForeignWriteID: rand.Uint32() | 1, HasOtherLinkWriter: r.IsWrittenThroughOtherLink(version)}
	return r
}

// IsForeign reports whether a file is at path that only other programs have written.
// Our writes leave a record in the lock file.
func IsForeign(path string) bool {
	if _, err := os.Lstat(path); err != nil {
		return false
	}
	resolved, err := disk.Resolve(path)
	if err != nil {
		return true
	}
	lock, err := statLockFile(resolved + LockSuffix)
	return err != nil || lock.Size < headerSize
}

// PeekGeneration reads the generation of the log at a resolved path without its lock.
func PeekGeneration(path string) (driver.Generation, error) {
	file, err := disk.Open(path+LockSuffix, os.O_RDONLY)
	if err != nil {
		version, statErr := statLockFile(path + LockSuffix)
		if errors.Is(err, fs.ErrPermission) || statErr == nil && !version.Exists() {
			err = nil
		}
		return driver.Generation{}, err
	}
	defer file.Close()
	record, _ := readRecord(file, headerSize) // a lock directory has no record
	return record.Generation, nil
}

// MayHaveBatch reports whether the record may hold a batch, without reading it.
func (tx *Tx) MayHaveBatch() bool { return hasBatch(tx.LockVersion.Size) }

// ReadRecord returns the record, which is zero if it is missing or corrupt.
func (tx *Tx) ReadRecord() (Record, error) {
	if tx.LockVersion.Size == 0 {
		return Record{isIncomplete: tx.hasUnreadableHistory}, nil
	}
	return readRecord(tx.lock.File(), tx.LockVersion.Size)
}

func readRecord(file disk.File, size int64) (Record, error) {
	data := make([]byte, size)
	readCount, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Record{}, err
	}
	return parseRecord(data[:readCount]), nil
}

// WriteRecord replaces the record and, if durable is set and NoSync is not, fsyncs it.
func (tx *Tx) WriteRecord(record Record, durable bool) error {
	file, err := tx.lock.WritableFile()
	if err != nil {
		return err
	}
	data := record.encode()
	size := int64(len(data))
	isStored := bytes.HasPrefix(tx.storedRecord, data)
	// Until both calls succeed, assume the longer size and unknown content.
	tx.storedRecord = nil
	tx.LockVersion.Size = max(tx.LockVersion.Size, size)
	if !isStored {
		if err := file.WriteAt(data, 0); err != nil {
			return err
		}
	}
	if tx.LockVersion.Size > size {
		if err := file.Truncate(size); err != nil {
			return err
		}
	}
	tx.storedRecord, tx.LockVersion.Size = data, size
	if !durable || tx.file.NoSync {
		return nil
	}
	return file.Sync()
}

// RecordOwnWrite ends a committed write that left version, and returns the new record,
// which has no batch. A failure only makes the write look like another program's.
func (tx *Tx) RecordOwnWrite(record Record, version disk.FileVersion) Record {
	needsVersion := !record.IsOwnWrite(version)
	if needsVersion {
		record.LastSize, record.LastHash = version.Size, version.Hash()
	}
	if needsVersion || tx.MayHaveBatch() {
		_ = tx.WriteRecord(record, false)
	}
	return record
}

func (r Record) encode() []byte {
	data := append(make([]byte, 0, 128), recordMagic...)
	for _, field := range []uint64{r.Epoch, r.Nonce, r.DurableFileID} {
		data = byteOrder.AppendUint64(data, field)
	}
	data = byteOrder.AppendUint32(data, driver.UpdateChecksum(0, data))
	switch {
	case r.Batch != nil:
		data = r.Batch.appendTo(data)
	case r.WriteHistory != WriteHistory{}:
		data = r.appendHistoryTo(data)
	default:
		return data
	}
	return byteOrder.AppendUint32(data, driver.UpdateChecksum(0, data[headerSize:]))
}

func (b *Batch) appendTo(data []byte) []byte {
	for _, field := range []uint64{b.FileID, uint64(b.Start), uint64(b.End)} {
		data = byteOrder.AppendUint64(data, field)
	}
	for _, checksum := range b.Checksums {
		data = byteOrder.AppendUint32(data, checksum)
	}
	return data
}

func (h WriteHistory) appendHistoryTo(data []byte) []byte {
	var flags uint32
	if h.HasOtherLinkWriter {
		flags = 1
	}
	data = byteOrder.AppendUint64(data, uint64(h.LastSize))
	for _, field := range []uint32{h.LastHash, h.ForeignWriteID, flags} {
		data = byteOrder.AppendUint32(data, field)
	}
	return data
}

func parseRecord(data []byte) Record {
	var r Record
	if len(data) < headerSize || string(data[:len(recordMagic)]) != recordMagic || !hasValidChecksum(data[:headerSize]) {
		return r
	}
	r.Epoch, r.Nonce, r.DurableFileID = byteOrder.Uint64(data[4:]), byteOrder.Uint64(data[12:]), byteOrder.Uint64(data[20:])
	rest := data[headerSize:]
	isValid := len(rest) >= historySize && len(rest)%checksumSize == 0 && hasValidChecksum(rest)
	switch {
	case isValid && len(rest) == historySize:
		r.LastSize, r.LastHash, r.ForeignWriteID = int64(byteOrder.Uint64(rest)), byteOrder.Uint32(rest[8:]), byteOrder.Uint32(rest[12:])
		r.HasOtherLinkWriter = byteOrder.Uint32(rest[16:])&1 != 0
	case isValid && len(rest) > batchFixedSize+checksumSize:
		r.Batch = &Batch{FileID: byteOrder.Uint64(rest), Start: int64(byteOrder.Uint64(rest[8:])), End: int64(byteOrder.Uint64(rest[16:]))}
		for rest = rest[batchFixedSize:]; len(rest) > checksumSize; rest = rest[checksumSize:] {
			r.Batch.Checksums = append(r.Batch.Checksums, byteOrder.Uint32(rest))
		}
	default:
		r.isIncomplete = len(rest) > 0
	}
	return r
}

// hasValidChecksum reports whether data ends in the checksum of the rest.
func hasValidChecksum(data []byte) bool {
	end := len(data) - checksumSize
	return byteOrder.Uint32(data[end:]) == driver.UpdateChecksum(0, data[:end])
}
