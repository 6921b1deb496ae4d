package rediskv_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func TestLog_RoundTripCount(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	proxy := server.Proxy()
	backend := openBackend(t, proxy.URL)
	log, other := kvtest.Strings(t, backend), openLog(t, server.URL)
	require.NoError(t, log.Append(ctx, "a"))
	require.NoError(t, log.Append(ctx, "b"))
	require.NoError(t, other.Append(ctx, "c"))
	proxy.Replies.Store(0)
	backend.ExpireInspections()
	require.NoError(t, log.Append(ctx, "d"))
	require.EqualValues(t, 1, proxy.Replies.Load(), "an append after another host's, with a check of the settings")
	kvtest.Holds(t, log, "a", "b", "c", "d")
	require.NoError(t, other.Append(ctx, "e"))
	proxy.Replies.Store(0)
	kvtest.Holds(t, log, "a", "b", "c", "d", "e")
	kvtest.Holds(t, log, "a", "b", "c", "d", "e")
	require.EqualValues(t, 2, proxy.Replies.Load(), "two reads")
}

func TestWrite_LostReplyCommitsOnce(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	proxy := server.Proxy()
	log, other := openLog(t, proxy.URL, kv.SegmentSize(4)), openLog(t, server.URL)
	require.NoError(t, log.Append(ctx, "a"))
	require.NoError(t, log.Append(ctx, "b"))
	appendFromOtherHost := func() { assert.NoError(t, other.Append(ctx, "other")) }
	proxy.LoseReply(appendFromOtherHost)
	require.NoError(t, log.Append(ctx, "c"))
	_, end, err := agentstorage.Snapshot(ctx, log)
	require.NoError(t, err)
	_, err = log.Raw().Append(ctx, end, func(page agentstorage.Page) ([]json.RawMessage, error) {
		require.Empty(t, page.Entries, "a committed write was taken for a conflict")
		proxy.LoseReply(appendFromOtherHost)
		return []json.RawMessage{[]byte(`"claim"`)}, nil
	})
	require.NoError(t, err)
	kvtest.Holds(t, log, "a", "b", "c", "other", "claim", "other")

	cancelable, cancel := context.WithCancel(ctx)
	proxy.LoseReply(func() {
		cancel()
		<-ctx.Done()
	})
	err = log.Append(cancelable, "d")
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, log.Append(ctx, "e"))
	kvtest.Holds(t, log, "a", "b", "c", "other", "claim", "other", "d", "e")
}

func TestWrite_LostReplyAndEvictedReceipt(t *testing.T) {
	server := redistest.StartReal(t)
	proxy := server.Proxy()
	log := openLog(t, proxy.URL)
	require.NoError(t, log.Append(t.Context(), "a"))
	require.NoError(t, log.Append(t.Context(), "b"))
	proxy.LoseReply(func() { server.Run("DEL", "apeira:receipts") })
	require.ErrorIs(t, log.Append(t.Context(), "c"), agentstorage.ErrOutcomeUnknown)
	kvtest.Holds(t, log, "a", "b", "c")
}

// A replyLosingBackend loses the reply to its next Write if onLost is set.
type replyLosingBackend struct {
	*rediskv.Backend
	proxy  *redistest.Proxy
	onLost func()
}

func (b *replyLosingBackend) Write(ctx context.Context, w kv.Write) (bool, error) {
	if b.onLost != nil {
		b.proxy.LoseReply(b.onLost)
		b.onLost = nil
	}
	return b.Backend.Write(ctx, w)
}

func TestRemove_LostReply(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	proxy, client := server.Proxy(), server.Client()
	backend := &replyLosingBackend{Backend: openBackend(t, proxy.URL), proxy: proxy}
	catalog, log := openCatalogLog(t, backend, "chats", "a")
	otherCatalog, otherLog := openCatalogLog(t, openBackend(t, server.URL), "chats", "a")
	removeLog := func(c *kv.Catalog[string]) bool {
		isRemoved, err := c.Remove(ctx, "a", time.Time{})
		assert.NoError(t, err)
		return isRemoved
	}

	require.NoError(t, log.Append(ctx, "old"))
	backend.onLost = func() { assert.False(t, removeLog(otherCatalog)) }
	require.True(t, removeLog(catalog))
	require.Empty(t, client.Keys(ctx, "*").Val())

	require.NoError(t, log.Append(ctx, "old"))
	backend.onLost = func() { assert.NoError(t, otherLog.Append(ctx, "new")) }
	require.True(t, removeLog(catalog))
	kvtest.Holds(t, log, "new")
	require.Greater(t, client.PTTL(ctx, "chats:a:receipts").Val(), 30*time.Minute, "the removal's short expiry remains")

	require.NoError(t, log.Append(ctx, "next"))
	proxy.LoseReply(func() {
		assert.True(t, removeLog(otherCatalog))
		assert.NoError(t, otherLog.Append(ctx, "recreated"))
	})
	require.ErrorIs(t, log.Append(ctx, "removed"), agentstorage.ErrOutcomeUnknown)
	kvtest.Holds(t, log, "recreated")
}

func TestWrite_ScriptFailsAfterAChange(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	server.Run("ACL", "SETUSER", "agent", "on", ">secret", "~apeira:*", "+@all")
	log := openLog(t, "redis://agent:secret@"+server.Addr)
	require.NoError(t, log.Append(ctx, "a"))
	server.Run("ACL", "SETUSER", "agent", "-hset")
	require.ErrorIs(t, log.Append(ctx, "b"), agentstorage.ErrOutcomeUnknown)
	kvtest.Holds(t, log, "a", "b")
}

func TestRetry_Restart(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), redistest.StartReal(t)
	log := openLog(t, server.URL+"?dialer_retries=1")
	require.NoError(t, log.Append(ctx, "a"))
	server.Run("SCRIPT", "FLUSH")
	require.NoError(t, log.Append(ctx, "b"))
	server.Restart()
	require.NoError(t, log.Append(ctx, "c"))
	kvtest.Holds(t, log, "a", "b", "c")
	server.Kill()
	err := log.Append(ctx, "unsent")
	require.Error(t, err)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
}

// Each fault lasts until the server has refused more calls than go-redis would retry.
func TestRetry_EveryCallWaitsForTheServer(t *testing.T) {
	type faultFunc func(t *testing.T, server *redistest.Server) (resolve func())
	for code, startFault := range map[string]faultFunc{
		"READONLY": func(t *testing.T, server *redistest.Server) func() {
			stopped := redistest.StartReal(t)
			stopped.Kill()
			host, port, _ := strings.Cut(stopped.Addr, ":")
			server.Run("REPLICAOF", host, port)
			return func() { server.Run("REPLICAOF", "NO", "ONE") }
		},
		"BUSY": func(t *testing.T, server *redistest.Server) func() {
			server.Run("CONFIG", "SET", "lua-time-limit", "1")
			client := server.Client()
			go client.Eval(t.Context(), "while true do end", nil)
			waitUntil(t, func() bool { return client.Ping(t.Context()).Err() != nil })
			return func() { server.Run("SCRIPT", "KILL") }
		},
		"LOADING": func(t *testing.T, server *redistest.Server) func() {
			if getInfoCounter(server, "server", "redis_version:") < 7 {
				t.Skip("Redis 6.2 has no setting that keeps it responsive while it loads a small file")
			}
			server.Run("EVAL", "for i = 1, 2000 do redis.call('SETRANGE', i, 1100, 'x') end return 0", 0)
			server.Run("SAVE")
			server.RestartWithoutWaiting("--appendonly", "no", "--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024")
			return func() { server.Run("CONFIG", "SET", "key-load-delay", "0") }
		},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			ctx, server := t.Context(), redistest.StartReal(t, "--rdbcompression", "no")
			proxy := server.Proxy()
			catalog, log := openCatalogLog(t, openBackend(t, proxy.URL+"?durability=none&min_idle_conns=10"), "chats", "a")
			require.NoError(t, log.Append(ctx, "a"))
			resolve := startFault(t, server)
			proxy.Replies.Store(0)
			var calls sync.WaitGroup
			calls.Go(func() { assert.NoError(t, log.Append(ctx, "b")) })
			calls.Go(func() {
				_, err := log.Read(ctx)
				assert.NoError(t, err)
			})
			calls.Go(func() {
				for _, err := range catalog.List(ctx, "") {
					assert.NoError(t, err)
				}
			})
			waitUntil(t, func() bool { return proxy.Replies.Load() >= 30 })
			resolve()
			calls.Wait()
			kvtest.Holds(t, log, "a", "b")
			require.Positive(t, getInfoCounter(server, "errorstats", code+":count="))
		})
	}
}

func TestTurn_WaitHonorsLockTimeoutAndContext(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), redistest.StartReal(t)
	log := openLog(t, server.URL, kv.LockTimeout(100*time.Millisecond))
	require.NoError(t, log.Append(ctx, "a"))
	_, end, err := agentstorage.Snapshot(ctx, log)
	require.NoError(t, err)
	server.Run("SET", "apeira:turn", "another writer")
	requireNotCommitted(t, log.Append(ctx, "blocked"), agentstorage.ErrLocked)
	_, err = agentstorage.AppendIf(ctx, log, end, "blocked")
	requireNotCommitted(t, err, agentstorage.ErrLocked)
	require.ErrorContains(t, err, "LockTimeout (100ms)")
	server.WaitForReply("0", "EXISTS", "apeira:queue")

	cancelable, cancel := context.WithCancel(ctx)
	go func() {
		server.WaitForReply("blocked_clients:1", "INFO", "clients")
		cancel()
	}()
	_, err = agentstorage.AppendIf(cancelable, openLog(t, server.URL), end, "canceled")
	requireNotCommitted(t, err, context.Canceled)

	server.Run("PEXPIRE", "apeira:turn", 50) // as if its holder had died
	_, err = agentstorage.AppendIf(ctx, openLog(t, server.URL), end, "b")
	require.NoError(t, err)
	kvtest.Holds(t, log, "a", "b")
}

func TestTurn_CompactBesideBusyHosts(t *testing.T) {
	ctx, backends := t.Context(), openHosts(t, redistest.Start(t).URL)
	var (
		writers     sync.WaitGroup
		isStopping  atomic.Bool
		appendCount atomic.Int64
	)
	for _, backend := range backends[1:] {
		log := kvtest.Strings(t, backend)
		writers.Go(func() {
			for !isStopping.Load() && assert.NoError(t, log.Append(ctx, "a")) {
				appendCount.Add(1)
			}
		})
	}
	log := kvtest.Strings(t, backends[0])
	for range 10 {
		assert.NoError(t, agentstorage.Compact(ctx, log, agentstorage.Start, "summary"))
	}
	isStopping.Store(true)
	writers.Wait()
	kvtest.Holds(t, log, slices.Concat(slices.Repeat([]string{"summary"}, 10), slices.Repeat([]string{"a"}, int(appendCount.Load())))...)
}
