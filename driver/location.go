package driver

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

// An Opener parses a location of its scheme, given as the user wrote it. It
// does no I/O, and refuses an unknown parameter with an fs.ErrInvalid error.
// No error may quote a password.
type Opener func(location string, kind Kind) (Location, error)

// Kind is what a location is expected to name. An opener may ignore it.
type Kind int

const (
	// KindSet is a catalog of logs.
	KindSet Kind = iota
	// KindLog is a single log.
	KindLog
	// KindProject is a catalog of one project's item stores.
	KindProject
)

// Sharing is who can use a location at one time.
type Sharing int

const (
	// SingleProcess data is owned by one process at a time. Projects refuse it.
	SingleProcess Sharing = iota
	// MultiProcess data keeps the contract among any number of processes.
	MultiProcess
	// InMemory data ends with its catalog. Projects and the command refuse it.
	InMemory
)

// A Location is a parsed location, and the means to open it.
type Location struct {
	// Name is the location in a normal form, without credentials or client
	// settings. Messages show it, and a project stores it to detect agents that
	// disagree on where a store is.
	Name string
	// Scheme is set by [Parse].
	Scheme string
	// Path is the local file or directory that holds the data, if any.
	Path    string
	Sharing Sharing

	// OpenCatalog opens the location as a catalog.
	OpenCatalog func(ctx context.Context, options Options) (Catalog, error)
	// OpenLog opens a location of [KindLog]. The caller calls release once, when
	// it has finished with the log. If an opener leaves OpenLog nil, the log is
	// the one with [DefaultLogID] in the catalog.
	OpenLog func(ctx context.Context, options Options) (log agentstorage.RawLog, release func() error, err error)
}

// DefaultLogID names the single log of a backend that has only catalogs.
const DefaultLogID = "default"

// Options are the settings that a caller passes to a backend. Start from
// [DefaultOptions].
type Options struct {
	// MaxEntrySize is the largest entry, in bytes. The caller enforces it; a
	// backend uses it to stop reading an oversized entry early.
	MaxEntrySize int
	// LockTimeout bounds each wait for a lock.
	LockTimeout time.Duration
	// Logger receives reports of what the backend recovers from.
	Logger *slog.Logger
	// ReadOnly states that the caller will not write, so that the backend can
	// take a shared lock and must create nothing.
	ReadOnly bool
	// MustExist makes opening fail with fs.ErrNotExist if the log, or the
	// catalog's file or directory, does not exist.
	MustExist bool
}

// DefaultOptions returns the default limits and slog.Default.
func DefaultOptions() Options {
	return Options{MaxEntrySize: base.DefaultMaxEntrySize, LockTimeout: base.DefaultLockTimeout, Logger: slog.Default()}
}

// OpenCatalogLog opens the location's catalog, and in it the log with an ID.
// release closes the catalog.
func (l Location) OpenCatalogLog(ctx context.Context, id string, options Options) (log agentstorage.RawLog, release func() error, err error) {
	if err := ValidateID(id); err != nil {
		return nil, nil, err
	}
	catalog, err := l.OpenCatalog(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	if options.MustExist {
		_, err = catalog.Stat(ctx, id)
	}
	if err == nil {
		log, err = catalog.OpenLog(id)
	}
	if err != nil {
		return nil, nil, errors.Join(err, catalog.Close())
	}
	return log, catalog.Close, nil
}
