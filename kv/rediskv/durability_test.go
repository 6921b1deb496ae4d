package rediskv_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"regexp"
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

func TestDurability_UnsafeServerIsRefused(t *testing.T) {
	noAOF, eviction := []string{"--appendonly", "no"}, []string{"--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"}
	for name, args := range map[string][]string{"NoAOF": noAOF, "Eviction": eviction, "Both": append(noAOF, eviction...)} {
		t.Run(name, func(t *testing.T) {
			ctx, server := t.Context(), redistest.StartReal(t, args...)
			require.NoError(t, openLog(t, server.URL+"?durability=none").Append(ctx, "a"))
			backend := openBackend(t, server.URL)
			log := kvtest.Strings(t, backend)
			kvtest.Holds(t, log, "a")
			requireNotCommitted(t, log.Clear(ctx), rediskv.ErrNotDurable)
			requireNotCommitted(t, backend.SetItem(ctx, "key", []byte("value")), rediskv.ErrNotDurable)
			err := log.Append(ctx, "refused")
			requireNotCommitted(t, err, rediskv.ErrNotDurable)
			require.ErrorContains(t, err, "durability=none")

			_, port, _ := strings.Cut(server.Addr, ":")
			for _, match := range regexp.MustCompile("redis-cli -p "+port+" config set (\\S+) (\\w+)").FindAllStringSubmatch(err.Error(), -1) {
				server.Run("CONFIG", "SET", match[1], match[2])
			}
			require.NoError(t, log.Append(ctx, "b"), "after the commands in %q", err)
			kvtest.Holds(t, log, "a", "b")
		})
	}
}

func TestDurability_SettingsAreCheckedAgain(t *testing.T) {
	server := redistest.StartReal(t, "--maxmemory-policy", "allkeys-lru") // harmless without a limit
	log := openLog(t, server.URL)
	require.NoError(t, log.Append(t.Context(), "a"))
	server.Run("CONFIG", "SET", "appendonly", "no")
	waitUntil(t, func() bool { return log.Append(t.Context(), "b") != nil })
	requireNotCommitted(t, log.Append(t.Context(), "c"), rediskv.ErrNotDurable)
}

func TestDurability_ReplicaInPlaceOfAOF(t *testing.T) {
	pair := redistest.StartPair(t, "--appendonly", "no")
	requireNotCommitted(t, openLog(t, pair.Primary.URL).Append(t.Context(), "refused"), rediskv.ErrNotDurable)
	log := kvtest.Strings(t, openBackend(t, pair.Primary.URL, rediskv.ReplicaDurability()))
	require.NoError(t, log.Append(t.Context(), "a"))
	pair.Replica.Kill()
	pair.Primary.WaitForReply("connected_slaves:0", "INFO", "replication")
	err := log.Append(t.Context(), "refused")
	requireNotCommitted(t, err, rediskv.ErrNotDurable)
	require.ErrorContains(t, err, "no replica is online")
}

func TestDurability_WarnsOnceWithoutINFO(t *testing.T) {
	server := redistest.StartReal(t, "--appendonly", "no")
	server.Run("ACL", "SETUSER", "agent", "on", ">secret", "~apeira:*", "resetchannels", "+@all", "-@dangerous")
	var output bytes.Buffer
	backend := openBackend(t, "redis://agent:secret@"+server.Addr, rediskv.Logger(slog.New(slog.NewTextHandler(&output, nil))))
	log := kvtest.Strings(t, backend)
	for range 3 {
		backend.ExpireInspections()
		require.NoError(t, log.Append(t.Context(), "a"))
	}
	require.Equal(t, 1, strings.Count(output.String(), "durability is not checked"))
}

func TestReplication_UnacknowledgedWriteIsUnknown(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pair := &redistest.Pair{Primary: redistest.StartReal(t), Replica: redistest.StartReal(t)}
	link, proxy := pair.Primary.Proxy(), pair.Primary.Proxy()
	backend := openBackend(t, proxy.URL, rediskv.ReplicationTimeout(300*time.Millisecond))
	log := kvtest.Strings(t, backend)
	require.NoError(t, log.Append(ctx, "before the replica"))
	pair.ReplicateThrough(link.Addr)
	link.IsDiscarding.Store(true)

	backend.ExpireInspections()
	err := log.Append(ctx, "first")
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "0 of 1 replicas")
	// The resend goes over a new connection, on which WAIT alone would count nothing.
	proxy.LoseReply(func() {})
	require.ErrorIs(t, log.Append(ctx, "resent"), agentstorage.ErrOutcomeUnknown)
	require.NoError(t, openLog(t, pair.Primary.URL+"?replicas=0").Append(ctx, "not waited for"))
	kvtest.Holds(t, log, "before the replica", "first", "resent", "not waited for")
}

func TestReplication_DeadReplicaDoesNotBlockWrites(t *testing.T) {
	pair := redistest.StartPair(t)
	log := openLog(t, pair.Primary.URL)
	require.NoError(t, log.Append(t.Context(), "a"))
	require.Equal(t, `["a"]`, pair.Replica.Run("GET", "apeira:seg:0000001"))
	pair.Replica.Kill()
	pair.Primary.WaitForReply("connected_slaves:0", "INFO", "replication")
	require.NoError(t, log.Append(t.Context(), "b"))
}

func TestRead_ReplicaIsRefused(t *testing.T) {
	t.Parallel()
	pair := redistest.StartPair(t)
	require.NoError(t, openLog(t, pair.Primary.URL).Append(t.Context(), "a"))
	_, err := rediskv.Open(t.Context(), pair.Replica.URL)
	require.ErrorContains(t, err, "is a replica")

	for _, rule := range []string{"+info", "-info"} {
		pair.Replica.Run("ACL", "SETUSER", "default", rule)
		ctx, cancel := context.WithCancel(t.Context())
		proxy := pair.Replica.Proxy()
		result := make(chan error, 1)
		go func() {
			_, err := kvtest.Strings(t, rediskv.New(proxy.Client())).Read(ctx)
			result <- err
		}()
		waitUntil(t, func() bool { return proxy.Replies.Load() > 10 || len(result) > 0 })
		cancel()
		require.ErrorIs(t, <-result, context.Canceled, "with the rule %s", rule)
	}
}

func TestSentinel_LosesNoAcknowledgedWrite(t *testing.T) {
	for name, changePrimary := range map[string]func(*redistest.Sentinel){
		"Failover": (*redistest.Sentinel).Failover, "Switchover": (*redistest.Sentinel).Switchover,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, sentinel := t.Context(), redistest.StartSentinel(t)
			log := openLog(t, sentinel.URL)
			require.NoError(t, log.Append(ctx, "first"))
			acknowledged := []string{"first"}
			var isStopping atomic.Bool
			var writer sync.WaitGroup
			writer.Go(func() {
				for i := range time.Tick(5 * time.Millisecond) {
					entry := fmt.Sprint(i.UnixNano())
					if log.Append(ctx, entry) == nil {
						acknowledged = append(acknowledged, entry)
					}
					if isStopping.Load() {
						return
					}
				}
			})
			changePrimary(sentinel)
			isStopping.Store(true)
			writer.Wait()
			stored, err := openLog(t, sentinel.Primary.URL).Read(ctx)
			require.NoError(t, err)
			assert.Subset(t, stored, acknowledged)
			require.NoError(t, log.Append(ctx, "last"))
		})
	}
}

func TestRollback_IsReportedOnce(t *testing.T) {
	calls := map[string]func(context.Context, agentstorage.Log[string]) error{
		"Append": func(ctx context.Context, log agentstorage.Log[string]) error { return log.Append(ctx, "refused") },
		"Read": func(ctx context.Context, log agentstorage.Log[string]) error {
			_, err := log.Read(ctx)
			return err
		},
	}
	// Each log has saved entries at the server's snapshot, loses "b", "c" and "z"
	// in a restart, and then gets another host's later entries.
	losses := map[string]struct {
		saved, later []string
		isCompacted  bool
	}{
		"Empty":       {},
		"Shorter":     {saved: []string{"a"}},
		"Diverged":    {saved: []string{"a"}, later: []string{"c", "b", "z", "longer"}},
		"Uncompacted": {saved: []string{"a"}, isCompacted: true},
	}
	ctx, server := t.Context(), redistest.StartReal(t, "--appendonly", "no")
	url := server.URL + "?durability=none"
	var loseEntries, checkLogs []func()
	for lossName, loss := range losses {
		for callName, call := range calls {
			prefix := kv.Prefix(lossName + ":" + callName)
			log := openLog(t, url, prefix)
			require.NoError(t, log.Append(ctx, loss.saved...))
			var end agentstorage.Cursor
			loseEntries = append(loseEntries, func() {
				require.NoError(t, log.Append(ctx, "b", "c", "z"))
				if loss.isCompacted {
					require.NoError(t, agentstorage.Compact(ctx, log, agentstorage.Start, "summary"))
				}
				var err error
				_, end, err = agentstorage.Snapshot(ctx, log)
				require.NoError(t, err)
			})
			checkLogs = append(checkLogs, func() {
				t.Run(lossName+"/"+callName, func(t *testing.T) {
					require.NoError(t, openLog(t, url, prefix).Append(ctx, loss.later...))
					requireNotCommitted(t, call(ctx, log), kv.ErrRolledBack)
					kvtest.Holds(t, log, append(loss.saved, loss.later...)...)
					_, err := agentstorage.AppendIf(ctx, log, end, "stale")
					require.ErrorIs(t, err, agentstorage.ErrConflict)
					require.NoError(t, log.Append(ctx, "new"))
				})
			})
		}
	}
	server.Run("SAVE")
	for _, lose := range loseEntries {
		lose()
	}
	server.Restart()
	for _, check := range checkLogs {
		check()
	}
}

func TestRollback_FlushAll(t *testing.T) {
	server := redistest.Start(t)
	log := openLog(t, server.URL)
	require.NoError(t, log.Append(t.Context(), "a"))
	server.Run("FLUSHALL")
	requireNotCommitted(t, log.Append(t.Context(), "b"), kv.ErrRolledBack)
	kvtest.Holds(t, log)
}

func TestRollback_RemovedLog(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	backend := openBackend(t, server.URL)
	catalog, usedBeforeRestart := openCatalogLog(t, backend, "chats", "a")
	_, idle := openCatalogLog(t, backend, "chats", "a")
	require.NoError(t, usedBeforeRestart.Append(ctx, "a"))
	kvtest.Holds(t, idle, "a")
	_, err := catalog.Remove(ctx, "a", time.Time{})
	require.NoError(t, err)
	kvtest.Holds(t, usedBeforeRestart)

	server.Restart()
	kvtest.Holds(t, usedBeforeRestart)
	// The server is in the state that losing the log would leave.
	err = idle.Append(ctx, "refused")
	requireNotCommitted(t, err, kv.ErrRolledBack)
	require.ErrorContains(t, err, "unless the log was removed from its set")
	kvtest.Holds(t, idle)
}
