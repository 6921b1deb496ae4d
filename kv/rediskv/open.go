package rediskv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/internal/base"
)

// Open connects to the server at a URL, in one of go-redis's forms:
//
//	redis://user:password@host:6379/0
//	rediss://host                             with TLS
//	unix:///run/redis.sock
//	redis://sentinel:26379?master_name=main   add &addr=host:port for more Sentinels
//	redis://node:6379?addr=other:6379         a Cluster; one node is enough
//
// The parameters durability and replicas stand for the options of this package,
// and the others are go-redis's. An unknown parameter is an error. No error
// quotes the URL.
func Open(ctx context.Context, rawURL string, opts ...Option) (*Backend, error) {
	u, err := parseURL(strings.TrimSpace(rawURL))
	if err != nil {
		return nil, wrapOpenError(err)
	}
	e, err := newEndpoint(u, u.Query())
	if err != nil {
		return nil, wrapOpenError(err)
	}
	return e.open(ctx, opts...)
}

func wrapOpenError(err error) error { return fmt.Errorf("open Redis: %w", err) }

func (e *endpoint) open(ctx context.Context, opts ...Option) (*Backend, error) {
	opts = slices.Concat(opts, e.options)
	if err := newConfig(opts).validate(); err != nil {
		return nil, wrapOpenError(err)
	}
	client, identity, err := e.connect(ctx)
	if err != nil {
		return nil, wrapOpenError(err)
	}
	b := New(client, opts...)
	b.ownsClient = true
	b.keyspace.Store(new(identity.getKeyspace()))
	return b, nil
}

// connect returns a client of the type that the server's mode needs.
func (e endpoint) connect(ctx context.Context) (redis.UniversalClient, serverIdentity, error) {
	client := e.newClient()
	identity, err := identifyServer(ctx, client)
	singleClient, isSingle := client.(*redis.Client)
	isDirect := isSingle && singleClient.Options().Addr != sentinelAddress
	switch {
	case err != nil:
	case identity["mode"] == "sentinel":
		err = base.Invalidf("the server is a Sentinel; add ?master_name= and the name of the primary that it monitors")
	case isDirect && identity["mode"] == "cluster":
		err = e.selectClient(parseClusterURL)
	case isDirect && identity["role"] == "replica":
		err = errors.New("the server is a replica, which may lack the latest entries; connect to the primary")
	default:
		return client, identity, nil
	}
	_ = client.Close() // it has written nothing
	if err != nil {
		return nil, nil, err
	}
	return e.connect(ctx)
}
