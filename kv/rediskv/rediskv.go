// Package rediskv stores key-value logs in Redis or Valkey: on one server,
// behind Sentinel, or on a Cluster. Any number of hosts may share a log.
//
// Each write is one script, which commits once even if its reply is lost, and
// returns when the connected replicas have it. A server that would lose writes
// in a restart or an eviction is refused with [ErrNotDurable]; start one with
//
//	redis-server --appendonly yes --appendfsync always
//
// Importing the package registers the schemes redis, rediss and unix.
package rediskv

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// Backend is a [kv.Atomic] on a Redis client. It is safe for concurrent use.
type Backend struct {
	config
	client     redis.UniversalClient
	ownsClient bool

	keyspace atomic.Pointer[keyspace] // nil until the server has reported its mode
	// shards is indexed by keyspace.getShard.
	shards [shardCount]shardState

	writers             writerPool
	subscriber          subscriber
	warnUncheckedServer sync.Once
}

var (
	_ kv.Atomic            = (*Backend)(nil)
	_ kv.RangeLister       = (*Backend)(nil)
	_ layout.ServerBackend = (*Backend)(nil)
)

// New returns a backend on client, which it borrows and never closes. On a
// Cluster that must be a *redis.ClusterClient.
func New(client redis.UniversalClient, opts ...Option) *Backend {
	b := &Backend{config: newConfig(opts), client: client}
	b.subscriber.backend = b
	if _, isRing := client.(*redis.Ring); isRing {
		b.keyspace.Store(&keyspace{isSharded: true})
	}
	return b
}

// Capabilities enables group commit for the backend's logs.
func (b *Backend) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{GroupCommit: true}
}

// Server returns the operations that only package kv calls.
func (b *Backend) Server() layout.Server { return server{b} }

// A server keeps the methods of layout.Server out of Backend's.
type server struct{ *Backend }

// Close stops listening for writes, and closes the client if [Open] made it.
func (b *Backend) Close() error {
	b.subscriber.close()
	if !b.ownsClient {
		return nil
	}
	err := b.client.Close()
	if errors.Is(err, redis.ErrClosed) {
		return nil
	}
	return err
}
