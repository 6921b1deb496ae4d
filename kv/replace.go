package kv

import (
	"context"
	"encoding/json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A replacement is the segments that are to replace a log's. They follow the
// keptSegmentCount that stay: first the staged ones, then the builder's chunks.
type replacement struct {
	segmentBuilder
	staging
	log  *log
	edit agentstorage.Edit

	keptSegmentCount int
	// copiedUpTo is the end of the entries after edit.At that have been added.
	copiedUpTo agentstorage.Cursor
}

func (l *log) Replace(ctx context.Context, edit agentstorage.Edit) error {
	r := &replacement{log: l, edit: edit, segmentBuilder: segmentBuilder{maxCount: l.segmentSize}, copiedUpTo: edit.At}
	err := r.build(ctx)
	if err == nil {
		err = l.runWrite(ctx, func(session *writeSession) (bool, error) { return r.tryCommit(ctx, session) })
	}
	if err != nil {
		r.discardStagedSegments(ctx)
	}
	if edit.Clear {
		return l.wrapError("clear", err)
	}
	return l.wrapError("rewrite", err)
}

// build adds the new log's entries, and holds no lock between its steps.
func (r *replacement) build(ctx context.Context) error {
	if !r.edit.Clear {
		if err := r.addKeptEntries(ctx); err != nil {
			return err
		}
	}
	if r.edit.With != nil {
		for entry, err := range r.edit.With {
			if err != nil {
				return err
			}
			r.addEntries(entry)
			if err := r.stageIfFull(ctx); err != nil {
				return err
			}
		}
	}
	if r.edit.Clear || r.edit.Exact {
		return nil
	}
	return r.addLaterEntries(ctx)
}

// verifyCursor returns a scanner at edit.At, or ErrConflict if the edit can no
// longer commit.
func (r *replacement) verifyCursor(ctx context.Context) (scanner, error) {
	return r.log.runRead(ctx, func() (scanner, error) {
		s, b, err := r.log.startScan(ctx, r.edit.At, 1)
		if err != nil {
			return scanner{}, err
		}
		if r.edit.Exact && len(b.entries) > 0 {
			return scanner{}, driver.ErrNotAtEnd
		}
		cursor, err := decodeCursor(r.edit.At)
		return scanner{log: r.log, view: s.view, position: cursor.position}, err
	})
}

// addKeptEntries starts r with the entries that the edit keeps. It also reads
// those that the edit drops, since only Clear may overwrite corrupt data.
func (r *replacement) addKeptEntries(ctx context.Context) error {
	s, err := r.verifyCursor(ctx)
	if err != nil {
		return err
	}
	at := s.position
	s.position = position{}
	var (
		keptCount      int
		keptEnd        position
		partialSegment []json.RawMessage // the kept entries of keptEnd's segment
	)
	for s.position.Segment < at.Segment {
		b, err := r.log.runRead(ctx, func() (batch, error) { return s.readBatch(ctx, maxBufferedBytes) })
		if err != nil {
			return err
		}
		for i, end := range b.ends {
			if keptCount == r.edit.Keep || at.IsBefore(end) {
				break
			}
			if end.Count == 1 {
				partialSegment = nil
			}
			partialSegment = append(partialSegment, b.entries[i])
			keptCount++
			keptEnd = end
		}
	}
	if keptCount < r.edit.Keep {
		return base.Invalidf("cannot keep %d entries of %d", r.edit.Keep, keptCount)
	}
	r.keptSegmentCount = max(keptEnd.Segment-1, 0)
	r.end = position{Segment: r.keptSegmentCount}
	r.isSealed = true
	r.addEntries(partialSegment...)
	return nil
}

// addLaterEntries streams the entries after edit.At, which leaves for tryCommit
// only those that are appended meanwhile.
func (r *replacement) addLaterEntries(ctx context.Context) error {
	page, err := r.log.Next(ctx, r.copiedUpTo, maxBufferedBytes)
	for err == nil {
		r.addEntries(page.Entries...)
		r.copiedUpTo = page.End
		err = r.stageIfFull(ctx)
		if err != nil || page.More == nil {
			break
		}
		page, err = page.More(ctx)
	}
	return err
}

// readFinalView returns the view to commit against, and adds its new entries.
func (r *replacement) readFinalView(ctx context.Context) (*view, error) {
	if r.edit.Clear {
		v, err := r.log.readView(ctx, anySegment, SizeOnly)
		if isRollback(err) {
			return v, nil // the lost entries were to be removed
		}
		return v, err
	}
	s, b, err := r.log.startScan(ctx, r.copiedUpTo, 0)
	if err != nil {
		return nil, err
	}
	if r.edit.Exact && len(b.entries) > 0 {
		return nil, driver.ErrNotAtEnd
	}
	r.addEntries(b.entries...)
	r.copiedUpTo = s.getCursor()
	return s.view, nil
}

func (r *replacement) tryCommit(ctx context.Context, session *writeSession) (bool, error) {
	l := r.log
	const maxSmallBytes = 16 << 10
	isLarge := r.hasStaged() || r.closedBytes+r.end.Offset > maxSmallBytes
	if err := l.engine.prepareConditionalWrite(ctx, session, isLarge); err != nil {
		return false, err
	}
	v, err := r.readFinalView(ctx)
	if err != nil {
		return false, err
	}
	obsolete, err := l.findObsoleteKeys(ctx, v, r.end.Segment)
	if err != nil {
		return false, err
	}
	if r.edit.Clear && r.end.Segment == 0 && !v.exists() && len(obsolete.segmentKeys) == 0 && !obsolete.stagingMarker.Found {
		return true, nil
	}
	if r.hasStaged() && !r.isOwnerOf(obsolete.stagingMarker) {
		return false, errStagingLost
	}
	isCommitted, err := l.engine.commitReplacement(ctx, session, v, r, obsolete)
	if isCommitted || err != nil {
		return isCommitted, err
	}
	return false, r.verifyStagedSegments(ctx)
}

// addSegmentOps adds the checks and ops that give the new segments their keys.
func (r *replacement) addSegmentOps(w *Write) {
	l := r.log
	for i, size := range r.stagedSizes {
		source := layout.StagedSegment(l.prefix, i+1)
		w.requireUnchanged(source, Part{Found: true, Size: size})
		w.Ops = append(w.Ops, Op{Kind: Move, Key: l.segmentKey(r.keptSegmentCount + i + 1), Source: source})
	}
	for _, c := range r.chunks {
		w.addSet(l.segmentKey(c.segment), c.withClosingBracket())
	}
}
