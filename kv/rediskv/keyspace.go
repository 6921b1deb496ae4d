package rediskv

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A keyspace gives keys and channels the names that they have on the server.
type keyspace struct {
	isSharded bool
	// hasShardedPubSub is set on a Cluster whose version has SPUBLISH. There,
	// PUBLISH would go to every node.
	hasShardedPubSub bool
}

// shardCount is how many hash tags the logs on a Cluster are spread over. A
// fixed set lets each tag have its part of an index, which a script can then
// change together with a log.
const shardCount = 256

var hashTags = func() (tags [shardCount]string) {
	for i := range tags {
		tags[i] = fmt.Sprintf("{%02x}", i)
	}
	return tags
}()

func (k keyspace) getShard(logPrefix string) int {
	if !k.isSharded {
		return 0
	}
	return int(crc32.ChecksumIEEE([]byte(logPrefix)) % shardCount)
}

// getHashTag returns what precedes the keys of a log. Redis hashes only the
// first pair of braces, so those in a prefix have no effect.
func (k keyspace) getHashTag(logPrefix string) string {
	if !k.isSharded {
		return ""
	}
	return hashTags[k.getShard(logPrefix)]
}

// getChannel returns where a log's writes are announced.
func (k keyspace) getChannel(logPrefix string) string {
	if k.hasShardedPubSub {
		return k.getHashTag(logPrefix) + logPrefix + layout.State
	}
	return logPrefix + layout.State
}

// parseChannel is the inverse of getChannel.
func (k keyspace) parseChannel(channel string) (logPrefix string) {
	if k.hasShardedPubSub {
		_, channel, _ = strings.Cut(channel, "}")
	}
	return strings.TrimSuffix(channel, layout.State)
}

// getKeyspace asks the server once whether it is a Cluster. The client's type
// does not tell, since go-redis also has a ClusterClient for Sentinel.
func (b *Backend) getKeyspace(ctx context.Context) (keyspace, error) {
	if k := b.keyspace.Load(); k != nil {
		return *k, nil
	}
	identity, err := identifyServer(ctx, b.client)
	if err != nil {
		return keyspace{}, err
	}
	k := identity.getKeyspace()
	b.keyspace.Store(&k)
	return k, nil
}

// A serverIdentity is the fields of the reply to HELLO, such as mode, role and version.
type serverIdentity map[string]string

func (s serverIdentity) getKeyspace() keyspace {
	majorText, _, _ := strings.Cut(s["version"], ".")
	majorVersion, _ := strconv.Atoi(majorText) // 0 if unknown
	isCluster := s["mode"] == "cluster"
	return keyspace{isSharded: isCluster, hasShardedPubSub: isCluster && majorVersion >= 7}
}

// identifyServer uses HELLO, which no ACL forbids, and which a server answers
// even while it is loading or busy.
func identifyServer(ctx context.Context, client redis.UniversalClient) (serverIdentity, error) {
	reply, err := awaitResult(ctx, noGracePeriod, func(ctx context.Context) (any, error) { return client.Do(ctx, "hello").Result() })
	identity := serverIdentity{}
	switch fields := reply.(type) {
	case map[any]any:
		for name, value := range fields {
			identity[fmt.Sprint(name)] = fmt.Sprint(value)
		}
		return identity, nil
	case []any:
		for i := 0; i+1 < len(fields); i += 2 {
			identity[fmt.Sprint(fields[i])] = fmt.Sprint(fields[i+1])
		}
		return identity, nil
	}
	// A server may lack HELLO, but one that lacks AUTH has refused the connection.
	isUnsupported := redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "wrong number of arguments")
	err = translateError(err)
	if err != nil && (!isUnsupported || strings.Contains(err.Error(), "auth")) {
		return nil, err
	}
	if _, isCluster := client.(clusterClient); isCluster {
		identity["mode"] = "cluster"
	}
	return identity, nil
}

// A clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	ReloadState(ctx context.Context)
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
}

// sentinelAddress is the Options.Addr of a client from redis.NewFailoverClient.
const sentinelAddress = "FailoverClient"

// hasFailover reports whether the client finds a new primary by itself.
func (b *Backend) hasFailover() bool {
	switch client := b.client.(type) {
	case clusterClient:
		return true
	case *redis.Client:
		return client.Options().Addr == sentinelAddress
	}
	return false
}

// findNode returns the client of the primary that has key, or nil if b.client
// has a single primary.
func (b *Backend) findNode(ctx context.Context, key string) (*redis.Client, error) {
	switch client := b.client.(type) {
	case clusterClient:
		return client.MasterForKey(ctx, key)
	case *redis.Ring:
		return client.GetShardClientForKey(key)
	}
	return nil, nil //nolint:nilnil // documented above
}

// getNodeClient returns the client for a result of findNode.
func (b *Backend) getNodeClient(node *redis.Client) redis.UniversalClient {
	if node == nil {
		return b.client
	}
	return node
}
