package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/keycheck"
)

// A TxOption configures [LogInTx].
type TxOption func(*txConfig)

type txConfig struct {
	maxEntrySize int
	keyPrefix    string
	transforms   []agentstorage.Transform
}

// Transform applies the transform of the set that the log belongs to, such as
// its encryption keyring.
func Transform(transform agentstorage.Transform) TxOption {
	return func(c *txConfig) { c.transforms = append(c.transforms, transform) }
}

// KeyPrefix is logset.KeyPrefix for [LogInTx]: the key of a new log is checked
// only against the logs whose IDs start with prefix, as the log's own ID must.
func KeyPrefix(prefix string) TxOption { return func(c *txConfig) { c.keyPrefix = prefix } }

// MaxEntrySize sets the largest entry, in bytes, that is written or read. The
// default is 128 MiB.
func MaxEntrySize(bytes int) TxOption { return func(c *txConfig) { c.maxEntrySize = bytes } }

// LogInTx returns the catalog's log with an ID as tx sees it. Its writes commit
// or roll back with tx, and no other handle sees them before the commit. A
// cursor from a write that is rolled back is stale.
//
// tx must be READ COMMITTED, on the catalog's database and search_path. The log
// serves one goroutine, as tx does, and need not be closed.
//
// The first write acquires the log's lock, which tx holds until it ends. A
// deadlock is ErrLocked. A call that fails is rolled back to a savepoint, so tx
// stays usable. Follow fails with errors.ErrUnsupported when it would wait.
func LogInTx[T any](catalog *Catalog, tx pgx.Tx, id string, opts ...TxOption) (agentstorage.Log[T], error) {
	config := txConfig{maxEntrySize: base.DefaultMaxEntrySize}
	for _, opt := range opts {
		opt(&config)
	}
	if catalog == nil || tx == nil {
		return nil, base.Invalidf("postgres.LogInTx: catalog and tx must not be nil")
	}
	if err := driver.ValidateID(id); err != nil {
		return nil, err
	}
	writer := keycheck.Writer{KeyPrefix: config.keyPrefix}
	if len(config.transforms) > 0 {
		writer.Transform = config.transforms[0] // the one that reads the stored form
	}
	if err := writer.ValidateID(id); err != nil {
		return nil, err
	}
	view := txCatalog{Catalog: catalog, session: &txSession{tx: tx, lockTimeout: catalog.lockTimeout}}
	raw := &keyCheckedLog{log: view.newTxLog(id), txCatalog: view, writer: writer}
	handle, err := agentstorage.Typed[T](raw, agentstorage.MaxEntrySize(config.maxEntrySize), agentstorage.LogID(id), agentstorage.CheckKey())
	if err != nil {
		return nil, err
	}
	var log agentstorage.Log[T] = handle
	for _, transform := range config.transforms {
		log, err = agentstorage.WithTransform(log, transform)
		if err != nil {
			return nil, err
		}
	}
	return log, nil
}

// A txSession runs each call under a savepoint of the caller's transaction.
type txSession struct {
	tx          pgx.Tx
	lockTimeout time.Duration
}

func (s *txSession) runQueries(ctx context.Context, queue func(*pgx.Batch)) error {
	return s.runInSavepoint(ctx, func(tx *transaction) error {
		queue(tx.batch)
		return nil
	})
}

func (s *txSession) runLocked(ctx context.Context, lockKey int64, body func(*transaction) error) error {
	return s.runInSavepoint(ctx, func(tx *transaction) error {
		tx.batch.Queue(`SELECT agentstorage_lock($1, $2)`, lockKey, toTimeoutMilliseconds(s.lockTimeout))
		return body(tx)
	})
}

func (s *txSession) runInSavepoint(ctx context.Context, body func(*transaction) error) error {
	graceContext, cancel := withGracePeriod(ctx)
	defer cancel()
	savepoint, err := s.tx.Begin(graceContext)
	if err != nil {
		return translateError(ctx, err)
	}
	defer endSavepoint(ctx, savepoint.Rollback) //nolint:errcheck // it fails after Commit, or if the whole transaction is lost
	tx := &transaction{batch: &pgx.Batch{}, send: func(batch *pgx.Batch) error { return sendCancelable(ctx, savepoint, batch) }}
	tx.batch.Queue(`SELECT current_setting('transaction_isolation'), pg_is_in_recovery()`).QueryRow(validateTransactionRow)
	if err := body(tx); err != nil {
		return err
	}
	if err := tx.flush(); err != nil {
		return err
	}
	return translateError(ctx, endSavepoint(ctx, savepoint.Commit))
}

// endSavepoint calls end with a new grace period. With an expired context pgx
// would send nothing, and leave a failed call's writes in the transaction.
func endSavepoint(ctx context.Context, end func(context.Context) error) error {
	graceContext, cancel := withGracePeriod(ctx)
	defer cancel()
	return end(graceContext)
}

func validateTransactionRow(row pgx.Row) error {
	var (
		isolation string
		isStandby bool
	)
	err := row.Scan(&isolation, &isStandby)
	switch {
	case err != nil:
		return err
	case isStandby:
		return errStandby
	case isolation != string(pgx.ReadCommitted):
		return base.Invalidf("LogInTx requires transaction_isolation %q, got %q", pgx.ReadCommitted, isolation)
	}
	return nil
}

// sendCancelable asks the server to cancel the batch when ctx ends. By default
// pgx would close the connection, and with it the caller's transaction.
func sendCancelable(ctx context.Context, tx pgx.Tx, batch *pgx.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	handler := &pgconn.CancelRequestContextWatcherHandler{Conn: tx.Conn().PgConn(), DeadlineDelay: commitGracePeriod}
	cancelStarted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		handler.HandleCancel(ctx)
		close(cancelStarted)
	})
	err := tx.SendBatch(context.WithoutCancel(ctx), batch).Close()
	if !stop() {
		<-cancelStarted
		handler.HandleUnwatchAfterCancel()
	}
	return translateError(ctx, err)
}
