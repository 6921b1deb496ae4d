// Package jsonfile keeps a log as one JSON array, indented by two spaces, as
// Apeira writes it. Every append rewrites the file, so it suits short logs
// that people read; package jsonl suits the rest. Any number of processes may
// share the file. Importing the package registers the location scheme json.
//
// Beside the log are the side files .lock, which also holds what makes cursors
// safe, and, during a write, .rewrite.
package jsonfile

import (
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

// An Option configures [Open].
type Option func(*logfile.Config)

// LockTimeout sets how long a call waits for the file's lock before it fails
// with ErrLocked. The default is 30 seconds.
func LockTimeout(d time.Duration) Option { return func(c *logfile.Config) { c.LockTimeout = d } }

// MaxEntrySize sets the largest entry, in bytes of compact JSON, that is
// written or read. The default is 128 MiB. The file may be eight times as large, or 1 GiB if that is more.
func MaxEntrySize(bytes int) Option { return func(c *logfile.Config) { c.MaxEntrySize = bytes } }

// Open returns the log at path. A missing or empty file is an empty log:
// nothing is created until the first write, and an idle log holds no file descriptor.
func Open[T any](path string, opts ...Option) (*agentstorage.Handle[T], error) {
	l, err := openLog(path, opts...)
	if err != nil {
		return nil, err
	}
	return agentstorage.Typed[T](l, agentstorage.MaxEntrySize(l.MaxEntrySize))
}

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
