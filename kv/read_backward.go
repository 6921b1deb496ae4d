package kv

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

func (l *log) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	return l.runRead(ctx, func() (agentstorage.Page, error) {
		s, b, err := l.readBackward(ctx, agentstorage.End, n)
		if err != nil {
			return agentstorage.Page{}, err
		}
		return s.newFinalPage(b), nil
	})
}

func (l *log) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	start := agentstorage.Start
	page, err := l.runRead(ctx, func() (agentstorage.Page, error) {
		// The position before the page is the end of one more entry.
		s, b, err := l.readBackward(ctx, at, min(n, math.MaxInt-1)+1)
		if err != nil {
			return agentstorage.Page{}, err
		}
		if len(b.entries) > n {
			start = encodeCursor(s.view.Generation, b.ends[0])
			b = b.slice(1, len(b.entries))
		}
		return s.newFinalPage(b), nil
	})
	return page, start, err
}

// readBackward returns up to count entries that precede at, and a scanner at at.
func (l *log) readBackward(ctx context.Context, at agentstorage.Cursor, count int) (scanner, batch, error) {
	for {
		s, b, err := l.readSegmentUpTo(ctx, at)
		if err == nil {
			b, err = s.prependSegments(ctx, b, count)
		}
		if at != agentstorage.End || !errors.Is(err, driver.ErrStaleCursor) {
			return s, b, err
		}
	}
}

// readSegmentUpTo returns the entries that precede at in its segment.
func (l *log) readSegmentUpTo(ctx context.Context, at agentstorage.Cursor) (scanner, batch, error) {
	if at == agentstorage.End {
		t, b, err := l.readLastSegment(ctx)
		return scanner{log: l, view: t.view, position: t.end}, b, err
	}
	cursor, err := decodeCursor(at)
	if err != nil {
		return scanner{}, batch{}, err
	}
	v, err := l.readValidView(ctx, max(cursor.Segment, 1), SizeOnly)
	if err != nil {
		return scanner{}, batch{}, err
	}
	if !v.mayContain(cursor) {
		return scanner{}, batch{}, driver.ErrStaleCursor
	}
	s := scanner{log: l, view: v, position: cursor.position}
	b, err := s.readSegmentPrefix(ctx)
	return s, b, err
}

// readSegmentPrefix returns the entries that precede s.position in its segment,
// or ErrStaleCursor if the segment does not contain that position.
func (s *scanner) readSegmentPrefix(ctx context.Context) (batch, error) {
	if s.position.Segment == 0 {
		return batch{}, nil
	}
	b, err := s.readSegmentRange(ctx, s.position.Segment, s.position.Segment)
	if err != nil {
		return batch{}, err
	}
	if !b.contains(s.position) {
		return batch{}, driver.ErrStaleCursor
	}
	return b.slice(0, s.position.Count), nil
}

func (s *scanner) readSegmentRange(ctx context.Context, first, last int) (batch, error) {
	parts, err := s.fetchSegments(ctx, first, last, 0, 0)
	if err != nil {
		return batch{}, err
	}
	return s.parseSegments(first, parts)
}

// prependSegments reads the segments before newest, which begins the segment of
// s.position, and returns the last count entries of them all.
func (s *scanner) prependSegments(ctx context.Context, newest batch, count int) (batch, error) {
	const maxSegmentsPerFetch = 16
	batches := []batch{newest}
	entryCount := len(newest.entries)
	for last := s.position.Segment - 1; last > 0 && entryCount < count; {
		// The segments read so far predict how many more are needed.
		readCount := s.position.Segment - last
		entriesPerSegment := max(entryCount/readCount, 1)
		first := max(1, last-min((count-entryCount-1)/entriesPerSegment, 4*(readCount-1), maxSegmentsPerFetch-1))
		b, err := s.readSegmentRange(ctx, first, last)
		if err != nil {
			return batch{}, err
		}
		batches = append(batches, b)
		entryCount += len(b.entries)
		last = first - 1
	}
	slices.Reverse(batches)
	return concatBatches(batches).slice(max(0, entryCount-count), entryCount), nil
}
