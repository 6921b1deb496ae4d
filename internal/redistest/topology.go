package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Pair is a primary and its replica.
type Pair struct{ Primary, Replica *Server }

// StartPair returns once the replica is synchronized.
func StartPair(t testing.TB, args ...string) *Pair {
	t.Helper()
	p := &Pair{Primary: StartReal(t, args...), Replica: StartReal(t, args...)}
	p.ReplicateThrough(p.Primary.Addr)
	return p
}

// ReplicateThrough connects the replica to the primary at an address, such as
// that of a [Proxy].
func (p *Pair) ReplicateThrough(address string) {
	host, port := splitAddress(address)
	p.Replica.Run("REPLICAOF", host, port)
	p.waitForReplication()
}

// waitForReplication returns once the replica has acknowledged a new write.
func (p *Pair) waitForReplication() {
	t := p.Primary.t
	p.Replica.WaitForReply("master_link_status:up", "INFO", "replication")
	p.Primary.WaitForReply("state=online", "INFO", "replication")
	pipeline := p.Primary.adminClient.Pipeline()
	pipeline.Publish(t.Context(), "barrier", "") // it is replicated, and creates no key
	pipeline.Do(t.Context(), "WAIT", 1, 1000)
	_, err := pipeline.Exec(t.Context())
	require.NoError(t, err)
}

// StartCluster returns the three primaries of a new Cluster, which takes
// about two seconds to form.
func StartCluster(t testing.TB, args ...string) []*Server {
	t.Helper()
	const primaryCount, slotCount = 3, 16384
	var nodes []*Server
	for i := range primaryCount {
		node := startClusterNode(t, args)
		require.NoError(t, node.Client().ClusterAddSlotsRange(t.Context(), i*slotCount/primaryCount, (i+1)*slotCount/primaryCount-1).Err())
		node.Run("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		node.meetNodes(nodes)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

func startClusterNode(t testing.TB, args []string) *Server {
	t.Helper()
	return StartReal(t, slices.Concat([]string{"--cluster-enabled", "yes"}, args)...)
}

func (s *Server) meetNodes(others []*Server) {
	for _, other := range others {
		host, port := splitAddress(other.Addr)
		s.Run("CLUSTER", "MEET", host, port)
	}
}

// A Cluster has three primaries with a replica each, and short timeouts.
type Cluster struct {
	URL    string
	Shards []*Pair
}

// StartReplicatedCluster returns once every replica could be promoted.
func StartReplicatedCluster(t testing.TB) *Cluster {
	t.Helper()
	args := []string{"--cluster-node-timeout", "1000", "--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no"}
	nodes := StartCluster(t, args...)
	c := &Cluster{URL: fmt.Sprintf("%s?addr=%s&addr=%s", nodes[0].URL, nodes[1].Addr, nodes[2].Addr)}
	for _, primary := range slices.Clone(nodes) {
		replica := startClusterNode(t, args)
		replica.meetNodes(nodes)
		nodes = append(nodes, replica)
		c.Shards = append(c.Shards, &Pair{Primary: primary, Replica: replica})
	}
	for _, shard := range c.Shards {
		primaryID := shard.Primary.Run("CLUSTER", "MYID")
		shard.Replica.WaitForReply(primaryID, "CLUSTER", "NODES")
		shard.Replica.Run("CLUSTER", "REPLICATE", primaryID)
	}
	for _, shard := range c.Shards {
		c.waitUntilHealthy(shard)
	}
	return c
}

// waitUntilHealthy returns once every node knows the shard's roles.
func (c *Cluster) waitUntilHealthy(shard *Pair) {
	shard.waitForReplication()
	role := "slave " + shard.Primary.Run("CLUSTER", "MYID")
	for _, other := range c.Shards {
		for _, node := range []*Server{other.Primary, other.Replica} {
			node.waitUntil(func(reply string) bool { return strings.Contains(reply, role) && !strings.Contains(reply, "fail") }, "CLUSTER", "NODES")
			node.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
		}
	}
}

// Failover kills a shard's primary, and waits until its replica has replaced it.
func (c *Cluster) Failover(shard *Pair) {
	shard.Primary.Kill()
	shard.Primary, shard.Replica = shard.Replica, shard.Primary
	shard.Primary.WaitForReply("role:master", "INFO", "replication")
	shard.Primary.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
}

// RestartReplica brings back the server that Failover killed, as a replica.
func (c *Cluster) RestartReplica(shard *Pair) {
	shard.Replica.Restart()
	c.waitUntilHealthy(shard)
}

// A Sentinel monitors a [Pair], with short timeouts.
type Sentinel struct {
	// URL reaches whichever server is the primary.
	URL string
	*Pair

	monitor *Server
}

const masterName = "main"

// StartSentinel returns once the replica could be promoted. args are those of
// the primary and the replica.
func StartSentinel(t testing.TB, args ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{Pair: StartPair(t, args...)}
	host, primaryPort := splitAddress(s.Primary.Addr)
	s.monitor = startServer(t, func(directory, port string) []string {
		path := filepath.Join(directory, "sentinel.conf")
		config := fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 1\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n",
			masterName, host, primaryPort)
		require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
		return []string{path, "--sentinel", "--port", port}
	})
	// Redis 6.2 lacks this command, and only fails over more slowly.
	_, _ = s.monitor.send("SENTINEL", "DEBUG", "INFO-PERIOD", 250, "PING-PERIOD", 250, "PUBLISH-PERIOD", 250)
	s.waitUntilPromotable()
	s.URL = s.monitor.URL + "?master_name=" + masterName
	return s
}

func (s *Sentinel) waitUntilPromotable() {
	s.monitor.waitUntil(func(reply string) bool {
		return strings.Contains(reply, "master-link-status:ok") && !strings.Contains(reply, "s_down") && !strings.Contains(reply, "disconnected")
	}, "SENTINEL", "REPLICAS", masterName)
}

// Failover kills the primary, and waits until the replica has replaced it.
func (s *Sentinel) Failover() {
	s.Primary.Kill()
	s.waitForPromotion()
}

// Switchover promotes the replica while the primary keeps running.
func (s *Sentinel) Switchover() {
	s.monitor.Run("SENTINEL", "FAILOVER", masterName)
	s.waitForPromotion()
}

func (s *Sentinel) waitForPromotion() {
	s.Primary, s.Replica = s.Replica, s.Primary
	_, port := splitAddress(s.Primary.Addr)
	s.monitor.WaitForReply(" port:"+port, "SENTINEL", "MASTER", masterName)
}

// RestartReplica brings back the server that Failover killed, as a replica.
func (s *Sentinel) RestartReplica() {
	host, port := splitAddress(s.Primary.Addr)
	s.Replica.Restart("--replicaof", host, port)
	s.waitForReplication()
	s.waitUntilPromotable()
}
