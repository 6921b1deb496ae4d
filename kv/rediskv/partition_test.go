package rediskv_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

// The settings are those of docs/redis.md: two replicas, and min-replicas-to-write 1.
func TestPartition_IsolatedPrimaryAcknowledgesNoWrite(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary, promoted, follower := redistest.StartReal(t), redistest.StartReal(t), redistest.StartReal(t)
	link := primary.Proxy()
	for _, replica := range []*redistest.Server{promoted, follower} {
		pair := redistest.Pair{Primary: primary, Replica: replica}
		pair.ReplicateThrough(link.Addr)
	}
	for _, server := range []*redistest.Server{primary, promoted, follower} {
		server.Run("CONFIG", "SET", "min-replicas-to-write", 1)
	}
	require.NoError(t, openLog(t, primary.URL).Append(ctx, "before"))

	// Until its timeouts expire, the primary counts the replicas as online.
	link.IsDiscarding.Store(true)
	isolated := kvtest.Strings(t, openBackend(t, primary.URL, rediskv.ReplicationTimeout(200*time.Millisecond)))
	require.ErrorIs(t, isolated.Append(ctx, "unacknowledged"), agentstorage.ErrOutcomeUnknown)

	primary.Run("CLIENT", "KILL", "TYPE", "replica")
	isolatedCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := startRefusedAppend(isolatedCtx, t, primary, isolated, "refused")
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	kvtest.Holds(t, isolated, "before", "unacknowledged")

	// The new primary delays writes until the other replica follows it.
	promoted.Run("REPLICAOF", "NO", "ONE")
	log := openLog(t, promoted.URL)
	result = startRefusedAppend(ctx, t, promoted, log, "after")
	pair := redistest.Pair{Primary: promoted, Replica: follower}
	pair.ReplicateThrough(promoted.Addr)
	require.NoError(t, <-result)
	kvtest.Holds(t, log, "before", "after")
}

// startRefusedAppend returns once server has refused the append for lack of
// replicas, and the client has retried it.
func startRefusedAppend(ctx context.Context, t *testing.T, server *redistest.Server, log agentstorage.Storage[string], entry string) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- log.Append(ctx, entry) }()
	waitUntil(t, func() bool {
		return len(result) > 0 || getInfoCounter(server, "errorstats", "errorstat_NOREPLICAS:count=") >= 3
	})
	require.Empty(t, result, "the append has returned")
	return result
}
