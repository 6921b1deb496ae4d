package kv

import (
	"context"
	"encoding/json"

	"github.com/agentstorage/agentstorage"
)

type decideFunc = func(agentstorage.Page) ([]json.RawMessage, error)

// A tail is a view together with the position at which its log ends.
type tail struct {
	*view
	end  position
	text []byte // the last segment up to end, if it was fetched
}

func (l *log) Append(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
	// The caller's own error is returned as it is.
	var decideErr error
	recordingDecide := func(page agentstorage.Page) (entries []json.RawMessage, _ error) {
		entries, decideErr = decide(page)
		return entries, decideErr
	}
	var end agentstorage.Cursor
	var err error
	if from == agentstorage.End {
		end, err = l.appendUnconditionally(ctx, recordingDecide)
	} else {
		end, err = l.appendAfter(ctx, from, recordingDecide)
	}
	if decideErr != nil {
		return agentstorage.Start, decideErr
	}
	if err != nil {
		return agentstorage.Start, l.wrapError("append", err)
	}
	return end, nil
}

func (l *log) appendAfter(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (end agentstorage.Cursor, err error) {
	err = l.runWrite(ctx, func(session *writeSession) (bool, error) {
		if err := l.engine.prepareConditionalWrite(ctx, session, false); err != nil {
			return false, err
		}
		s, b, err := l.startScan(ctx, from, 0)
		if err != nil {
			return false, err
		}
		page := s.newFinalPage(b)
		from, end = page.End, page.End
		entries, err := decide(page)
		if err != nil || len(entries) == 0 {
			return true, err
		}
		end, err = l.engine.commitAppend(ctx, session, tail{view: s.view, end: s.position}, entries)
		return end != "", err
	})
	return end, err
}

func (l *log) appendUnconditionally(ctx context.Context, decide decideFunc) (end agentstorage.Cursor, err error) {
	var entries []json.RawMessage
	err = l.runWrite(ctx, func(session *writeSession) (bool, error) {
		session.isUnconditional = true
		isFirstAttempt := session.conflictCount == 0
		t, err := l.engine.findTail(ctx, isFirstAttempt)
		if err == nil && isFirstAttempt {
			entries, err = decide(agentstorage.Page{})
		}
		if err != nil {
			return false, err
		}
		if len(entries) > 0 {
			end, err = l.engine.commitAppend(ctx, session, t, entries)
			return end != "", err
		}
		// No commit will detect that t is stale.
		t, err = l.engine.findTail(ctx, false)
		if err != nil {
			return false, err
		}
		end = encodeCursor(t.Generation, t.end)
		return true, nil
	})
	return end, err
}

// readLastSegment finds the log's end without relying on the state record.
func (l *log) readLastSegment(ctx context.Context) (tail, batch, error) {
	v, err := l.readValidView(ctx, anySegment, 0)
	if err != nil || v.head == 0 {
		return tail{view: v}, batch{}, err
	}
	b, err := l.parseSegment(v.head, v.lastSegment)
	end := b.getEnd(position{})
	return tail{view: v, end: end, text: v.lastSegment.Data[:end.Offset]}, b, err
}
