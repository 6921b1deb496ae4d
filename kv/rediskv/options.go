package rediskv

import (
	"log/slog"
	"math"
	"time"
)

// An Option configures a [Backend]. In [Open], a URL parameter overrides the
// option for the same setting.
type Option func(*config)

// durability is what must keep a write before the backend accepts a server.
type durability int

const (
	durabilityAOF durability = iota
	durabilityReplica
	durabilityNone
)

// allReplicas is the replicaLimit that waits for every connected replica.
const allReplicas = math.MaxInt32

type config struct {
	durability         durability
	replicaLimit       int
	replicationTimeout time.Duration
	logger             *slog.Logger
}

func newConfig(opts []Option) config {
	c := config{replicaLimit: allReplicas, replicationTimeout: 3 * time.Second, logger: slog.Default()}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// ReplicaDurability accepts a connected replica in place of the append-only
// file, which some managed services do not offer. In a URL it is
// durability=replica.
func ReplicaDurability() Option { return func(c *config) { c.durability = durabilityReplica } }

// NoDurability writes to any server and waits for no replica. A restart, an
// eviction or a failover can then lose acknowledged writes. In a URL it is
// durability=none.
func NoDurability() Option { return func(c *config) { c.durability = durabilityNone } }

// Replicas makes a write wait for at most count replicas. The default is all
// that are connected; with fewer, a failover to one of the others can lose
// acknowledged writes. In a URL it is replicas=count.
func Replicas(count uint16) Option { return func(c *config) { c.replicaLimit = int(count) } }

// Logger sets where the backend reports a server whose settings it cannot
// check. The default, also for nil, is slog.Default.
func Logger(logger *slog.Logger) Option {
	return func(c *config) {
		if logger != nil {
			c.logger = logger
		}
	}
}
