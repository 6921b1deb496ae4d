package logset

import (
	"context"
	"errors"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"

	// These backends register their schemes.
	_ "github.com/agentstorage/agentstorage/jsonfile"
	_ "github.com/agentstorage/agentstorage/jsonl"
	_ "github.com/agentstorage/agentstorage/kv/boltkv"
	_ "github.com/agentstorage/agentstorage/kv/rediskv"
	_ "github.com/agentstorage/agentstorage/mem"
)

// Open opens the set at a location, such as:
//
//	data/chats                        a directory of JSON Lines files
//	mem:                              a new, empty set in memory
//	bolt:data/chats.db?prefix=chats   a bbolt file, for one process at a time
//	redis://host:6379/0?prefix=chats  Redis, by any URL that rediskv.Open takes
//
// Any other scheme needs an import of the package that registers it with
// [driver.Register], such as postgres. A location that is malformed or has an
// unknown parameter is an fs.ErrInvalid error.
func Open[T any](ctx context.Context, location string, opts ...Option) (*Set[T], error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	parsed, err := driver.Parse(location, driver.KindSet)
	if err != nil {
		return nil, err
	}
	catalog, err := parsed.OpenCatalog(ctx, config.Options)
	if err != nil {
		return nil, err
	}
	return newSet[T](catalog, config, catalog.Close), nil
}

// New returns the set of a catalog's logs. It borrows the catalog: close the
// set first, and then the catalog.
func New[T any](catalog driver.Catalog, opts ...Option) (*Set[T], error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if catalog == nil {
		return nil, base.Invalidf("logset.New: the catalog is nil")
	}
	return newSet[T](catalog, config, func() error { return nil }), nil
}

// OpenLog opens the single log at a location, such as "chat.jsonl",
// "bolt:x.db?prefix=p" or a Redis URL. Closing it releases the backend.
func OpenLog[T any](ctx context.Context, location string, opts ...Option) (*agentstorage.Handle[T], error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	parsed, err := driver.Parse(location, driver.KindLog)
	if err != nil {
		return nil, err
	}
	raw, release, err := parsed.OpenLog(ctx, config.Options)
	if err != nil {
		return nil, err
	}
	handle, err := newHandle[T](raw, config, agentstorage.OnClose(release))
	if err != nil {
		return nil, errors.Join(err, release())
	}
	return handle, nil
}

// newHandle applies config to a backend's log.
func newHandle[T any](raw agentstorage.RawLog, config config, opts ...agentstorage.Option) (*agentstorage.Handle[T], error) {
	opts = append(opts, agentstorage.MaxEntrySize(config.MaxEntrySize), agentstorage.CheckKey())
	if config.ReadOnly {
		opts = append(opts, agentstorage.ReadOnly())
	}
	handle, err := agentstorage.Typed[T](raw, opts...)
	if err != nil || config.getTransform() == nil {
		return handle, err
	}
	return agentstorage.WithTransform(handle, config.getTransform(), agentstorage.OnClose(handle.Close))
}
