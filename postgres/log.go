package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// A log is the [agentstorage.RawLog] of one ID.
type log struct {
	catalog *Catalog
	id      string
	// key is a hash of the prefix and the ID. It names the log's advisory lock
	// and its notifications, so a collision costs only a wait or a wakeup.
	key     int64
	session session
	isInTx  bool

	// knownEnd is the latest end that this handle saw, or nil.
	knownEnd atomic.Pointer[position]
	// isContended is set while conditional appends keep finding other writers' entries.
	isContended atomic.Bool
}

var (
	_ agentstorage.RawLog             = (*log)(nil)
	_ agentstorage.BackwardReader     = (*log)(nil)
	_ agentstorage.CapabilityReporter = (*log)(nil)
)

func (c *Catalog) newLog(id string) *log {
	hash := sha256.Sum256([]byte(c.prefix + "\x00" + id))
	return &log{catalog: c, id: id, key: int64(binary.BigEndian.Uint64(hash[:])), session: c.pool}
}

// Capabilities implements [agentstorage.CapabilityReporter].
func (l *log) Capabilities() agentstorage.Capabilities {
	if l.isInTx {
		return agentstorage.Capabilities{}
	}
	return agentstorage.Capabilities{GroupCommit: true, ReadDuringReplace: true, Now: l.catalog.getServerTime}
}

// A position is a decoded cursor: the entry that precedes it. The entry's
// random tag makes it stale if a rollback or a failover has reused its seq.
//
// Position 0 of a log that was never replaced has the log's key as its
// generation, so that it stays valid when the first write creates the log.
type position struct{ generation, seq, tag int64 }

func (p position) encode() agentstorage.Cursor {
	return driver.EncodeCursor(uint64(p.generation), uint64(p.seq), uint64(p.tag))
}

func decodePosition(cursor agentstorage.Cursor) (position, error) {
	var fields [3]uint64
	if err := driver.DecodeCursor(cursor, fields[:]); err != nil {
		return position{}, err
	}
	if fields[1] > math.MaxInt64 {
		return position{}, driver.ErrStaleCursor
	}
	return position{generation: int64(fields[0]), seq: int64(fields[1]), tag: int64(fields[2])}, nil
}

// A head is a row of agentstorage_heads. The zero value is a log that does not exist.
type head struct {
	generation     int64
	isReplaced     bool
	endSeq, endTag int64
}

func (h head) exists() bool { return h.generation != 0 }

// getPosition returns the position after the entry with seq and tag, in the log with key.
func (h head) getPosition(key, seq, tag int64) position {
	if seq == 0 && !h.isReplaced {
		return position{generation: key}
	}
	return position{generation: h.generation, seq: seq, tag: tag}
}

func (h head) getEnd(key int64) position { return h.getPosition(key, h.endSeq, h.endTag) }

// newRandomID returns a generation or a tag, which is never 0.
func newRandomID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

func (l *log) wrapError(op string, err error) error {
	if err == nil {
		return nil
	}
	return driver.WrapError(op, fmt.Sprintf("log %q of prefix %q", l.id, l.catalog.prefix), 0, err)
}

// runQueries runs nothing if the tables do not exist yet.
func (c *Catalog) runQueries(ctx context.Context, session session, queue func(*pgx.Batch)) error {
	if err := c.guard.Acquire(ctx); err != nil {
		return err
	}
	defer c.guard.Release()
	exists, err := c.findSchema(ctx)
	if err != nil || !exists {
		return err
	}
	return session.runQueries(ctx, queue)
}

// acquireForWrite registers a write, which must then call guard.Release.
func (c *Catalog) acquireForWrite(ctx context.Context) error {
	if c.isReadOnly {
		return errReadOnly
	}
	return c.guard.Acquire(ctx)
}

// queueNotification makes the caller's transaction notify followers when it
// commits. A write on the pool calls publishChange after its commit instead.
func (l *log) queueNotification(tx *transaction) {
	if l.isInTx {
		tx.batch.Queue(notifySQL, []int64{l.key})
	}
}

// publishChange wakes the log's followers, in this process and in others.
func (l *log) publishChange() {
	if !l.isInTx {
		l.catalog.watcher.wakeWaiters(l.key)
		l.catalog.notifier.enqueue(l.key)
	}
}

// Wait implements [agentstorage.RawLog].
func (l *log) Wait(ctx context.Context, at agentstorage.Cursor) error {
	if l.isInTx {
		return l.wrapError("follow", fmt.Errorf("%w: a log from LogInTx cannot wait for other writers", errors.ErrUnsupported))
	}
	expectedEnd, err := decodePosition(at)
	if err != nil {
		return nil //nolint:nilerr // the caller's next read reports the cursor
	}
	return l.catalog.guard.RunUntilClosed(ctx, func(ctx context.Context) error {
		return l.catalog.watcher.waitForChange(ctx, l, expectedEnd)
	})
}
