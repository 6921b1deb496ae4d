package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/postgres"
)

// A proxiedLog is one log, reached both through a proxy and directly.
type proxiedLog struct {
	proxy           *postgrestest.Proxy
	catalog         *postgres.Catalog // through the proxy
	proxied, direct *agentstorage.Handle[string]
}

func newProxiedLog(t *testing.T) proxiedLog {
	prefix, proxy := postgres.Prefix(postgrestest.NewName()), postgrestest.Shared(t).StartProxy(t)
	catalog := newCatalog(t, newPool(t, proxy.URL), prefix)
	l := proxiedLog{proxy, catalog, openLog(t, catalog, "chat"), openLog(t, newCatalog(t, newSharedPool(t), prefix), "chat")}
	require.NoError(t, l.proxied.Append(t.Context(), "a"))
	return l
}

// forEachAppendKind passes functions that append "b" in each of the ways that send a COMMIT.
func forEachAppendKind(t *testing.T, test func(t *testing.T, l proxiedLog, appendB func() error)) {
	t.Run("Optimistic", func(t *testing.T) {
		l := newProxiedLog(t)
		test(t, l, func() error { return l.proxied.Append(t.Context(), "b") })
	})
	t.Run("Locked", func(t *testing.T) {
		l := newProxiedLog(t)
		test(t, l, func() error { return openLog(t, l.catalog, "chat").Append(t.Context(), "b") })
	})
	t.Run("Conditional", func(t *testing.T) {
		l := newProxiedLog(t)
		end := getEnd(t, l.proxied)
		test(t, l, func() error {
			_, err := agentstorage.AppendIf(t.Context(), l.proxied, end, "b")
			return err
		})
	})
}

func TestAppend_IsOneCommitRequest(t *testing.T) {
	forEachAppendKind(t, func(t *testing.T, l proxiedLog, appendB func() error) {
		before := l.proxy.CommitCount.Load()
		require.NoError(t, appendB())
		require.Equal(t, before+1, l.proxy.CommitCount.Load())
	})
}

func TestAppend_LostReplyIsAppliedOnce(t *testing.T) {
	forEachAppendKind(t, func(t *testing.T, l proxiedLog, appendB func() error) {
		otherResult := make(chan error, 1)
		l.proxy.InterceptCommit(func(deliver func()) {
			deliver()
			otherResult <- l.direct.Append(t.Context(), "c")
		})
		require.NoError(t, appendB())
		requireEntries(t, l.direct, "a", "b", "c")
		require.NoError(t, <-otherResult)
	})
}

func TestAppend_DelayedRequestIsAppliedOnce(t *testing.T) {
	forEachAppendKind(t, func(t *testing.T, l proxiedLog, appendB func() error) {
		delivered := make(chan struct{})
		deliverRequest := make(chan func(), 1)
		l.proxy.InterceptCommit(func(deliver func()) { deliverRequest <- deliver })
		appended := make(chan struct{})
		go func() {
			defer close(delivered)
			deliver := <-deliverRequest
			if !strings.HasSuffix(t.Name(), "Locked") { // that transaction holds the lock, so no retry can overtake it
				<-appended
			}
			deliver()
		}()
		require.NoError(t, appendB())
		close(appended)
		<-delivered
		requireEntries(t, l.direct, "a", "b")
	})
}

// A failover can leave the log shorter than the handle last saw it.
func TestAppend_LostRepliesAfterFailoverAreAppliedOnce(t *testing.T) {
	l := newProxiedLog(t)
	require.NoError(t, l.proxied.Append(t.Context(), "not replicated"))
	postgrestest.Shared(t).Exec(t, `DELETE FROM agentstorage_entries WHERE entry = '"not replicated"'`)
	l.proxy.InterceptCommit(func(func()) {
		l.proxy.InterceptCommit(func(deliver func()) { deliver() })
	})
	require.NoError(t, l.proxied.Append(t.Context(), "b"))
	requireEntries(t, l.direct, "a", "b")
}

func TestAppend_LostReplyThenClearIsOutcomeUnknown(t *testing.T) {
	forEachAppendKind(t, func(t *testing.T, l proxiedLog, appendB func() error) {
		l.proxy.InterceptCommit(func(deliver func()) {
			deliver()
			_ = l.direct.Clear(t.Context()) // requireEntries checks it
		})
		require.ErrorIs(t, appendB(), agentstorage.ErrOutcomeUnknown)
		requireEntries(t, l.direct)
	})
}

func TestAppend_UnknownOutcomeIsNotErrLocked(t *testing.T) {
	forEachAppendKind(t, func(t *testing.T, l proxiedLog, appendB func() error) {
		lockHolder := openLogInTx(t, l.catalog, beginTx(t, newSharedPool(t)), "chat")
		l.catalog.SetLockTimeout(200 * time.Millisecond)
		l.proxy.InterceptCommit(func(deliver func()) {
			deliver()
			_ = lockHolder.Append(t.Context(), "uncommitted") // if it fails, appendB succeeds
		})
		err := appendB()
		require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
		require.NotErrorIs(t, err, agentstorage.ErrLocked)
		require.ErrorContains(t, err, "LockTimeout")
		requireEntries(t, l.direct, "a", "b")
	})
}

func TestAppend_UnknownOutcomeIsNotErrConflict(t *testing.T) {
	l, pool := newProxiedLog(t), newSharedPool(t)
	require.NoError(t, l.proxied.Append(t.Context(), "lost in a failover"))
	end := getEnd(t, l.proxied)
	l.proxy.InterceptCommit(func(func()) {
		_, _ = pool.Exec(t.Context(), `DELETE FROM agentstorage_entries WHERE entry = '"lost in a failover"'`) // if it fails, AppendIf succeeds
	})
	_, err := agentstorage.AppendIf(t.Context(), l.proxied, end, "b")
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, agentstorage.ErrConflict)
}

func TestReplace_LostReplyIsOutcomeUnknown(t *testing.T) {
	l := newProxiedLog(t)
	l.proxy.InterceptCommit(func(deliver func()) { deliver() })
	require.ErrorIs(t, agentstorage.Compact(t.Context(), l.proxied, getEnd(t, l.proxied), "summary"), agentstorage.ErrOutcomeUnknown)
	requireEntries(t, l.proxied, "summary")
}

func TestCatalog_SurvivesTerminatedConnections(t *testing.T) {
	server, name := postgrestest.Shared(t), postgrestest.NewName()
	log := openLog(t, newCatalog(t, newPool(t, server.URL+"&application_name="+name)), "chat")
	terminate := func() {
		server.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '`+name+`'`)
	}
	require.NoError(t, log.Append(t.Context(), "a"))
	terminate()
	require.NoError(t, log.Append(t.Context(), "b"))
	terminate()
	requireEntries(t, log, "a", "b")
}

// startFollowing returns a function that returns the log's next entry.
func startFollowing(t *testing.T, log agentstorage.Log[string]) (next func() string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	items, end := make(chan string, 1<<16), getEnd(t, log)
	go func() {
		defer close(items)
		defer cancel()
		for event, err := range agentstorage.Follow(ctx, log, end) {
			if err != nil {
				event.Item = err.Error()
			}
			items <- event.Item
		}
	}()
	return func() string { return <-items }
}

func TestCatalog_SurvivesKilledServer(t *testing.T) {
	// With this setting a killed server loses the commits in its WAL buffers.
	server := postgrestest.Start(t, "synchronous_commit=off", "wal_writer_delay=10s", "default_transaction_isolation=serializable")
	catalog := newCatalog(t, newPool(t, server.URL))
	log := openLog(t, catalog, "chat")
	require.NoError(t, log.Append(t.Context(), "first"))
	followNext := startFollowing(t, log)

	var (
		acknowledged      [4][]string
		acknowledgedCount atomic.Int64
		isDone            atomic.Bool
		writers           sync.WaitGroup
	)
	for writer := range acknowledged {
		handle := openLog(t, catalog, "chat")
		writers.Go(func() {
			for call := 0; !isDone.Load(); call++ {
				entry := fmt.Sprint(writer, "/", call)
				if handle.Append(t.Context(), entry) == nil {
					acknowledged[writer] = append(acknowledged[writer], entry)
					acknowledgedCount.Add(1)
				}
			}
		})
	}
	for round := range 3 {
		if round > 0 {
			server.Restart(t)
		}
		target := acknowledgedCount.Load() + 50
		waitUntil(t, func() bool { return acknowledgedCount.Load() >= target })
	}
	isDone.Store(true)
	writers.Wait()

	entries, err := log.Read(t.Context())
	require.NoError(t, err)
	require.Subset(t, entries, slices.Concat(acknowledged[:]...))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(entries))), len(entries), "duplicates")
	for _, entry := range entries[1:] {
		require.Equal(t, entry, followNext())
	}

	server.Kill()
	catalog.SetLockTimeout(200 * time.Millisecond)
	_, err = log.Read(t.Context())
	require.ErrorContains(t, err, "connect")
	err = log.Append(t.Context(), "lost")
	require.ErrorContains(t, err, "connect")
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	location, err := driver.Parse("postgres://app:SECRET@"+server.Address+"/app", driver.KindSet)
	require.NoError(t, err)
	_, err = location.OpenCatalog(t.Context(), driver.DefaultOptions())
	require.ErrorContains(t, err, server.Address)
	require.NotContains(t, err.Error(), "SECRET")
}

func TestCatalog_RefusesStandby(t *testing.T) {
	ctx, primary, name := t.Context(), postgrestest.Shared(t), postgrestest.NewName()
	proxy := primary.StartProxy(t)
	catalog := newCatalog(t, newPool(t, proxy.URL+"&application_name="+name), postgres.Prefix(name))
	log := openLog(t, catalog, "chat")
	require.NoError(t, log.Append(ctx, "a"))
	standby := primary.StartStandby(t)

	_, err := postgres.New(ctx, newPool(t, standby.URL))
	require.ErrorContains(t, err, "standby")
	set := openSet(t, "postgres://postgres@"+standby.Address+","+primary.Address+"/postgres?sslmode=disable&prefix="+name)
	requireEntries(t, getSetLog(t, set, "chat"), "a")

	// The address now leads to the standby, as after a failover.
	proxy.SetTarget(standby)
	catalog.SetLockTimeout(200 * time.Millisecond)
	primary.Exec(t, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = '`+name+`'`)
	_, readErr := log.Read(ctx)
	_, listErr := catalog.List(ctx, driver.Query{})
	for _, err := range []error{readErr, listErr, log.Append(ctx, "lost")} {
		if !errors.Is(err, agentstorage.ErrLocked) { // a busy machine may not connect in time
			require.ErrorContains(t, err, "standby")
		}
	}
	catalog.SetLockTimeout(time.Minute)
	proxy.SetTarget(primary)
	require.NoError(t, log.Append(ctx, "b"))
	requireEntries(t, log, "a", "b")
}

func TestCatalog_FullPool(t *testing.T) {
	ctx, pool := t.Context(), newPool(t, postgrestest.Shared(t).URL+"&pool_max_conns=1")
	catalog := newCatalog(t, pool)
	log := openLog(t, catalog, "chat")
	conn, err := pool.Acquire(ctx)
	require.NoError(t, err)
	defer conn.Release()

	shortContext, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, log.Append(shortContext, "lost"), context.DeadlineExceeded)
	catalog.SetLockTimeout(10 * time.Millisecond)
	_, err = log.Read(ctx)
	require.ErrorIs(t, err, agentstorage.ErrLocked)
	require.ErrorContains(t, err, "1 of the pool's 1")
	catalog.SetLockTimeout(time.Minute)
	conn.Release()

	followNext := startFollowing(t, log)
	require.NoError(t, log.Append(ctx, "a"))
	require.Equal(t, "a", followNext())
}

func TestFollow_UsesOneListenConnection(t *testing.T) {
	ctx, server, name := t.Context(), postgrestest.Shared(t), postgrestest.NewName()
	writerPool := newSharedPool(t)
	reader := newCatalog(t, newPool(t, server.URL+"&application_name="+name), postgres.Prefix(name))
	writer := newCatalog(t, writerPool, postgres.Prefix(name))
	reader.DisablePolling()
	var followers []func() string
	for i := range 20 {
		followers = append(followers, startFollowing(t, openLog(t, reader, fmt.Sprint(i))))
	}
	listenersSQL := `FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND application_name = '` + name + `'`
	waitUntilListening := func() {
		waitUntil(t, func() bool {
			return reader.CountCheckedWaiters() == len(followers) && queryCount(t, writerPool, `SELECT count(*) `+listenersSQL) == 1
		})
	}
	waitUntilListening()
	require.NoError(t, openLog(t, writer, "0").Append(ctx, "from the pool"))
	require.Equal(t, "from the pool", followers[0]())

	tx := beginTx(t, writerPool)
	require.NoError(t, openLogInTx(t, writer, tx, "1").Append(ctx, "from a transaction"))
	require.NoError(t, tx.Commit(ctx))
	require.Equal(t, "from a transaction", followers[1]())

	server.Exec(t, `SELECT pg_terminate_backend(pid) `+listenersSQL)
	require.NoError(t, openLog(t, writer, "2").Append(ctx, "during the reconnect"))
	require.Equal(t, "during the reconnect", followers[2]())

	waitUntilListening()
	require.NoError(t, reader.Close())
	require.Contains(t, followers[3](), agentstorage.ErrClosed.Error())
	waitUntil(t, func() bool { return queryCount(t, writerPool, `SELECT count(*) `+listenersSQL) == 0 })
}

func TestFollow_PollsBehindPgBouncer(t *testing.T) {
	server := postgrestest.Shared(t)
	location := server.StartPgBouncer(t) + "&prefix=" + postgrestest.NewName()
	followNext := startFollowing(t, getSetLog(t, openSet(t, location), "chat"))
	writer := getSetLog(t, openSet(t, location), "chat")
	for _, entry := range []string{"a", "b"} {
		require.NoError(t, writer.Append(t.Context(), entry))
		require.Equal(t, entry, followNext())
	}
}
