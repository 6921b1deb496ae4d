package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// reconnectTimeout is how long a call retries while the server is
	// unavailable, unless LockTimeout is shorter.
	reconnectTimeout = 10 * time.Second
	// commitGracePeriod is how long a call waits for the reply to a COMMIT or
	// ROLLBACK after its context has ended.
	commitGracePeriod = 2 * time.Second
)

// A session runs statements either on the pool or in the caller's transaction.
// After a lost connection it may call its argument again.
type session interface {
	// runQueries sends the read-only statements that queue adds, in one round trip.
	runQueries(ctx context.Context, queue func(*pgx.Batch)) error
	// runLocked calls body in a transaction whose first statement acquires an
	// advisory lock. If body returns nil, it sends what is still queued and
	// commits. body must call flush at least once.
	runLocked(ctx context.Context, lockKey int64, body func(*transaction) error) error
}

// A transaction queues statements, so that several share a round trip.
type transaction struct {
	batch *pgx.Batch
	send  func(*pgx.Batch) error
}

// flush sends the queued statements and runs their callbacks.
func (t *transaction) flush() error {
	batch := t.batch
	t.batch = &pgx.Batch{}
	return t.send(batch)
}

func scanRowInto(query *pgx.QueuedQuery, destinations ...any) {
	query.QueryRow(func(row pgx.Row) error { return row.Scan(destinations...) })
}

// toTimeoutMilliseconds converts to the range of lock_timeout, where 0 means no limit.
func toTimeoutMilliseconds(timeout time.Duration) int64 {
	return min(max(timeout.Milliseconds(), 1), math.MaxInt32)
}

// beginSQL overrides default_transaction_isolation. A statement that follows
// the lock must see what the lock's previous holder committed.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`

// preambleSQL returns whether the server is a standby. For the rest of its
// transaction it also rules out sequential scans, which the server would keep
// in a plan that it cached while the tables were small.
const preambleSQL = `SELECT pg_is_in_recovery() FROM set_config('enable_seqscan', 'off', true) a, set_config('jit', 'off', true) b`

// A poolSession runs each call on a connection from a pool.
type poolSession struct {
	pool        *pgxpool.Pool
	lockTimeout time.Duration
}

func (s *poolSession) runQueries(ctx context.Context, queue func(*pgx.Batch)) error {
	return s.runWithRetry(ctx, func(conn *pgx.Conn) error {
		batch := &pgx.Batch{}
		requirePrimary(batch.Queue(preambleSQL))
		queue(batch)
		return sendBatch(ctx, conn, batch)
	})
}

func (s *poolSession) runLocked(ctx context.Context, lockKey int64, body func(*transaction) error) error {
	return s.runWithRetry(ctx, func(conn *pgx.Conn) error {
		tx := &transaction{batch: &pgx.Batch{}, send: func(batch *pgx.Batch) error { return sendBatch(ctx, conn, batch) }}
		tx.batch.Queue(beginSQL)
		// The idle timeout releases the lock of a client that has frozen or lost its network.
		requirePrimary(tx.batch.Queue(
			preambleSQL+`, set_config('idle_in_transaction_session_timeout', '1min', true) c, agentstorage_lock($1, $2)`,
			lockKey, toTimeoutMilliseconds(s.lockTimeout)))
		if err := body(tx); err != nil {
			return err
		}
		tx.batch.Queue(`COMMIT`)
		return commitBatch(ctx, conn, tx.batch)
	})
}

// requirePrimary fails the batch if query returns true. Every call checks,
// since an address can lead to a standby after a failover.
func requirePrimary(query *pgx.QueuedQuery) {
	query.QueryRow(func(row pgx.Row) error {
		var isStandby bool
		err := row.Scan(&isStandby)
		if err == nil && isStandby {
			return errStandby
		}
		return err
	})
}

func sendBatch(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	err := conn.SendBatch(ctx, batch).Close()
	if errors.Is(err, errStandby) {
		_ = conn.Close(ctx) // so that the pool dials again
	}
	return markIfDisconnected(conn, translateError(ctx, err))
}

// commitBatch sends a batch that commits. If the connection fails before the
// reply, the error is an unknownOutcomeError.
func commitBatch(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	graceContext, cancel := withGracePeriod(ctx)
	defer cancel()
	err := translateError(ctx, conn.SendBatch(graceContext, batch).Close())
	isRolledBack := getSQLState(err) != "" && !conn.IsClosed()
	if err == nil || isRolledBack {
		return err
	}
	return unknownOutcomeError{cause: err}
}

// withGracePeriod returns a context that ends commitGracePeriod after ctx does.
func withGracePeriod(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Done() == nil {
		return ctx, func() {}
	}
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(commitGracePeriod, cancel) })
	return extended, func() {
		stop()
		cancel()
	}
}

// runWithRetry calls use with a connection, and again with another for as long
// as it returns an unavailableError, up to reconnectTimeout.
func (s *poolSession) runWithRetry(ctx context.Context, use func(*pgx.Conn) error) error {
	var deadline time.Time
	backoff := syncutil.Backoff{Initial: time.Millisecond, Max: 250 * time.Millisecond}
	for {
		err := s.runOnce(ctx, use)
		if !isUnavailable(err) || ctx.Err() != nil {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(min(reconnectTimeout, s.lockTimeout))
		} else if time.Now().After(deadline) {
			return err
		}
		if waitErr := backoff.Wait(ctx); waitErr != nil {
			return fmt.Errorf("%w: %w", waitErr, err)
		}
	}
}

func (s *poolSession) runOnce(ctx context.Context, use func(*pgx.Conn) error) error {
	conn, err := acquireConnection(ctx, s.pool, s.lockTimeout)
	if err != nil {
		return err
	}
	defer conn.Release()
	err = use(conn.Conn())
	const idleStatus = 'I'
	if !conn.Conn().IsClosed() && conn.Conn().PgConn().TxStatus() != idleStatus {
		graceContext, cancel := withGracePeriod(ctx)
		defer cancel()
		_, _ = conn.Exec(graceContext, `ROLLBACK`) // if it fails, Release closes the connection, which also rolls back
	}
	return err
}

func acquireConnection(ctx context.Context, pool *pgxpool.Pool, timeout time.Duration) (*pgxpool.Conn, error) {
	acquireContext, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := pool.Acquire(acquireContext)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() == nil && acquireContext.Err() != nil:
		stat := pool.Stat()
		return nil, fmt.Errorf("%w: no connection became available within LockTimeout (%v); %d of the pool's %d are in use",
			agentstorage.ErrLocked, timeout, stat.AcquiredConns(), stat.MaxConns())
	case isTransientConnectError(err):
		return nil, unavailableError{translateError(ctx, err)}
	}
	return nil, translateError(ctx, err)
}
