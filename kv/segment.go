package kv

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// maxSegmentBytes is the size that a segment exceeds only to hold a single
// entry. It is the lowest proto-max-bulk-len that Redis allows.
const maxSegmentBytes = 1 << 20

// A batch is adjacent entries, with the position after each.
type batch struct {
	entries []json.RawMessage
	ends    []position
}

func (b batch) slice(low, high int) batch {
	return batch{b.entries[low:high:high], b.ends[low:high:high]}
}

func (b *batch) extend(next batch) {
	if len(b.entries) == 0 {
		*b = next
		return
	}
	b.entries = append(b.entries, next.entries...)
	b.ends = append(b.ends, next.ends...)
}

// getEnd returns the position after the batch, which begins at start.
func (b batch) getEnd(start position) position {
	if len(b.ends) == 0 {
		return start
	}
	return b.ends[len(b.ends)-1]
}

// contains reports whether p is a position in b, which begins p's segment.
func (b batch) contains(p position) bool { return p.Count <= len(b.ends) && b.ends[p.Count-1] == p }

// parseArray reads the entries that follow start, from an array whose first
// byte is at baseOffset of the segment.
func parseArray(text []byte, start position, baseOffset int) (batch, error) {
	var b batch
	end := start
	errorOffset, err := rawjson.ScanArray(text, func(entry json.RawMessage, offset int) {
		end = end.Advance(entry, baseOffset+offset+len(entry))
		b.entries = append(b.entries, entry)
		b.ends = append(b.ends, end)
	})
	if err != nil {
		return batch{}, fmt.Errorf("byte %d: %w", baseOffset+errorOffset, err)
	}
	if len(b.entries) == 0 {
		return batch{}, fmt.Errorf("%w: the segment has no entries", agentstorage.ErrCorrupt)
	}
	return b, nil
}

// parseSegment reads a whole segment.
func (l *log) parseSegment(number int, part Part) (batch, error) {
	if !part.Found {
		return batch{}, newMissingKeyError(l.segmentKey(number))
	}
	text := rawjson.TrimBOM(part.Data)
	b, err := parseArray(text, position{Segment: number}, len(part.Data)-len(text))
	if err != nil {
		return batch{}, newKeyError(l.segmentKey(number), err)
	}
	return b, nil
}

// parseSegmentSuffix reads the entries after start, given the segment's text
// from start.WindowOffset. It reports whether they parse and follow the entry
// that start saw. It modifies text.
func parseSegmentSuffix(text []byte, start position) (batch, bool) {
	if len(text) < start.WindowSize || driver.UpdateChecksum(0, text[:start.WindowSize]) != start.WindowSum {
		return batch{}, false
	}
	rest := bytes.TrimLeft(text[start.WindowSize:], rawjson.Space)
	if len(rest) == 0 || rest[0] != ',' {
		return batch{}, string(bytes.TrimRight(rest, rawjson.Space)) == "]"
	}
	rest[0] = '['
	b, err := parseArray(rest, start, start.WindowOffset()+len(text)-len(rest))
	return b, err == nil
}

// A chunk is the text that a write adds to one segment.
type chunk struct {
	segment int
	offset  int    // of the text in the segment
	text    []byte // without the closing bracket
}

func (c chunk) withClosingBracket() []byte { return append(c.text, ']') }

// A segmentBuilder divides entries among segments.
type segmentBuilder struct {
	maxCount int
	end      position
	isSealed bool // the segment of end takes no more entries
	chunks   []chunk
}

func (b *segmentBuilder) hasRoomFor(entry json.RawMessage) bool {
	return b.end.Segment > 0 && !b.isSealed && b.end.Count < b.maxCount && b.end.Offset+len(entry)+2 <= maxSegmentBytes
}

func (b *segmentBuilder) addEntries(entries ...json.RawMessage) {
	for i, entry := range entries {
		separator := byte(',')
		if !b.hasRoomFor(entry) {
			b.end = position{Segment: b.end.Segment + 1}
			b.isSealed = false
			separator = '['
		}
		if len(b.chunks) == 0 || separator == '[' {
			b.chunks = append(b.chunks, chunk{b.end.Segment, b.end.Offset, make([]byte, 0, b.estimateChunkSize(entries[i:]))})
		}
		last := &b.chunks[len(b.chunks)-1]
		last.text = append(append(last.text, separator), entry...)
		b.end = b.end.Advance(entry, last.offset+len(last.text))
	}
}

// estimateChunkSize returns the capacity for a chunk that begins with entries[0].
func (b *segmentBuilder) estimateChunkSize(entries []json.RawMessage) int {
	size := 1
	for _, entry := range entries[:min(len(entries), b.maxCount-b.end.Count)] {
		size += len(entry) + 1
		if size > maxSegmentBytes {
			break
		}
	}
	return min(size, max(maxSegmentBytes, len(entries[0])+2))
}
