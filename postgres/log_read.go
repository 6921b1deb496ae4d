package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

const unlimited = math.MaxInt64

// A readRange holds the arguments of agentstorage_read: the last maxCount
// entries in (afterSeq, lastSeq], cut short after maxBytes.
type readRange struct {
	afterSeq, lastSeq  int64
	maxCount, maxBytes int64
	// start and end, if not nil, are positions at afterSeq and lastSeq that must still be valid.
	start, end *position
}

// newRangeAfter returns the range of all entries after a cursor.
func newRangeAfter(from agentstorage.Cursor) (readRange, error) {
	r := readRange{lastSeq: unlimited, maxCount: unlimited, maxBytes: unlimited}
	if from == agentstorage.Start {
		return r, nil
	}
	start, err := decodePosition(from)
	r.afterSeq, r.start = start.seq, &start
	return r, err
}

// newRangeBefore returns the range of the count entries before a cursor.
func newRangeBefore(at agentstorage.Cursor, count int) (readRange, error) {
	r := readRange{lastSeq: unlimited, maxCount: int64(max(count, 0)), maxBytes: unlimited}
	switch at {
	case agentstorage.End:
		return r, nil
	case agentstorage.Start:
		r.lastSeq = 0
		return r, nil
	}
	end, err := decodePosition(at)
	r.lastSeq, r.end = end.seq, &end
	return r, err
}

// A readResult is a run of entries, and the head at the moment they were read.
type readResult struct {
	readRange
	log  *log
	head head
	// startSeq and startTag identify the entry that precedes entries.
	startSeq, startTag int64
	entries            []json.RawMessage
	tags               []int64
	byteCount          int64
	// missingSeq is the first row that the range lacks, or 0.
	missingSeq int64
}

// queueRead adds the query to batch. Call validate on the result once it is sent.
func (l *log) queueRead(batch *pgx.Batch, r readRange) *readResult {
	result := &readResult{readRange: r, log: l}
	batch.Queue(`SELECT * FROM agentstorage_read($1, $2, $3, $4, $5, $6)`,
		l.catalog.prefix, []byte(l.id), r.afterSeq, r.lastSeq, r.maxCount, r.maxBytes).Query(result.scanRows)
	return result
}

func (r *readResult) scanRows(rows pgx.Rows) error {
	if !rows.Next() {
		return rows.Err()
	}
	if err := rows.Scan(&r.head.endSeq, &r.head.endTag, nil, &r.head.generation, &r.head.isReplaced); err != nil {
		return err
	}
	r.startSeq = max(r.afterSeq, min(r.lastSeq, r.head.endSeq)-r.maxCount)
	if r.startSeq == r.head.endSeq {
		r.startTag = r.head.endTag
	}
	var (
		seq, tag pgtype.Int8
		entry    []byte
	)
	destinations := []any{&seq, &tag, &entry, nil, nil}
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		if seq.Int64 == r.startSeq {
			r.startTag = tag.Int64
			continue
		}
		if expected := r.getLastSeq() + 1; seq.Int64 != expected && r.missingSeq == 0 {
			r.missingSeq = expected
		}
		r.entries = append(r.entries, entry)
		r.tags = append(r.tags, tag.Int64)
		r.byteCount += int64(len(entry))
	}
	return rows.Err()
}

func (r *readResult) getLastSeq() int64 { return r.startSeq + int64(len(r.entries)) }

// getPosition returns the position after the first count entries of the result.
func (r *readResult) getPosition(count int) position {
	if count == 0 {
		return r.head.getPosition(r.log.key, r.startSeq, r.startTag)
	}
	return r.head.getPosition(r.log.key, r.startSeq+int64(count), r.tags[count-1])
}

func (r *readResult) getEnd() position { return r.getPosition(len(r.entries)) }

// isCutShort reports whether entries of the range follow the result.
func (r *readResult) isCutShort() bool { return r.getLastSeq() < min(r.lastSeq, r.head.endSeq) }

// validate checks the range's cursors, and that no row is missing.
func (r *readResult) validate() error {
	isStartStale := r.start != nil && *r.start != r.getPosition(0)
	isEndInGeneration := r.end == nil || r.end.seq == 0 || r.end.generation == r.head.generation
	switch {
	case isStartStale || !isEndInGeneration:
		return driver.ErrStaleCursor
	case r.missingSeq != 0:
		return newMissingRowError(r.missingSeq)
	case r.isCutShort() && r.byteCount < r.maxBytes:
		return newMissingRowError(r.getLastSeq() + 1)
	case r.end != nil && !r.isCutShort() && *r.end != r.getEnd():
		return driver.ErrStaleCursor
	}
	return nil
}

func newMissingRowError(seq int64) error {
	return fmt.Errorf("%w: agentstorage_entries has no row with seq %d; restore it from a backup, or clear the log", agentstorage.ErrCorrupt, seq)
}

func (r *readResult) toPage() agentstorage.Page {
	page := agentstorage.Page{
		Entries: r.entries,
		End:     r.getEnd().encode(),
		After:   func(i int) agentstorage.Cursor { return r.getPosition(i + 1).encode() },
		Locate: func(i int, err error) error {
			return r.log.wrapError("read", fmt.Errorf("the row with seq %d: %w", r.startSeq+int64(i)+1, err))
		},
	}
	if r.isCutShort() {
		rest := r.readRange
		rest.start = new(r.getEnd())
		rest.afterSeq = rest.start.seq
		if rest.end == nil {
			rest.end = new(r.head.getEnd(r.log.key))
			rest.lastSeq = rest.end.seq
		}
		page.More = func(ctx context.Context) (agentstorage.Page, error) { return r.log.readPage(ctx, rest) }
	}
	return page
}

func (l *log) read(ctx context.Context, r readRange) (*readResult, error) {
	result := &readResult{readRange: r, log: l} // stands if the tables do not exist
	err := l.catalog.runQueries(ctx, l.session, func(batch *pgx.Batch) { result = l.queueRead(batch, r) })
	if err == nil {
		l.knownEnd.Store(new(result.head.getEnd(l.key)))
		err = result.validate()
	}
	return result, l.wrapError("read", err)
}

func (l *log) readPage(ctx context.Context, r readRange) (agentstorage.Page, error) {
	result, err := l.read(ctx, r)
	if err != nil {
		return agentstorage.Page{}, err
	}
	return result.toPage(), nil
}

// Next implements [agentstorage.RawLog].
func (l *log) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	r, err := newRangeAfter(from)
	if err != nil {
		return agentstorage.Page{}, l.wrapError("read", err)
	}
	// Readers prefetch Page.More on another goroutine, which a pgx.Tx does not allow.
	if limit > 0 && !l.isInTx {
		r.maxBytes = int64(limit)
	}
	return l.readPage(ctx, r)
}

// Last implements [agentstorage.RawLog].
func (l *log) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	page, _, err := l.Before(ctx, agentstorage.End, n)
	return page, err
}

// Before implements [agentstorage.BackwardReader].
func (l *log) Before(ctx context.Context, at agentstorage.Cursor, n int) (page agentstorage.Page, start agentstorage.Cursor, err error) {
	r, err := newRangeBefore(at, n)
	if err != nil {
		return page, agentstorage.Start, l.wrapError("read", err)
	}
	result, err := l.read(ctx, r)
	if err != nil {
		return page, agentstorage.Start, err
	}
	if result.startSeq == 0 {
		return result.toPage(), agentstorage.Start, nil
	}
	return result.toPage(), result.getPosition(0).encode(), nil
}
