package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/par"
)

// One Get asks for no more than this, so that it never stalls a server.
const (
	maxSpanCount  = 256
	maxFetchBytes = 8 << 20
)

// A scanner reads from a position to where a view saw the log end.
type scanner struct {
	log      *log
	view     *view
	position position
	// isVerified is set once the segment of position is known to contain it, and
	// has been read to its end.
	isVerified bool
}

func (s scanner) isDone() bool {
	return s.position.Segment == s.view.head && (s.isVerified || s.position.Segment == 0)
}

func (s scanner) getCursor() agentstorage.Cursor { return encodeCursor(s.view.Generation, s.position) }

func (l *log) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	return l.runRead(ctx, func() (agentstorage.Page, error) {
		s, b, err := l.startScan(ctx, from, limit)
		if err != nil {
			return agentstorage.Page{}, err
		}
		return s.newPage(b, limit), nil
	})
}

// startScan returns the first entries after from, and a scanner for the rest.
func (l *log) startScan(ctx context.Context, from agentstorage.Cursor, limit int) (scanner, batch, error) {
	cursor, err := decodeCursor(from)
	if err != nil {
		return scanner{}, batch{}, err
	}
	offset := SizeOnly
	if cursor.Segment > 0 {
		offset = cursor.WindowOffset()
	}
	for {
		v, err := l.readValidView(ctx, cursor.Segment, offset)
		if err != nil {
			return scanner{}, batch{}, err
		}
		if !v.mayContain(cursor) {
			return scanner{}, batch{}, driver.ErrStaleCursor
		}
		if cursor.Segment == v.head && v.isStateRecordCurrent() {
			// The record's checksum covers the part of the segment that is not fetched.
			b, isValid := parseSegmentSuffix(v.lastSegment.Data, cursor.position)
			if isValid && b.getEnd(cursor.position) == v.End {
				return scanner{log: l, view: v, position: v.End, isVerified: true}, b, nil
			}
		}
		s := scanner{log: l, view: v, position: cursor.position}
		b, err := s.readBatch(ctx, limit)
		if !cursor.isStart || !errors.Is(err, driver.ErrStaleCursor) {
			return s, b, err
		}
	}
}

// readBatch advances by about limit bytes, or to the end if limit is not positive.
func (s *scanner) readBatch(ctx context.Context, limit int) (batch, error) {
	fetchBytes := maxFetchBytes
	if limit > 0 {
		fetchBytes = min(limit, maxFetchBytes)
	}
	var all batch
	for !s.isDone() && (limit <= 0 || len(all.entries) == 0) {
		b, err := s.fetchNextSegments(ctx, fetchBytes)
		if err != nil {
			return batch{}, err
		}
		all.extend(b)
	}
	return all, nil
}

// fetchNextSegments fetches the segment of s.position, to verify that it still
// contains that position, and as many of the next segments as fit in limit.
func (s *scanner) fetchNextSegments(ctx context.Context, limit int) (batch, error) {
	first, offset := max(s.position.Segment, 1), 0
	if s.isVerified {
		offset = s.position.WindowOffset()
		limit += s.position.WindowSize + 1
	}
	parts, err := s.fetchSegments(ctx, first, min(first+maxSpanCount-1, s.view.head), offset, limit)
	if err != nil {
		return batch{}, err
	}
	var result batch
	if s.isVerified {
		if !parts[0].Found {
			return batch{}, newMissingKeyError(s.log.segmentKey(first))
		}
		suffix, isValid := parseSegmentSuffix(parts[0].Data, s.position)
		if !isValid {
			return batch{}, driver.ErrStaleCursor
		}
		result, first, parts = suffix, first+1, parts[1:]
	}
	b, err := s.parseSegments(first, parts)
	if err != nil {
		return batch{}, err
	}
	if !s.isVerified && s.position.Count > 0 {
		if !b.contains(s.position) {
			return batch{}, driver.ErrStaleCursor
		}
		b = b.slice(s.position.Count, len(b.ends))
	}
	result.extend(b)
	s.position = result.getEnd(s.position)
	s.isVerified = true
	return result, nil
}

// fetchSegments gets segments first to last, the first from an offset, if the
// log is still the one that the view saw. With a limit it may get fewer, but at
// least one.
func (s *scanner) fetchSegments(ctx context.Context, first, last, offset, limit int) ([]Part, error) {
	l := s.log
	spans := []Span{{Key: l.headKey}, {Key: l.stateKey}, {l.segmentKey(first), offset}}
	for number := first + 1; number <= last; number++ {
		spans = append(spans, Span{Key: l.segmentKey(number)})
	}
	if limit > 0 {
		const maxGrowth = 1 << 10 // of the head and the record since the view
		limit += s.view.headPart.Size + s.view.statePart.Size + maxGrowth
	}
	parts, err := l.engine.get(ctx, spans, limit)
	if err != nil {
		return nil, err
	}
	if len(parts) < 3 {
		return nil, driver.ErrStaleCursor
	}
	current := l.parseView(parts[0], parts[1])
	if current.Generation != s.view.Generation || current.head < s.view.head {
		return nil, driver.ErrStaleCursor
	}
	return parts[2:], nil
}

// parseSegments reads whole segments in parallel, and drops the entries that
// were appended after the view.
func (s *scanner) parseSegments(first int, parts []Part) (batch, error) {
	byteCount := 0
	for _, part := range parts {
		byteCount += len(part.Data)
	}
	batches := make([]batch, len(parts))
	_, err := par.Each(len(parts), byteCount, func(i int) (err error) {
		batches[i], err = s.log.parseSegment(first+i, parts[i])
		return err
	})
	if err != nil {
		return batch{}, err
	}
	all := concatBatches(batches)
	count := len(all.ends)
	for count > 0 && all.ends[count-1].Segment == s.view.head && all.ends[count-1].Offset >= s.view.lastSegment.Size {
		count--
		if all.ends[count].Count == 1 {
			return batch{}, driver.ErrStaleCursor
		}
	}
	return all.slice(0, count), nil
}

func concatBatches(batches []batch) batch {
	if len(batches) == 1 {
		return batches[0]
	}
	count := 0
	for _, b := range batches {
		count += len(b.entries)
	}
	all := batch{make([]json.RawMessage, 0, count), make([]position, 0, count)}
	for _, b := range batches {
		all.entries = append(all.entries, b.entries...)
		all.ends = append(all.ends, b.ends...)
	}
	return all
}

// newFinalPage returns b, which ends at s.position, as a Page with no More.
func (s scanner) newFinalPage(b batch) agentstorage.Page {
	return agentstorage.Page{
		Entries: b.entries,
		End:     s.getCursor(),
		After:   func(i int) agentstorage.Cursor { return encodeCursor(s.view.Generation, b.ends[i]) },
		Locate: func(i int, err error) error {
			return newKeyError(s.log.segmentKey(b.ends[i].Segment), fmt.Errorf("entry %d: %w", b.ends[i].Count, err))
		},
	}
}

// newPage is newFinalPage with a More for the rest of the scan.
func (s scanner) newPage(b batch, limit int) agentstorage.Page {
	page := s.newFinalPage(b)
	if s.isDone() {
		return page
	}
	page.More = func(ctx context.Context) (agentstorage.Page, error) {
		return s.log.runRead(ctx, func() (agentstorage.Page, error) {
			next := s
			b, err := next.readBatch(ctx, limit)
			if err != nil {
				return agentstorage.Page{}, err
			}
			return next.newPage(b, limit), nil
		})
	}
	return page
}
