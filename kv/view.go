package kv

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"strconv"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

type position = layout.Position

// A view is the end of the log at one moment.
type view struct {
	layout.Record
	headPart, statePart Part
	head                int
	lastSegment         Part // the head's segment, or segment 1 if the head is 0
	isOnlyIndexed       bool
	incarnation         string
	corruptionErr       error
}

// isStateRecordCurrent reports whether Record.End is where the log ends.
func (v *view) isStateRecordCurrent() bool {
	return v.End.Segment == v.head && (v.head == 0 || v.End.Offset+1 == v.lastSegment.Size)
}

func (v *view) exists() bool {
	return v.headPart.Found || v.statePart.Found || v.lastSegment.Found || v.isOnlyIndexed
}

func (v *view) lastSegmentNumber() int { return max(v.head, 1) }

func (l *log) exists(ctx context.Context) (bool, error) {
	return l.runRead(ctx, func() (bool, error) {
		v, err := l.readView(ctx, anySegment, SizeOnly)
		return err == nil && v.exists(), err
	})
}

// anySegment makes readView fetch bytes of whichever segment is the last.
const anySegment = 0

// readView reads the end of the log, which may be corrupt. If the last segment
// has the given number, the view includes its bytes from offset.
func (l *log) readView(ctx context.Context, segment, offset int) (*view, error) {
	previous := l.lastView.Load()
	// The last segment's number is not known until the head is read, so the first
	// request predicts it.
	predicted, predictedOffset := segment, offset
	if segment == anySegment && previous != nil {
		predicted = previous.lastSegmentNumber()
	} else if segment == anySegment {
		predicted, predictedOffset = 1, SizeOnly
	}
	for {
		end, err := l.engine.readEnd(ctx, predicted, predictedOffset)
		if err != nil {
			return nil, err
		}
		v := l.parseView(Part(end.Head), Part(end.State))
		neededOffset := SizeOnly
		if segment == anySegment || segment == v.lastSegmentNumber() {
			neededOffset = offset
		}
		if predicted == v.lastSegmentNumber() && (predictedOffset == neededOffset || v.head == 0) {
			v.lastSegment, v.isOnlyIndexed, v.incarnation = Part(end.Segment), end.IsOnlyIndexed, end.Incarnation
			return v, l.verifyView(ctx, previous, v)
		}
		predicted, predictedOffset = v.lastSegmentNumber(), neededOffset
	}
}

// readValidView is readView, but fails if the log's end is corrupt.
func (l *log) readValidView(ctx context.Context, segment, offset int) (*view, error) {
	v, err := l.readView(ctx, segment, offset)
	if err != nil {
		return nil, err
	}
	return v, v.corruptionErr
}

// verifyView looks for missing keys and for a rollback since previous, which
// was loaded before v was read and so cannot be newer.
func (l *log) verifyView(ctx context.Context, previous, v *view) error {
	if v.corruptionErr == nil {
		if err := l.detectMissingKey(ctx, v); err != nil {
			return err
		}
	}
	var err error
	if previous != nil && v.corruptionErr == nil {
		err = l.engine.detectRollback(ctx, previous, v)
	}
	if err == nil || isRollback(err) {
		withoutData := *v
		withoutData.lastSegment.Data = nil
		l.lastView.CompareAndSwap(previous, &withoutData)
	}
	return err
}

// storeCommittedView records the view that a commit has left, and returns its end.
func (l *log) storeCommittedView(record layout.Record, state []byte, incarnation string) agentstorage.Cursor {
	v := &view{Record: record, statePart: newPart(state), head: record.End.Segment, incarnation: incarnation}
	if v.head > 0 {
		v.headPart = newPart(formatHead(v.head))
		v.lastSegment = Part{Found: true, Size: record.End.Offset + 1}
	}
	l.lastView.Store(v)
	return encodeCursor(record.Generation, record.End)
}

func formatHead(number int) []byte { return strconv.AppendInt(nil, int64(number), 10) }

func (l *log) parseView(head, state Part) *view {
	record, isValid := layout.ParseRecord(state.Data)
	if !isValid {
		// Every handle must agree on the generation of a log that has no record.
		hash := fnv.New64a()
		hash.Write([]byte(l.prefix))
		hash.Write(state.Data)
		record.Epoch = hash.Sum64()
	}
	v := &view{Record: record, headPart: head, statePart: state}
	if !head.Found {
		return v
	}
	number, err := strconv.ParseUint(string(bytes.Trim(head.Data, rawjson.Space)), 10, 30)
	if err != nil {
		v.corruptionErr = newKeyError(l.headKey, fmt.Errorf("%w: not a segment number", agentstorage.ErrCorrupt))
		return v
	}
	v.head = int(number)
	return v
}

// detectMissingKey sets v.corruptionErr if the head or its segment is gone.
func (l *log) detectMissingKey(ctx context.Context, v *view) error {
	switch {
	case v.head > 0 && !v.lastSegment.Found:
		v.corruptionErr = newMissingKeyError(l.segmentKey(v.head))
	case v.headPart.Found:
	case v.lastSegment.Found:
		v.corruptionErr = newMissingKeyError(l.headKey)
	case v.isOnlyIndexed:
		v.corruptionErr = newMissingKeyError(l.stateKey)
	case v.End.Segment > 1:
		// Either Apeira has cleared the log, or its first segment is lost too.
		parts, err := l.engine.get(ctx, []Span{{l.headKey, SizeOnly}, {l.segmentKey(v.End.Segment), SizeOnly}}, 0)
		if err != nil {
			return err
		}
		if !parts[0].Found && parts[1].Found {
			v.corruptionErr = newMissingKeyError(l.headKey)
		}
	}
	return nil
}

func encodeCursor(generation driver.Generation, p position) agentstorage.Cursor {
	fields := p.Fields()
	return driver.EncodeCursor(generation.TagAt(int64(p.Segment)), fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])
}

type decodedCursor struct {
	position
	generationTag uint64
	isStart       bool
}

func decodeCursor(cursor agentstorage.Cursor) (decodedCursor, error) {
	if cursor == agentstorage.Start {
		return decodedCursor{isStart: true}, nil
	}
	var fields [7]uint64
	if err := driver.DecodeCursor(cursor, fields[:]); err != nil {
		return decodedCursor{}, err
	}
	p, isValid := layout.ParsePosition([6]uint64(fields[1:]))
	if !isValid {
		return decodedCursor{}, driver.ErrStaleCursor
	}
	return decodedCursor{position: p, generationTag: fields[0]}, nil
}

// mayContain reports whether c may be a position in the log that v saw.
func (v *view) mayContain(c decodedCursor) bool {
	return c.isStart || c.Segment <= v.head && c.generationTag == v.TagAt(int64(c.Segment))
}

// getEnd implements engine.readEnd with engine.get.
func (l *log) getEnd(ctx context.Context, segment, offset int) (layout.End, error) {
	parts, err := l.engine.get(ctx, []Span{{Key: l.headKey}, {Key: l.stateKey}, {l.segmentKey(segment), offset}}, 0)
	if err != nil {
		return layout.End{}, err
	}
	return layout.End{Head: layout.Value(parts[0]), State: layout.Value(parts[1]), Segment: layout.Value(parts[2])}, nil
}
