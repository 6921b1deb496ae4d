package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/agentstorage/agentstorage/internal/disk"
)

// A segment file is a body of consecutive sections, followed by a CRC-32C for each page
// of the body. Each is seeded with the segment's ID and the page's index, so a page from
// another offset or another file fails too.
const (
	// pageSize is small, because every read verifies all the pages that it touches.
	pageSize     = 512
	checksumSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Layout identifies a segment file and locates its sections.
type Layout struct {
	ID          uint64 // random
	sectionEnds []int64
}

// SectionCount returns the number of sections.
func (l Layout) SectionCount() int { return len(l.sectionEnds) }

func (l Layout) getBodySize() int64 {
	if len(l.sectionEnds) == 0 {
		return 0
	}
	return l.sectionEnds[len(l.sectionEnds)-1]
}

func (l Layout) getFileSize() int64 {
	return l.getBodySize() + (l.getBodySize()+pageSize-1)/pageSize*checksumSize
}

func computeChecksum(segmentID uint64, pageIndex int64, page []byte) uint32 {
	return crc32.Update(uint32(segmentID)+uint32(pageIndex), castagnoli, page)
}

// A Segment is a mapped segment file. It is safe for concurrent use until Close.
type Segment struct {
	Layout
	body, checksums []byte
	mapping         []byte
}

// OpenSegment maps a segment. It reads none of it.
func (d Directory) OpenSegment(layout Layout) (*Segment, error) {
	mapping, err := mapFile(d.getPath(getSegmentName(layout.ID)), layout.getFileSize())
	if err != nil {
		return nil, err
	}
	return newSegment(layout, mapping), nil
}

func newSegment(layout Layout, mapping []byte) *Segment {
	return &Segment{Layout: layout, mapping: mapping, body: mapping[:layout.getBodySize()], checksums: mapping[layout.getBodySize():]}
}

// Close unmaps the segment, which invalidates every slice that was read from it.
func (s *Segment) Close() { unmapFile(s.mapping) }

// A Section is a range of a segment.
type Section struct {
	segment     *Segment
	start, size int64
}

// GetSection returns the section with an index below SectionCount.
func (s *Segment) GetSection(index int) Section {
	var start int64
	if index > 0 {
		start = s.sectionEnds[index-1]
	}
	return Section{segment: s, start: start, size: s.sectionEnds[index] - start}
}

// Size returns the section's size in bytes.
func (s Section) Size() int64 { return s.size }

// Read returns size verified bytes at an offset, without copying, or faults.
func (s Section) Read(offset, size int64) []byte {
	Require(offset >= 0 && size >= 0 && offset <= s.size && size <= s.size-offset, "a read is outside its section")
	body, start := s.segment.body, s.start+offset
	for pageIndex := start / pageSize; pageIndex*pageSize < start+size; pageIndex++ {
		page := body[pageIndex*pageSize : min((pageIndex+1)*pageSize, int64(len(body)))]
		expected := binary.LittleEndian.Uint32(s.segment.checksums[pageIndex*checksumSize:])
		Require(computeChecksum(s.segment.ID, pageIndex, page) == expected, "a page's checksum does not match")
	}
	return body[start : start+size : start+size]
}

// A SegmentWriter writes the sections of a new segment in order. It keeps its first
// error for Commit.
type SegmentWriter struct {
	layout    Layout
	file      *disk.AtomicFile
	buffer    []byte // starts at a page boundary
	size      int64
	checksums []byte
	err       error
}

// CreateSegment starts a segment. The caller holds the lock, and must call Discard.
func (d Directory) CreateSegment() (*SegmentWriter, error) {
	const bufferSize = 512 * pageSize
	layout := Layout{ID: rand.Uint64()}
	file, err := disk.NewAtomicSideFile(d.logPath, getSuffix(getSegmentName(layout.ID)), false)
	if err != nil {
		return nil, err
	}
	return &SegmentWriter{layout: layout, file: file, buffer: make([]byte, 0, bufferSize)}, nil
}

// Append adds data to the current section.
func (w *SegmentWriter) Append(data []byte) {
	w.size += int64(len(data))
	for len(data) > 0 {
		size := min(len(data), cap(w.buffer)-len(w.buffer))
		w.buffer, data = append(w.buffer, data[:size]...), data[size:]
		if len(w.buffer) == cap(w.buffer) {
			w.flushBuffer()
		}
	}
}

// Write is Append as an io.Writer.
func (w *SegmentWriter) Write(data []byte) (int, error) {
	w.Append(data)
	return len(data), w.err
}

func (w *SegmentWriter) flushBuffer() {
	for offset := 0; offset < len(w.buffer); offset += pageSize {
		checksum := computeChecksum(w.layout.ID, int64(len(w.checksums)/checksumSize), w.buffer[offset:min(offset+pageSize, len(w.buffer))])
		w.checksums = binary.LittleEndian.AppendUint32(w.checksums, checksum)
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
}

// Offset returns the size of the current section so far.
func (w *SegmentWriter) Offset() int64 { return w.size - w.layout.getBodySize() }

// EndSection ends the current section, and starts the next.
func (w *SegmentWriter) EndSection() { w.layout.sectionEnds = append(w.layout.sectionEnds, w.size) }

// Commit follows the last EndSection.
func (w *SegmentWriter) Commit() (Layout, error) {
	w.flushBuffer()
	if w.err == nil {
		_, w.err = w.file.Write(w.checksums)
	}
	if w.err != nil {
		return Layout{}, w.err
	}
	return w.layout, commitFile(w.file)
}

// Discard removes the file unless it was committed.
func (w *SegmentWriter) Discard() { w.file.Discard() }
