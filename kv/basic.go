package kv

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A basicEngine keeps a log in a Backend that has only three methods.
//
// Readers and writers hold the process lock, and writers also a lease in the
// store. A write is a sequence of ops, each of which leaves a valid log, and
// exactly one of which commits. The state record could not be updated together
// with the entries, so it holds only the generation.
type basicEngine struct {
	*log
	backend Backend
	lease   leaseLock // guarded by the process lock
}

func newBasicEngine(backend Backend, c config) *basicEngine {
	e := &basicEngine{backend: backend}
	e.log = newLogWithEngine(c, e)
	e.lease = leaseLock{log: e.log, backend: backend}
	return e
}

func (e *basicEngine) getCapabilities() agentstorage.Capabilities {
	return getBackendCapabilities(e.backend)
}

func (e *basicEngine) wait(ctx context.Context, _ agentstorage.Cursor) error {
	return syncutil.Sleep(ctx, pollInterval)
}

// lockReader ignores the backend's identity, since two values may be one store.
func (e *basicEngine) lockReader(ctx context.Context) (func(), error) {
	return e.acquireProcessLock(ctx, lockID{prefix: e.prefix})
}

func (e *basicEngine) lockWriter(ctx context.Context) (func(), error) {
	unlock, err := e.lockReader(ctx)
	if err != nil || e.isSingleProcess {
		return unlock, err
	}
	if err := e.lease.acquire(ctx); err != nil {
		unlock()
		return nil, markNotCommitted(err)
	}
	return func() {
		e.lease.release(ctx)
		unlock()
	}, nil
}

// get reads again if another process began or replaced the log meanwhile, which
// would otherwise look like missing keys.
func (e *basicEngine) get(ctx context.Context, spans []Span, limit int) ([]Part, error) {
	isExclusive := e.isSingleProcess || e.lease.isHeld()
	for {
		parts, err := e.getEach(ctx, spans, limit)
		if err != nil || isExclusive || len(parts) < 2 || spans[0].Key != e.headKey || spans[1].Key != e.stateKey {
			return parts, err
		}
		laterParts, err := e.getEach(ctx, spans[:2], 0)
		if err != nil {
			return nil, err
		}
		before, after := e.parseView(parts[0], parts[1]), e.parseView(laterParts[0], laterParts[1])
		if after.Generation == before.Generation && after.headPart.Found == before.headPart.Found && after.head >= before.head {
			return parts, nil
		}
	}
}

func (e *basicEngine) getEach(ctx context.Context, spans []Span, limit int) ([]Part, error) {
	parts := make([]Part, 0, len(spans))
	byteCount := 0
	for _, span := range spans {
		value, found, err := e.backend.GetItem(ctx, span.Key)
		if err != nil {
			return nil, err
		}
		var part Part
		if found {
			part = Part{Found: true, Size: len(value)}
		}
		if found && span.From != SizeOnly {
			part.Data = bytes.Clone(value[min(span.From, len(value)):])
		}
		parts = append(parts, part)
		byteCount += len(part.Data)
		if limit > 0 && byteCount >= limit {
			break
		}
	}
	return parts, nil
}

func (e *basicEngine) readEnd(ctx context.Context, segment, offset int) (layout.End, error) {
	return e.getEnd(ctx, segment, offset)
}

// detectRollback finds none, since the record does not say where the log ended.
func (e *basicEngine) detectRollback(context.Context, *view, *view) error { return nil }

func (e *basicEngine) findTail(ctx context.Context, _ bool) (tail, error) {
	t, _, err := e.readLastSegment(ctx)
	return t, err
}

func (e *basicEngine) commitAppend(ctx context.Context, _ *writeSession, t tail, entries []json.RawMessage) (agentstorage.Cursor, error) {
	builder := segmentBuilder{maxCount: e.segmentSize, end: t.end, isSealed: t.text == nil}
	builder.addEntries(entries...)
	if len(builder.chunks) > 1 && builder.chunks[0].segment == t.head {
		// One op must commit. With new segments that is the head's, so the old
		// last segment cannot change too.
		builder = segmentBuilder{maxCount: e.segmentSize, end: t.end, isSealed: true}
		builder.addEntries(entries...)
	}
	var w orderedWrite
	generation := t.Generation
	if t.head == 0 {
		generation = t.WithNewNonce()
		w.addSet(e.stateKey, layout.Record{Generation: generation}.Bytes())
	}
	if !t.headPart.Found {
		w.addSet(e.headKey, formatHead(0)) // a first segment without a head is corruption
	}
	for _, c := range builder.chunks {
		key := e.segmentKey(c.segment)
		if c.offset > 0 {
			w.addSet(key, append(t.text, c.withClosingBracket()...))
			continue
		}
		w.addSet(key, c.withClosingBracket())
		w.uncommittedSegmentKeys = append(w.uncommittedSegmentKeys, key)
	}
	if builder.end.Segment != t.head {
		w.addSet(e.headKey, formatHead(builder.end.Segment))
	}
	w.commitIndex = len(w.Ops) - 1
	isCommitted, err := e.applyInOrder(ctx, w)
	if !isCommitted {
		return "", err
	}
	return encodeCursor(generation, builder.end), nil
}

func (e *basicEngine) commitStaging(ctx context.Context, w Write) (bool, error) {
	return e.applyInOrder(ctx, orderedWrite{Write: w, commitIndex: len(w.Ops)})
}

func (e *basicEngine) prepareConditionalWrite(context.Context, *writeSession, bool) error {
	return nil
}

// commitReplacement empties the log by setting its head to 0, writes the new
// segments, and then raises the head. Only Clear and Copy into an empty log
// reach it, so one of those two ops is the only one that readers notice.
func (e *basicEngine) commitReplacement(ctx context.Context, _ *writeSession, v *view, r *replacement, obsolete obsoleteKeys) (bool, error) {
	var w orderedWrite
	w.addSet(e.stateKey, layout.Record{Generation: driver.NewGeneration()}.Bytes())
	w.commitIndex = len(w.Ops)
	w.addSet(e.headKey, formatHead(0))
	r.addSegmentOps(&w.Write)
	if r.end.Segment > 0 && v.head == 0 && v.corruptionErr == nil {
		for _, op := range w.Ops[w.commitIndex+1:] {
			w.uncommittedSegmentKeys = append(w.uncommittedSegmentKeys, op.Key)
		}
		w.commitIndex = len(w.Ops)
	}
	if r.end.Segment > 0 {
		w.addSet(e.headKey, formatHead(r.end.Segment))
	}
	obsolete.addRemovals(&w.Write, e.log, len(r.stagedSizes))
	if r.end.Segment == 0 {
		// There are no cursors to keep stale, so no key need remain.
		w.addRemove(e.headKey)
		w.addRemove(e.stateKey)
		e.lease.removesCandidate = true
	}
	return e.applyInOrder(ctx, w)
}
