// Package jsonl keeps a log in a JSON Lines file: one compact entry a line,
// as Apeira and jq read it. An append costs the same at any length, and any
// number of processes may share the file. [OpenCatalog] keeps a set of logs in a
// directory, and importing the package registers the location scheme jsonl.
//
// Beside the log are its side files: .lock, which also holds what makes cursors
// and multi-entry appends safe; .damaged, for torn tails and what [Repair] removed;
// .meta, for a catalog's metadata; and, during a rewrite, .rewrite.
package jsonl

import (
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

// An Option configures [Open], [OpenCatalog] or [Repair].
type Option func(*logfile.Config)

// NoSync skips fsync. Appends still survive the death of the process, but the
// latest may be lost in a power cut.
func NoSync() Option { return func(c *logfile.Config) { c.NoSync = true } }

// LockTimeout sets how long a call waits for the file's lock before it fails
// with ErrLocked. The default is 30 seconds.
func LockTimeout(d time.Duration) Option { return func(c *logfile.Config) { c.LockTimeout = d } }

// MaxEntrySize sets the largest entry, in bytes, that is written or read.
// The default is 128 MiB.
func MaxEntrySize(bytes int) Option { return func(c *logfile.Config) { c.MaxEntrySize = bytes } }

// Logger sets the logger that reports a quarantined torn tail. The default is slog.Default.
func Logger(logger *slog.Logger) Option { return func(c *logfile.Config) { c.Logger = logger } }

// Open returns the log at path. A missing file is an empty log: nothing is
// created until the first write, and an idle log holds no file descriptor.
func Open[T any](path string, opts ...Option) (*agentstorage.Handle[T], error) {
	l, err := openLog(path, opts...)
	if err != nil {
		return nil, err
	}
	return agentstorage.Typed[T](l, agentstorage.MaxEntrySize(l.MaxEntrySize))
}

type log struct {
	*logfile.File
	// fitsEntryType distinguishes a log of arrays from a file that is one JSON array.
	fitsEntryType func(entry json.RawMessage) bool
	corruptLines  *corruptLineSkipper
	lastAppend    atomic.Pointer[appendResult]
}

var (
	_ agentstorage.RawLog             = (*log)(nil)
	_ agentstorage.BackwardReader     = (*log)(nil)
	_ agentstorage.CapabilityReporter = (*log)(nil)
	_ logfile.Inspector               = (*log)(nil)
)

func openLog(path string, opts ...Option) (*log, error) {
	config, err := logfile.NewConfig(opts...)
	if err != nil {
		return nil, err
	}
	file, err := logfile.New(path, config)
	if err != nil {
		return nil, err
	}
	return &log{File: file}, nil
}

// Capabilities implements agentstorage.CapabilityReporter.
func (l *log) Capabilities() agentstorage.Capabilities {
	capabilities := l.File.Capabilities()
	capabilities.UnlockedSync = disk.HasUnlockedSync && !l.NoSync
	return capabilities
}

// BindEntryType is called by agentstorage.Typed, before any other method.
func (l *log) BindEntryType(fitsType func(entry json.RawMessage) bool) { l.fitsEntryType = fitsType }
