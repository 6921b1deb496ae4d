package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentstorage/agentstorage"
)

const (
	// optimisticLockTimeout bounds the lock wait of a request that commits by
	// itself, and so cannot be canceled with a known outcome.
	optimisticLockTimeout = 50 * time.Millisecond
	// maxOptimisticGap is how many entries of other writers an unconditional
	// optimistic append may search for its own tag.
	maxOptimisticGap = 1024
	// maxLostCommits is how often one call sends a COMMIT that gets no reply.
	maxLostCommits = 4
	// maxWriteSize keeps one statement under PostgreSQL's limit of 1 GiB for a
	// message or an array, even in text format, where escapes can double it.
	maxWriteSize = 500 << 20
)

// An appendCall is one call to Append. It has up to two stages:
//
//  1. Optimistic, in one round trip: assume that the log ends at the caller's
//     cursor, or near knownEnd, and call agentstorage_append in autocommit mode.
//     The function writes nothing if the assumption is wrong.
//  2. Locked, in two: acquire the lock and read what is new, then write and
//     commit. The server grants the lock in order of arrival, so this is fair.
//
// Every attempt writes the same random tag, and names a base position. After a
// lost reply the locked stage first searches for the tag beyond that base, and
// writes only if it is absent. Should the lost request arrive later still,
// agentstorage_append refuses it, having found the tag or a different end. If
// the generation has changed the search proves nothing, and the outcome is unknown.
//
// A call holds one connection and one lock at most.
type appendCall struct {
	log           *log
	decide        func(agentstorage.Page) ([]json.RawMessage, error)
	isConditional bool
	tag           int64
	// unseen is the range that decide has yet to see.
	unseen readRange

	hasDecided bool
	entries    []string
	decideErr  error

	// unresolvedBase is the base of an attempt that may have committed, or nil.
	unresolvedBase *position
}

// Append implements [agentstorage.RawLog].
func (l *log) Append(ctx context.Context, from agentstorage.Cursor, decide func(agentstorage.Page) ([]json.RawMessage, error)) (agentstorage.Cursor, error) {
	err := l.catalog.acquireForWrite(ctx)
	if err != nil {
		return agentstorage.Start, l.wrapError("append", err)
	}
	defer l.catalog.guard.Release()
	call := appendCall{log: l, decide: decide, isConditional: from != agentstorage.End, tag: newRandomID()}
	if call.isConditional {
		call.unseen, err = newRangeAfter(from)
	} else {
		call.unseen, err = newRangeBefore(agentstorage.End, 0)
	}
	if err != nil {
		return agentstorage.Start, l.wrapError("append", err)
	}
	end, err := call.run(ctx)
	if err != nil {
		return agentstorage.Start, l.wrapError("append", err)
	}
	if call.decideErr != nil {
		return agentstorage.Start, call.decideErr
	}
	l.knownEnd.Store(&end)
	if call.hasEntries() {
		l.publishChange()
	}
	return end.encode(), nil
}

func (c *appendCall) hasEntries() bool { return c.decideErr == nil && len(c.entries) > 0 }

func (c *appendCall) run(ctx context.Context) (position, error) {
	if base := c.getOptimisticBase(); base != nil {
		end, isCommitted, err := c.tryOptimisticAppend(ctx, *base)
		if isCommitted || err != nil {
			return end, err
		}
	}
	for attempt := 1; ; attempt++ {
		end, err := c.appendUnderLock(ctx)
		if err == nil {
			return end, nil
		}
		cause, isUnknown := cutUnknownOutcome(err)
		if isUnknown && attempt < maxLostCommits && ctx.Err() == nil {
			continue
		}
		if c.unresolvedBase != nil {
			return position{}, unknownOutcomeError{cause: cause}
		}
		return position{}, cause
	}
}

// getOptimisticBase returns where the log is likely to end, or nil to skip the stage.
func (c *appendCall) getOptimisticBase() *position {
	base := c.log.knownEnd.Load()
	if c.isConditional {
		base = c.unseen.start
	}
	if base == nil || base.seq == 0 || c.log.isInTx || c.isConditional && c.log.isContended.Load() {
		return nil
	}
	return base
}

// tryOptimisticAppend returns an error only if it got no connection. It leaves
// every other failure for the locked stage to resolve or report.
func (c *appendCall) tryOptimisticAppend(ctx context.Context, base position) (end position, isCommitted bool, err error) {
	page, maxGap := agentstorage.Page{}, int64(maxOptimisticGap)
	if c.isConditional {
		page, maxGap = agentstorage.Page{End: base.encode()}, 0
	}
	var endSeq *int64
	err = c.log.catalog.pool.runWithRetry(ctx, func(conn *pgx.Conn) error {
		c.callDecide(page)
		if !c.hasEntries() {
			return nil
		}
		batch := &pgx.Batch{}
		scanRowInto(c.queueAppend(batch, base, maxGap), &endSeq)
		commitErr := commitBatch(ctx, conn, batch)
		if _, isUnknown := cutUnknownOutcome(commitErr); isUnknown {
			c.unresolvedBase = &base
		}
		isCommitted = commitErr == nil && endSeq != nil
		return nil
	})
	if !isCommitted {
		return position{}, false, err
	}
	return position{generation: base.generation, seq: *endSeq, tag: c.tag}, true, nil
}

func (c *appendCall) queueAppend(batch *pgx.Batch, base position, maxGap int64) *pgx.QueuedQuery {
	l := c.log
	return batch.Queue(`SELECT agentstorage_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		l.catalog.prefix, []byte(l.id), l.key, toTimeoutMilliseconds(min(optimisticLockTimeout, l.catalog.lockTimeout)),
		base.generation, base.seq, base.tag, maxGap, c.tag, c.entries)
}

func (c *appendCall) callDecide(page agentstorage.Page) {
	entries, err := c.decide(page)
	c.hasDecided = true
	c.entries, c.decideErr = nil, err
	if err == nil {
		c.entries, c.decideErr = convertEntries(entries)
	}
}

// convertEntries returns entries as strings, which pgx sends as text[] in every query mode.
func convertEntries(entries []json.RawMessage) ([]string, error) {
	byteCount := 0
	for _, entry := range entries {
		byteCount += len(entry) + 8 // an array's length word and alignment
	}
	if byteCount > maxWriteSize {
		return nil, fmt.Errorf("%w: one write to PostgreSQL may have %d bytes, got %d", agentstorage.ErrTooLarge, maxWriteSize, byteCount)
	}
	texts := make([]string, len(entries))
	for i, entry := range entries {
		texts[i] = string(entry)
	}
	return texts, nil
}

var errReplacedAfterLostReply = errors.New("the reply to COMMIT was lost, and the log has been replaced or does not exist")

func (c *appendCall) appendUnderLock(ctx context.Context) (position, error) {
	var (
		end      position
		sentBase *position
	)
	err := c.log.session.runLocked(ctx, c.log.key, func(tx *transaction) error {
		sentBase = nil
		var committedSeq int64
		if base := c.unresolvedBase; base != nil {
			scanRowInto(tx.batch.Queue(`
				SELECT coalesce(max(seq), 0) FROM agentstorage_entries WHERE generation = $1 AND seq > $2 AND tag = $3`,
				base.generation, base.seq, c.tag), &committedSeq)
		}
		unseen := c.log.queueRead(tx.batch, c.unseen)
		if err := tx.flush(); err != nil {
			return err
		}
		if committedSeq != 0 {
			end = position{generation: c.unresolvedBase.generation, seq: committedSeq, tag: c.tag}
			return nil
		}
		if err := c.decideOnUnseen(unseen); err != nil {
			return err
		}
		end = unseen.head.getEnd(c.log.key)
		if c.hasEntries() {
			sentBase = new(c.queueLockedAppend(tx, unseen.head))
			end = position{generation: sentBase.generation, seq: sentBase.seq + int64(len(c.entries)), tag: c.tag}
		}
		return nil
	})
	// After a failover the log can be shorter, so the search starts at the lowest base.
	_, isUnknown := cutUnknownOutcome(err)
	if isUnknown && sentBase != nil && (c.unresolvedBase == nil || sentBase.seq < c.unresolvedBase.seq) {
		c.unresolvedBase = sentBase
	}
	return end, err
}

// decideOnUnseen calls decide, unless its last result still applies.
func (c *appendCall) decideOnUnseen(unseen *readResult) error {
	if c.unresolvedBase != nil && c.unresolvedBase.generation != unseen.head.generation {
		return errReplacedAfterLostReply
	}
	if !c.isConditional {
		if !c.hasDecided {
			c.callDecide(agentstorage.Page{})
		}
		return nil
	}
	if err := unseen.validate(); err != nil {
		return err
	}
	hasNewEntries := len(unseen.entries) > 0
	c.log.isContended.Store(hasNewEntries)
	if hasNewEntries {
		c.unresolvedBase = nil // another write follows the base, so the lost one cannot commit
	}
	if hasNewEntries || !c.hasDecided {
		c.callDecide(unseen.toPage())
	}
	c.unseen.start = new(unseen.getEnd())
	c.unseen.afterSeq = c.unseen.start.seq
	return nil
}

// queueLockedAppend queues the write, after the log's row if it has none, and returns its base.
func (c *appendCall) queueLockedAppend(tx *transaction, head head) position {
	if !head.exists() {
		head.generation = newRandomID()
		tx.batch.Queue(`INSERT INTO agentstorage_logs VALUES ($1, $2, $3, false, clock_timestamp(), 0, NULL)`,
			c.log.catalog.prefix, []byte(c.log.id), head.generation)
	}
	base := position{generation: head.generation, seq: head.endSeq, tag: head.endTag}
	// Under the lock the function refuses only if SQL from elsewhere has changed
	// the log. Scanning its NULL then fails the call.
	scanRowInto(c.queueAppend(tx.batch, base, 0), new(int64))
	c.log.queueNotification(tx)
	return base
}
