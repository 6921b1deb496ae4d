package postgres_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/postgres"
)

func waitUntil(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, time.Millisecond)
}

func waitForLockWaiter(t testing.TB, pool *pgxpool.Pool) {
	t.Helper()
	waitUntil(t, func() bool { return queryCount(t, pool, `SELECT count(*) FROM pg_locks WHERE NOT granted`) > 0 })
}

func TestLogInTx_CommitsWithApplicationRows(t *testing.T) {
	ctx, pool, table := t.Context(), newSharedPool(t), postgrestest.NewName()
	catalog := newCatalog(t, pool)
	postgrestest.Shared(t).Exec(t, `CREATE TABLE `+table+` (id integer)`)
	for _, shouldCommit := range []bool{false, true} {
		tx := beginTx(t, pool)
		_, err := tx.Exec(ctx, `INSERT INTO `+table+` VALUES (1)`)
		require.NoError(t, err)
		for _, id := range []string{"a", "b"} {
			log := openLogInTx(t, catalog, tx, id)
			require.NoError(t, log.Append(ctx, id))
			requireEntries(t, log, id)
			requireEntries(t, openLog(t, catalog, id))
		}
		if shouldCommit {
			require.NoError(t, tx.Commit(ctx))
		} else {
			require.NoError(t, tx.Rollback(ctx))
		}
		require.ErrorIs(t, openLogInTx(t, catalog, tx, "a").Append(ctx, "late"), agentstorage.ErrClosed)
	}
	require.Equal(t, 1, queryCount(t, pool, `SELECT count(*) FROM `+table))
	requireEntries(t, openLog(t, catalog, "a"), "a")
	requireEntries(t, openLog(t, catalog, "b"), "b")
}

func TestLogInTx_FailedCallsLeaveTransactionUsable(t *testing.T) {
	ctx, pool := t.Context(), newSharedPool(t)
	prefix := postgres.Prefix(postgrestest.NewName())
	catalog := newCatalog(t, pool, prefix)
	require.NoError(t, openLogInTx(t, catalog, beginTx(t, pool), "held").Append(ctx, "a"))
	tx := beginTx(t, pool)
	_, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '7s'`)
	require.NoError(t, err)
	log := openLogInTx(t, catalog, tx, "own")
	require.NoError(t, log.Append(ctx, "a"))

	shortTimeoutCatalog := newCatalog(t, pool, prefix)
	shortTimeoutCatalog.SetLockTimeout(10 * time.Millisecond)
	require.ErrorIs(t, openLogInTx(t, shortTimeoutCatalog, tx, "held").Append(ctx, "lost"), agentstorage.ErrLocked)

	waitContext, cancel := context.WithCancel(ctx)
	go func() {
		waitForLockWaiter(t, pool)
		cancel()
	}()
	require.ErrorIs(t, openLogInTx(t, catalog, tx, "held").Append(waitContext, "lost"), context.Canceled)
	require.ErrorIs(t, agentstorage.Rewind(ctx, log, getEnd(t, log), 9), fs.ErrInvalid)
	for _, err := range agentstorage.Follow(ctx, log, agentstorage.End) {
		require.ErrorIs(t, err, errors.ErrUnsupported)
	}

	var lockTimeout string
	require.NoError(t, tx.QueryRow(ctx, `SHOW lock_timeout`).Scan(&lockTimeout))
	require.Equal(t, "7s", lockTimeout)
	require.NoError(t, log.Append(ctx, "b"))
	require.NoError(t, tx.Commit(ctx))
	requireEntries(t, openLog(t, catalog, "own"), "a", "b")
}

// An observedTx exposes the progress of the calls that run under its savepoints.
type observedTx struct {
	pgx.Tx
	*txObserver
}

type txObserver struct {
	beginContext context.Context // of the latest savepoint
	afterAppend  func()          // called once the server has run agentstorage_append
}

func (tx observedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	tx.beginContext = ctx
	savepoint, err := tx.Tx.Begin(ctx)
	return observedTx{savepoint, tx.txObserver}, err
}

func (tx observedTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	results := tx.Tx.SendBatch(ctx, batch)
	if slices.ContainsFunc(batch.QueuedQueries, func(query *pgx.QueuedQuery) bool { return strings.Contains(query.SQL, "agentstorage_append") }) {
		_ = results.Close() // the caller's Close returns the same error
		tx.afterAppend()
	}
	return results
}

// runWithExpiringContext calls test on a fake clock. expire cancels ctx, and
// returns when the grace period of the current savepoint has ended. It closes
// catalog, whose WaitGroup then belongs to the synctest bubble.
func runWithExpiringContext(t *testing.T, catalog *postgres.Catalog, observer *txObserver, test func(ctx context.Context, expire func())) {
	synctest.Test(t, func(t *testing.T) {
		defer catalog.Close()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		test(ctx, func() {
			cancel()
			<-observer.beginContext.Done()
		})
		require.Error(t, ctx.Err(), "expire was not called")
	})
}

func TestLogInTx_RollsBackLongAfterContextEnded(t *testing.T) {
	pool := newSharedPool(t)
	catalogs, tx := newCatalogPair(t, pool), observedTx{beginTx(t, pool), &txObserver{}}
	log := openLogInTx(t, catalogs[0], tx, "chat")
	var err error
	runWithExpiringContext(t, catalogs[0], tx.txObserver, func(ctx context.Context, expire func()) {
		_, err = log.Raw().Append(ctx, agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
			expire()
			return []json.RawMessage{json.RawMessage(`"lost"`)}, nil
		})
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, queryCount(t, pool, `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = $1`, tx.Conn().PgConn().PID()))
	requireEntries(t, openLogInTx(t, catalogs[1], tx, "chat"))
}

func TestLogInTx_ReleasesSavepointLongAfterContextEnded(t *testing.T) {
	pool := newSharedPool(t)
	catalogs, tx := newCatalogPair(t, pool), observedTx{beginTx(t, pool), &txObserver{}}
	log := openLogInTx(t, catalogs[0], tx, "chat")
	var err error
	runWithExpiringContext(t, catalogs[0], tx.txObserver, func(ctx context.Context, expire func()) {
		tx.afterAppend = expire
		err = log.Append(ctx, "kept")
	})
	require.NoError(t, tx.Commit(t.Context()))
	requireEntries(t, openLog(t, catalogs[1], "chat"), "kept")
	require.NoError(t, err, "an error promises that nothing was written")
}

func TestLogInTx_MaxEntrySize(t *testing.T) {
	ctx, pool := t.Context(), newSharedPool(t)
	catalog, tx := newCatalog(t, pool), beginTx(t, pool)
	log, err := postgres.LogInTx[string](catalog, tx, "chat", postgres.MaxEntrySize(len(`"1234"`)))
	require.NoError(t, err)
	require.NoError(t, log.Append(ctx, "1234"))
	require.ErrorIs(t, log.Append(ctx, "12345"), agentstorage.ErrTooLarge)
	requireEntries(t, log, "1234")

	require.NoError(t, openLogInTx(t, catalog, tx, "chat").Append(ctx, "12345"))
	_, err = log.Read(ctx)
	require.ErrorIs(t, err, agentstorage.ErrTooLarge)
	_, err = postgres.LogInTx[string](catalog, tx, "chat", postgres.MaxEntrySize(0))
	require.ErrorIs(t, err, fs.ErrInvalid)
}

func TestLogInTx_DeadlockIsErrLocked(t *testing.T) {
	pool := newPool(t, postgrestest.Shared(t).URL+"&deadlock_timeout=10ms")
	catalog, ids := newCatalog(t, pool), []string{"a", "b"}
	txs := []pgx.Tx{beginTx(t, pool), beginTx(t, pool)}
	for i, tx := range txs {
		require.NoError(t, openLogInTx(t, catalog, tx, ids[i]).Append(t.Context(), "first"))
	}
	var (
		errs    [2]error
		writers sync.WaitGroup
	)
	for i, tx := range txs {
		log := openLogInTx(t, catalog, tx, ids[1-i])
		writers.Go(func() { errs[i] = errors.Join(log.Append(t.Context(), "second"), tx.Rollback(t.Context())) })
	}
	writers.Wait()
	require.Contains(t, errs, nil)
	require.ErrorIs(t, errors.Join(errs[:]...), agentstorage.ErrLocked)
	require.ErrorContains(t, errors.Join(errs[:]...), "deadlock")
}

func TestLogInTx_RefusesOtherIsolationLevels(t *testing.T) {
	pool := newSharedPool(t)
	catalog := newCatalog(t, pool)
	tx, err := pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	require.NoError(t, err)
	log := openLogInTx(t, catalog, tx, "chat")
	require.ErrorIs(t, log.Append(t.Context(), "a"), fs.ErrInvalid)
	_, err = log.Read(t.Context())
	require.ErrorContains(t, err, "repeatable read")
	require.NoError(t, tx.Commit(t.Context()))
	requireEntries(t, openLog(t, catalog, "chat"))
}

func TestLogInTx_SharesTransformWithSet(t *testing.T) {
	ctx, pool := t.Context(), newSharedPool(t)
	catalog := newCatalog(t, pool)
	keyring, err := encrypt.NewKeyring(bytes.Repeat([]byte{1}, 32))
	require.NoError(t, err)
	set, err := logset.New[string](catalog, logset.Transform(keyring))
	require.NoError(t, err)
	defer set.Close()

	tx := beginTx(t, pool)
	log, err := postgres.LogInTx[string](catalog, tx, "chat", postgres.Transform(keyring))
	require.NoError(t, err)
	require.NoError(t, log.Append(ctx, "confidential"))
	require.Error(t, openLogInTx(t, catalog, tx, "chat").Append(ctx, "confidential, and without the key"))
	require.NoError(t, tx.Commit(ctx))

	committed, err := set.Log("chat")
	require.NoError(t, err)
	requireEntries(t, committed, "confidential")
	require.Zero(t, queryCount(t, pool, `SELECT count(*) FROM agentstorage_entries WHERE entry LIKE '%confidential%'`))
}

func TestAppend_WaitsForTransactionsLock(t *testing.T) {
	ctx, pool := t.Context(), newSharedPool(t)
	catalog := newCatalog(t, pool)
	log := openLog(t, catalog, "chat")
	require.NoError(t, log.Append(ctx, "a"))
	tx := beginTx(t, pool)
	require.NoError(t, openLogInTx(t, catalog, tx, "chat").Append(ctx, "b"))

	catalog.SetLockTimeout(100 * time.Millisecond)
	err := log.Append(ctx, "lost")
	require.ErrorIs(t, err, agentstorage.ErrLocked)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	catalog.SetLockTimeout(time.Minute)
	requireEntries(t, log, "a")
	require.NoError(t, openLog(t, catalog, "other").Append(ctx, "a"))

	result := make(chan error)
	go func() { result <- log.Append(ctx, "c") }()
	waitForLockWaiter(t, pool)
	require.NoError(t, tx.Commit(ctx))
	require.NoError(t, <-result)
	requireEntries(t, log, "a", "b", "c")
}
