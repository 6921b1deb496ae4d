// Package kvdriver opens the catalog or the log of a location in a key-value
// backend. It is the part of a driver.Opener that boltkv and rediskv share.
package kvdriver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv"
)

// A Source is a backend and the prefix of a log or catalog in it.
type Source struct {
	Prefix string
	// AcquireBackend opens the backend. The caller calls release once.
	AcquireBackend func(ctx context.Context, options driver.Options) (backend kv.Atomic, release func() error, err error)
	// MissingLogMessage describes a log that Options.MustExist does not find.
	MissingLogMessage string
}

func (s Source) getLogOptions(options driver.Options) []kv.Option {
	return []kv.Option{kv.Prefix(s.Prefix), kv.MaxEntrySize(options.MaxEntrySize), kv.LockTimeout(options.LockTimeout)}
}

// An owningCatalog releases its backend when it is closed.
type owningCatalog struct {
	*kv.RawCatalog
	release func() error
}

func (c owningCatalog) Close() error { return c.release() }

// OpenCatalog is driver.Location.OpenCatalog.
func (s Source) OpenCatalog(ctx context.Context, options driver.Options) (driver.Catalog, error) {
	backend, release, err := s.AcquireBackend(ctx, options)
	if err != nil {
		return nil, err
	}
	catalog, err := kv.NewRawCatalog(backend, s.getLogOptions(options)...)
	if err != nil {
		return nil, errors.Join(err, release())
	}
	return owningCatalog{RawCatalog: catalog, release: release}, nil
}

// OpenLog is driver.Location.OpenLog.
func (s Source) OpenLog(ctx context.Context, options driver.Options) (agentstorage.RawLog, func() error, error) {
	backend, release, err := s.AcquireBackend(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	log, err := kv.NewRawLog(backend, s.getLogOptions(options)...)
	if err == nil && options.MustExist {
		err = s.requireLog(ctx, backend)
	}
	if err != nil {
		return nil, nil, errors.Join(err, release())
	}
	return log, release, nil
}

func (s Source) requireLog(ctx context.Context, backend kv.Atomic) error {
	exists, err := kv.Exists(ctx, backend, kv.Prefix(s.Prefix))
	if err != nil || exists {
		return err
	}
	return fmt.Errorf("%s: %w", s.MissingLogMessage, fs.ErrNotExist)
}
