package jsonl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

const (
	// Reads start small, since most need a line or two, and grow.
	minReadSize = 2 << 10
	maxReadSize = 4 << 20
	// maxPadding is how much white space an entry of the largest size may have.
	maxPadding = 4 << 10
)

var newline = []byte("\n")

// A lineRun is consecutive entries, not yet validated.
type lineRun struct {
	entries []json.RawMessage
	ends    []int64  // the offset after each entry
	chunks  []chunk  // the bytes that hold the entries
	last    position // after the last entry, or where the run began
	next    digest   // after the last byte read
}

// A chunk is whole lines, and the digest up to them.
type chunk struct {
	before digest
	lines  []byte
}

func newLineRun(from position) lineRun { return lineRun{last: from, next: from.digest} }

// addLines adds the entries of the whole lines that follow run.next.
func (v *view) addLines(run *lineRun, lines []byte) {
	capacity := min(bytes.Count(lines, newline), len(lines)/64) + 1 // blank lines must not cost memory
	run.entries, run.ends = slices.Grow(run.entries, capacity), slices.Grow(run.ends, capacity)
	previousCount, offset := len(run.entries), run.next.offset
	for line := range bytes.Lines(lines) {
		entry := trimLine(line)
		if len(entry) > 0 && (v.skipper == nil || !v.skipIfCorrupt(entry, offset)) {
			run.entries = append(run.entries, slices.Clip(entry))
			run.ends = append(run.ends, offset+int64(len(bytes.TrimRight(line, rawjson.Space))))
		}
		offset += int64(len(line))
	}
	if last := len(run.entries) - 1; last >= previousCount {
		run.chunks = append(run.chunks, chunk{before: run.next, lines: lines})
		size := run.ends[last] - run.next.offset
		run.last = newPosition(run.next.extend(lines[:size]), run.entries[last])
		run.next, lines = run.last.digest, lines[size:]
	}
	run.next = run.next.extend(lines)
}

// listPositions returns the position after each entry.
func (r *lineRun) listPositions() []position {
	positions := make([]position, 0, len(r.entries))
	for _, c := range r.chunks {
		current, chunkEnd := c.before, c.before.offset+int64(len(c.lines))
		for i := len(positions); i < len(r.ends) && r.ends[i] <= chunkEnd; i++ {
			current = current.extend(c.lines[current.offset-c.before.offset : r.ends[i]-c.before.offset])
			positions = append(positions, newPosition(current, r.entries[i]))
		}
	}
	return positions
}

// trimLine is rawjson.TrimLine, with a fast path for the lines that we write.
func trimLine(line []byte) []byte {
	if n := len(line); n > 2 && line[0] == '{' && line[n-2] == '}' && line[n-1] == '\n' {
		return line[:n-1]
	}
	return rawjson.TrimLine(line)
}

// readForward returns the entries after a position: all or, if limit is positive,
// at least one and about limit bytes.
func (v *view) readForward(from position, limit int) (lineRun, error) {
	run := newLineRun(from)
	if from.offset+1 == v.end && !v.lacksFinalNewline {
		run.next = run.next.extend(newline)
	}
	step := int64(maxReadSize)
	if limit > 0 {
		step = min(int64(limit), maxReadSize)
	}
	for run.next.offset < v.end && (limit <= 0 || run.next.offset-from.offset < int64(limit) || len(run.entries) == 0) {
		end, err := v.findLineEnd(run.next.offset + step)
		if err != nil {
			return run, err
		}
		lines, err := v.readRange(run.next.offset, end)
		if err != nil {
			return run, err
		}
		v.addLines(&run, lines)
		step = min(2*step, maxReadSize)
	}
	return run, nil
}

// readBackward returns the last count entries before the offset end. Their digests
// cover at least the minCoverage bytes before them too.
func (v *view) readBackward(ctx context.Context, end int64, count int, minCoverage int64) (lineRun, error) {
	var parts [][]byte
	for step := int64(1); count > 0 && end > 0; step = min(max(8*step, 4*minReadSize), maxReadSize) {
		start, err := v.findLineStart(max(0, end-step))
		if err != nil {
			return lineRun{}, err
		}
		lines, err := v.readRange(start, end)
		if err != nil {
			return lineRun{}, err
		}
		lines, foundCount := v.cutLastEntries(lines, count)
		parts = append(parts, lines)
		count -= foundCount
		end -= int64(len(lines))
	}
	before, err := v.extendDigest(ctx, newDigest(max(0, end-minCoverage)), end)
	run := lineRun{next: before}
	for _, lines := range slices.Backward(parts) {
		v.addLines(&run, lines)
	}
	return run, err
}

// cutLastEntries returns the suffix of lines that holds at most count entries, and their number.
func (v *view) cutLastEntries(lines []byte, count int) (suffix []byte, foundCount int) {
	starts, offset := make([]int, 0, 64), 0
	for line := range bytes.Lines(lines) {
		if entry := trimLine(line); len(entry) > 0 && (v.skipper == nil || v.checkEntry(entry) == nil) {
			starts = append(starts, offset)
		}
		offset += len(line)
	}
	if len(starts) < count {
		return lines, len(starts)
	}
	return lines[starts[len(starts)-count]:], count
}

// findLineEnd returns the offset after the first newline at or after from.
func (v *view) findLineEnd(from int64) (int64, error) {
	for offset, step := from, int64(minReadSize); offset < v.end; offset, step = offset+step, min(4*step, maxReadSize) {
		if offset-from-maxPadding > int64(v.MaxEntrySize) {
			return 0, v.newLineTooLongError(from)
		}
		data, err := v.peekRange(offset, min(offset+step, v.end))
		if err != nil {
			return 0, err
		}
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return offset + int64(i) + 1, nil
		}
	}
	return v.end, nil
}

// findLineStart returns the offset after the last newline before from.
func (v *view) findLineStart(from int64) (int64, error) {
	for offset, step := from, int64(minReadSize); offset > 0; offset, step = offset-step, min(4*step, maxReadSize) {
		if from-offset-maxPadding > int64(v.MaxEntrySize) {
			return 0, v.newLineTooLongError(offset)
		}
		start := max(0, offset-step)
		data, err := v.peekRange(start, offset)
		if err != nil {
			return 0, err
		}
		// IndexByte is vectorized and LastIndexByte is not.
		if bytes.IndexByte(data, '\n') >= 0 {
			return start + int64(bytes.LastIndexByte(data, '\n')) + 1, nil
		}
	}
	return 0, nil
}

// peekRange is readRange for bytes that the caller does not keep.
func (v *view) peekRange(start, end int64) ([]byte, error) {
	if start >= v.tailOffset && end <= v.tailOffset+int64(len(v.tail)) {
		return v.tail[start-v.tailOffset : end-v.tailOffset], nil
	}
	return v.readRange(start, end)
}

func (v *view) readRange(start, end int64) ([]byte, error) {
	data := make([]byte, end-start)
	if start >= v.tailOffset && end <= v.tailOffset+int64(len(v.tail)) {
		copy(data, v.tail[start-v.tailOffset:])
		return data, nil
	}
	_, err := v.file.ReadAt(data, start)
	if errors.Is(err, io.EOF) {
		return nil, driver.ErrStaleCursor // another program has just truncated the file
	}
	return data, err
}
