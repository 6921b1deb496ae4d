package kv

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// An atomicEngine commits each write as one compare-and-swap. Readers take no
// lock, and the process lock only spares writers conflicts with each other.
type atomicEngine struct {
	*log
	backend Atomic
	server  layout.Server // nil unless the backend has one
	// address has an Index and a Name if the log is in a catalog.
	address layout.Log
	lockID  lockID
	// pessimisticWriteCount is how many more conditional writes take the turn
	// before they read. The process lock guards it.
	pessimisticWriteCount int
}

const pessimisticWritesAfterContention = 8

func newAtomicEngine(backend Atomic, c config) *atomicEngine {
	e := &atomicEngine{backend: backend, address: layout.Log{Prefix: c.prefix, LockTimeout: c.lockTimeout}, lockID: lockID{prefix: c.prefix}}
	e.log = newLogWithEngine(c, e)
	if reflect.ValueOf(backend).Comparable() {
		e.lockID.backend = backend
	}
	if serverBackend, ok := backend.(layout.ServerBackend); ok {
		e.server = serverBackend.Server()
	}
	return e
}

func (e *atomicEngine) getCapabilities() agentstorage.Capabilities {
	capabilities := getBackendCapabilities(e.backend)
	if e.server != nil {
		capabilities.Now = func(ctx context.Context) (time.Time, error) { return e.server.Now(ctx, e.address) }
	}
	return capabilities
}

func (e *atomicEngine) lockReader(context.Context) (func(), error) { return func() {}, nil }

func (e *atomicEngine) lockWriter(ctx context.Context) (func(), error) {
	return e.acquireProcessLock(ctx, e.lockID)
}

func (e *atomicEngine) get(ctx context.Context, spans []Span, limit int) ([]Part, error) {
	return e.backend.Get(ctx, spans, limit)
}

func (e *atomicEngine) readEnd(ctx context.Context, segment, offset int) (layout.End, error) {
	if e.server != nil {
		return e.server.ReadEnd(ctx, e.address, segment, offset)
	}
	return e.getEnd(ctx, segment, offset)
}

func (e *atomicEngine) findTail(ctx context.Context, mayBeStale bool) (t tail, err error) {
	v := e.lastView.Load()
	if !mayBeStale || v == nil || v.corruptionErr != nil {
		v, err = e.readValidView(ctx, anySegment, SizeOnly)
		if err != nil {
			return tail{}, err
		}
	}
	if v.isStateRecordCurrent() {
		return tail{view: v, end: v.End}, nil
	}
	t, _, err = e.readLastSegment(ctx)
	return t, err
}

// newWrite starts a Write that commits only while the log is as v saw it.
func (e *atomicEngine) newWrite(v *view) Write {
	w := Write{Index: e.address.Index, Name: e.address.Name}
	w.requireUnchanged(e.stateKey, v.statePart)
	w.requireUnchanged(e.headKey, v.headPart)
	w.requireUnchanged(e.segmentKey(v.lastSegmentNumber()), Part{Found: v.lastSegment.Found, Size: v.lastSegment.Size})
	return w
}

func (e *atomicEngine) write(ctx context.Context, w Write) (bool, error) {
	w.Log = e.prefix
	w.LockTimeout = e.lockTimeout
	return e.backend.Write(ctx, w)
}

// maxConflictsWithoutTurn is how often a writer retries before it asks for a
// turn, unless it is a conditional writer on a server. Those ask at once, since
// among n of them all but one conflict in each round.
const maxConflictsWithoutTurn = 2

// commit applies w, and reports whether its checks held.
func (e *atomicEngine) commit(ctx context.Context, s *writeSession, w Write) (bool, error) {
	if s.turn == "" && (s.conflictCount >= maxConflictsWithoutTurn || e.server != nil && !s.isUnconditional) {
		s.turn = rand.Text()
	}
	w.Turn = s.turn
	isCommitted, err := e.write(ctx, w)
	s.releaseTurn = nil
	if !isCommitted && err == nil && s.turn != "" {
		e.pessimisticWriteCount = pessimisticWritesAfterContention
		e.markTurnHeld(ctx, s)
	}
	return isCommitted, err
}

func (e *atomicEngine) markTurnHeld(ctx context.Context, s *writeSession) {
	s.releaseTurn = func() {
		ctx, cancel := withGracePeriod(ctx)
		defer cancel()
		_, _ = e.write(ctx, Write{Turn: s.turn}) // on failure the turn expires
	}
}

func (e *atomicEngine) commitAppend(ctx context.Context, s *writeSession, t tail, entries []json.RawMessage) (agentstorage.Cursor, error) {
	// Only a bracket that is the segment's last byte can be patched over.
	canPatch := t.end.Offset+1 == t.lastSegment.Size
	builder := segmentBuilder{maxCount: e.segmentSize, end: t.end, isSealed: !canPatch && t.text == nil}
	builder.addEntries(entries...)
	record := layout.Record{Generation: t.Generation, End: builder.end, Modified: time.Now().UnixMicro()}

	fitsLastSegment := builder.end.Segment == t.head && t.end == t.End && t.isStateRecordCurrent()
	if e.server != nil && s.isUnconditional && s.conflictCount < maxConflictsWithoutTurn && fitsLastSegment {
		return e.extendLastSegment(ctx, t, record, builder.chunks[0], entries)
	}

	if t.head == 0 {
		record.Generation = t.WithNewNonce()
	}
	state := record.Bytes()
	w := e.newWrite(t.view)
	w.addSet(e.stateKey, state)
	for _, c := range builder.chunks {
		key := e.segmentKey(c.segment)
		switch {
		case c.offset == 0:
			w.addSet(key, c.withClosingBracket())
		case canPatch:
			w.Ops = append(w.Ops, Op{Kind: Patch, Key: key, Offset: c.offset, Value: c.withClosingBracket()})
		default:
			w.addSet(key, append(t.text, c.withClosingBracket()...))
		}
	}
	if builder.end.Segment != t.head {
		w.addSet(e.headKey, formatHead(builder.end.Segment))
	}
	isCommitted, err := e.commit(ctx, s, w)
	if !isCommitted {
		return "", err
	}
	return e.storeCommittedView(record, state, t.incarnation), nil
}

// extendLastSegment appends c even if other hosts have appended since t.
func (e *atomicEngine) extendLastSegment(ctx context.Context, t tail, record layout.Record, c chunk, entries []json.RawMessage) (agentstorage.Cursor, error) {
	record.Modified = max(record.Modified, t.Modified)
	extension := layout.Extension{
		From: t.statePart.Data, To: record.Bytes(), Incarnation: t.incarnation,
		Text: c.withClosingBracket(), Segment: c.segment, Offset: c.offset,
		MaxCount: e.segmentSize, MaxSize: maxSegmentBytes,
	}
	for _, entry := range entries {
		extension.SumShift = (extension.SumShift + uint64(driver.UpdateChecksum(0, entry))) % layout.Modulus
	}
	isCommitted, state, err := e.server.Extend(ctx, e.address, extension)
	if !isCommitted {
		return "", err
	}
	if len(state) == 0 {
		return e.storeCommittedView(record, extension.To, t.incarnation), nil
	}
	return e.storeCommittedView(e.parseView(Part{}, newPart(state)).Record, state, t.incarnation), nil
}

func (e *atomicEngine) commitStaging(ctx context.Context, w Write) (bool, error) {
	w.Staged = true
	return e.write(ctx, w)
}

// prepareConditionalWrite takes the turn in advance if a conflict is costly or
// likely, so that the write is sent only once.
func (e *atomicEngine) prepareConditionalWrite(ctx context.Context, s *writeSession, isLarge bool) error {
	if e.server == nil || s.turn != "" || !isLarge && e.pessimisticWriteCount == 0 {
		return nil
	}
	s.turn = rand.Text()
	hasWaited, err := e.server.AcquireTurn(ctx, e.address, s.turn)
	if err != nil {
		return err
	}
	e.pessimisticWriteCount = max(e.pessimisticWriteCount-1, 0)
	if hasWaited {
		e.pessimisticWriteCount = pessimisticWritesAfterContention
	}
	e.markTurnHeld(ctx, s)
	return nil
}

func (e *atomicEngine) commitReplacement(ctx context.Context, s *writeSession, v *view, r *replacement, obsolete obsoleteKeys) (bool, error) {
	record := layout.Record{Generation: driver.NewGeneration(), End: r.end, Modified: time.Now().UnixMicro()}
	state := record.Bytes()
	w := e.newWrite(v)
	w.addSet(e.stateKey, state)
	r.addSegmentOps(&w)
	obsolete.addRemovals(&w, e.log, len(r.stagedSizes))
	if r.end.Segment > 0 {
		w.addSet(e.headKey, formatHead(r.end.Segment))
	} else {
		w.addRemove(e.headKey)
	}
	isCommitted, err := e.commit(ctx, s, w)
	if isCommitted {
		e.storeCommittedView(record, state, v.incarnation)
	}
	return isCommitted, err
}
