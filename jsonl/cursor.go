package jsonl

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// digestBlockSize is the least that a streaming read verifies after another program's write.
const digestBlockSize = 64 << 10

// A digest is the running checksum of the file's bytes from start to offset. It covers
// all that a cursor's holder has read, so it starts at 0 for a cached log.
type digest struct {
	start, offset int64
	checksum      uint32
	// blockChecksums are the values that checksum had at the last two multiples of
	// digestBlockSize. They let the final bytes be verified alone.
	blockChecksums [2]uint32
}

func newDigest(start int64) digest { return digest{start: start, offset: start} }

func (d digest) extend(data []byte) digest {
	for len(data) > 0 {
		size := min(int64(len(data)), digestBlockSize-d.offset%digestBlockSize)
		d.checksum = driver.UpdateChecksum(d.checksum, data[:size])
		d.offset += size
		data = data[size:]
		if d.offset%digestBlockSize == 0 {
			d.blockChecksums = [2]uint32{d.blockChecksums[1], d.checksum}
		}
	}
	return d
}

// rewindToBlock returns the state of d between one and two blocks earlier, or at its start.
func (d digest) rewindToBlock() digest {
	offset := (d.offset/digestBlockSize - 1) * digestBlockSize
	if offset <= d.start {
		return newDigest(d.start)
	}
	return digest{start: d.start, offset: offset, checksum: d.blockChecksums[0]}
}

// A position is the end of an entry's bytes. The zero position is the start of the file.
type position struct {
	digest
	entryLength, entryChecksum uint32
}

func newPosition(end digest, entry []byte) position {
	entry = entry[len(entry)-min(len(entry), math.MaxInt32):]
	return position{digest: end, entryLength: uint32(len(entry)), entryChecksum: driver.UpdateChecksum(0, entry)}
}

func (p position) isSameEntry(other position) bool {
	return p.offset == other.offset && p.entryLength == other.entryLength && p.entryChecksum == other.entryChecksum
}

// A cursor is a position, and the state of the file when it was read.
type cursor struct {
	position
	generation     uint64
	foreignWriteID uint32
	fileID         uint32 // the low bits
	versionHash    uint32
	fileSize       int64
	flags          uint64
}

const (
	// flagTrusted is set if every later write changes the file's version.
	flagTrusted = 1 << iota
	// flagOwnWrite is set if the last write to the file was ours.
	flagOwnWrite
	// flagLast is set if no entry followed the position.
	flagLast
	flagCount = iota
)

func packPair(high, low uint32) uint64 { return uint64(high)<<32 | uint64(low) }

func unpackPair(pair uint64) (high, low uint32) { return uint32(pair >> 32), uint32(pair) }

func (c cursor) encode() agentstorage.Cursor {
	return driver.EncodeCursor(uint64(c.offset), uint64(c.start), packPair(c.foreignWriteID, c.checksum),
		packPair(c.blockChecksums[0], c.blockChecksums[1]), c.generation, packPair(c.fileID, c.versionHash),
		uint64(c.fileSize)<<flagCount|c.flags, packPair(c.entryLength, c.entryChecksum))
}

func parseCursor(text agentstorage.Cursor) (cursor, error) {
	var fields [8]uint64
	if err := driver.DecodeCursor(text, fields[:]); err != nil {
		return cursor{}, err
	}
	c := cursor{generation: fields[4], fileSize: int64(fields[6] >> flagCount), flags: fields[6] & (1<<flagCount - 1)}
	c.offset, c.start = int64(fields[0]), int64(fields[1])
	c.foreignWriteID, c.checksum = unpackPair(fields[2])
	c.blockChecksums[0], c.blockChecksums[1] = unpackPair(fields[3])
	c.fileID, c.versionHash = unpackPair(fields[5])
	c.entryLength, c.entryChecksum = unpackPair(fields[7])
	if c.start < 0 || c.start > c.offset || int64(c.entryLength) > c.offset || c.entryLength == 0 && c.offset > 0 {
		return cursor{}, driver.ErrStaleCursor
	}
	return c, nil
}

// isUnchanged reports whether a file with this version still has the content that c saw.
func (c cursor) isUnchanged(version disk.FileVersion) bool {
	return c.flags&flagTrusted != 0 && c.fileSize == version.Size && c.versionHash == version.Hash()
}

// isAtEnd reports whether no entry follows c in a file with this version.
func (c cursor) isAtEnd(version disk.FileVersion) bool {
	return c.flags&flagLast != 0 && c.isUnchanged(version)
}

// newCursor returns the cursor of a position. isLast states that no entry follows it.
func (v *view) newCursor(p position, isLast bool) agentstorage.Cursor {
	c := cursor{
		position: p, generation: v.record.TagAt(p.offset), foreignWriteID: v.record.ForeignWriteID,
		fileID: uint32(v.version.ID), versionHash: v.version.Hash(), fileSize: v.version.Size,
	}
	if v.isTrusted {
		c.flags |= flagTrusted
	}
	if v.isOwnWrite {
		c.flags |= flagOwnWrite
	}
	if isLast {
		c.flags |= flagLast
	}
	return c.encode()
}

// resolveCursor returns the position of a cursor, or ErrStaleCursor if the file no
// longer has the bytes that were read before it.
func (v *view) resolveCursor(ctx context.Context, text agentstorage.Cursor) (position, error) {
	if text == agentstorage.Start {
		return position{}, nil
	}
	c, err := parseCursor(text)
	if err != nil {
		return position{}, err
	}
	if c.generation != v.record.TagAt(c.offset) || c.offset > v.end {
		return position{}, driver.ErrStaleCursor
	}
	if c.offset == 0 {
		return position{}, nil
	}
	isSameFile := c.fileID == uint32(v.version.ID)
	isOnlyAppended := isSameFile && c.flags&flagOwnWrite != 0 && v.isOwnWrite &&
		c.foreignWriteID == v.record.ForeignWriteID && c.fileSize < v.version.Size
	if !isOnlyAppended && !c.isUnchanged(v.version) {
		if err := v.verifyDigest(ctx, c.digest, isSameFile); err != nil {
			return position{}, err
		}
	}
	return c.position, v.verifyEntry(c.position)
}

// verifyDigest reads the bytes of a digest again: all, or for a streaming read the last block or two.
func (v *view) verifyDigest(ctx context.Context, expected digest, isSameFile bool) error {
	from := newDigest(expected.start)
	if base.IsStreaming(ctx) {
		from = expected.rewindToBlock()
	}
	// Only its whole content can show that another file is the same log.
	if !isSameFile && from.offset > 0 {
		return driver.ErrStaleCursor
	}
	actual, err := v.extendDigest(ctx, from, expected.offset)
	if err == nil && actual.checksum != expected.checksum {
		return driver.ErrStaleCursor
	}
	return err
}

// extendDigest reads the file from d.offset to end, in constant memory.
func (v *view) extendDigest(ctx context.Context, d digest, end int64) (digest, error) {
	buffer := make([]byte, min(end-d.offset, 4*digestBlockSize))
	for d.offset < end {
		data := buffer[:min(end-d.offset, int64(len(buffer)))]
		_, err := v.file.ReadAt(data, d.offset)
		if errors.Is(err, io.EOF) {
			return d, driver.ErrStaleCursor
		}
		if err != nil {
			return d, err
		}
		d = d.extend(data)
		if err := ctx.Err(); err != nil {
			return d, err
		}
	}
	return d, nil
}

// verifyEntry checks that the entry before a position is still there, and is still all of its line.
func (v *view) verifyEntry(p position) error {
	if p.offset == 0 || v.tip != nil && v.tip.isSameEntry(p) {
		return nil
	}
	const lookahead = 64
	data, err := v.readRange(p.offset-int64(p.entryLength), min(p.offset+lookahead, v.end))
	if err != nil {
		return err
	}
	restOfLine, _, _ := bytes.Cut(data[p.entryLength:], newline)
	if driver.UpdateChecksum(0, data[:p.entryLength]) != p.entryChecksum || len(bytes.Trim(restOfLine, rawjson.Space)) > 0 {
		return driver.ErrStaleCursor
	}
	return nil
}
