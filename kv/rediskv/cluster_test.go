package rediskv_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t)
	runSuites(t, 100, nodes...)
	t.Run("Watch", func(t *testing.T) { checkWatch(t, nodes...) })
	t.Run("ACL", func(t *testing.T) { checkDocumentedACLs(t, nodes...) })
	t.Run("Resharding", func(t *testing.T) { checkResharding(t, nodes) })
}

func TestWatch_WakesOnWrite(t *testing.T) { checkWatch(t, redistest.Start(t)) }

func checkWatch(t *testing.T, servers ...*redistest.Server) {
	watcher, writer := openBackend(t, servers[0].URL), openBackend(t, servers[0].URL)
	for range 8 { // enough for every node, and for several slots on one
		prefix := kvtest.Prefix()
		subscribed, stop := watcher.Watch(prefix)
		<-subscribed
		stop()
		changed, stop := watcher.Watch(prefix)
		require.NoError(t, kvtest.Strings(t, writer, kv.Prefix(prefix)).Append(t.Context(), "a"))
		<-changed
		stop()
	}
	if len(servers) > 1 && getInfoCounter(servers[0], "server", "redis_version:") >= 7 {
		require.Zero(t, getInfoCounter(servers[0], "commandstats", "cmdstat_publish:calls="), "PUBLISH goes to every node")
	}
}

// checkResharding moves a log's slot, and pauses halfway until a read and an
// append have been refused more often than go-redis alone would retry.
func checkResharding(t *testing.T, nodes []*redistest.Server) {
	ctx := t.Context()
	log := openLog(t, nodes[0].URL, kv.Prefix("moving"))
	require.NoError(t, log.Append(ctx, "a"))
	index := slices.IndexFunc(nodes, func(node *redistest.Server) bool { return node.Run("KEYS", "*moving:*") != "[]" })
	sourceNode, destinationNode := nodes[index], nodes[(index+1)%len(nodes)]
	source, destination := sourceNode.Client(), destinationNode.Client()
	headKey := source.Keys(ctx, "*moving:head").Val()[0]
	slot := source.ClusterKeySlot(ctx, headKey).Val()
	setSlot := func(client *redis.Client, state string, node *redis.Client) {
		require.NoError(t, client.Do(ctx, "cluster", "setslot", slot, state, node.ClusterMyID(ctx).Val()).Err())
	}
	host, port, _ := strings.Cut(destinationNode.Addr, ":")
	migrateKey := func(key string) { require.NoError(t, source.Migrate(ctx, host, port, key, 0, time.Minute).Err()) }
	setSlot(destination, "importing", source)
	setSlot(source, "migrating", destination)
	migrateKey(headKey)

	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { assert.NoError(t, log.Append(ctx, "b")) })
	calls.Go(func() {
		_, err := log.Read(ctx)
		assert.NoError(t, err)
	})
	waitUntil(t, func() bool {
		return getInfoCounter(sourceNode, "errorstats", "TRYAGAIN:count=")+getInfoCounter(destinationNode, "errorstats", "TRYAGAIN:count=") >= 10
	})
	for _, key := range source.ClusterGetKeysInSlot(ctx, int(slot), 100_000).Val() {
		migrateKey(key)
	}
	setSlot(destination, "node", destination)
	setSlot(source, "node", destination)
	calls.Wait()
	kvtest.Holds(t, log, "a", "b")
}

func TestCluster_AppendAfterFailover(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartReplicatedCluster(t)
	log := openLog(t, cluster.URL)
	require.NoError(t, log.Append(t.Context(), "a"))
	index := slices.IndexFunc(cluster.Shards, func(shard *redistest.Pair) bool { return shard.Primary.Run("DBSIZE") != "0" })
	cluster.Failover(cluster.Shards[index])
	require.NoError(t, log.Append(t.Context(), "b"))
	kvtest.Holds(t, log, "a", "b")
}
