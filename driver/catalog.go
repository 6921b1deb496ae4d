// Package driver is the interface between a backend and the layers above a
// single log. A backend implements [Catalog] and calls [Register]; package
// logset, projects and the agentstorage command then open it by its location.
//
// Package conformance/catalogsuite checks an implementation. Applications do
// not need this package.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

// A Catalog is many raw logs by ID. Its methods are called concurrently, and
// only with IDs that pass [ValidateID]. IDs are compared byte for byte.
//
// A log exists from its first entry or its first UpdateInfo until Remove.
// Reading a log, or clearing one that does not exist, creates nothing.
type Catalog interface {
	// OpenLog returns the log with an ID, whether or not it exists. It does no
	// network I/O. The result is never closed, and stays usable after Remove.
	OpenLog(id string) (agentstorage.RawLog, error)

	// Stat describes a log without reading its entries. The error for a log
	// that does not exist matches fs.ErrNotExist.
	Stat(ctx context.Context, id string) (Info, error)

	// List returns the logs that query selects, in its order. Its cost must
	// not grow with the number of logs outside query.Prefix.
	List(ctx context.Context, query Query) ([]Info, error)

	// UpdateInfo atomically and durably stores the Metadata and Modified that
	// update returns. For a log that does not exist, update receives the current
	// time and no metadata, and the log is created empty. An error from update
	// is returned, and changes nothing. After a conflict update may be called
	// again, and it must not use the catalog.
	//
	// It changes no entry, and cursors stay valid.
	UpdateInfo(ctx context.Context, id string, update func(Info) (Info, error)) error

	// Remove deletes a log's entries and metadata, even if they are corrupt, and
	// reports whether it did. Unless idleSince is zero it keeps a log modified at
	// or after that time, checked atomically with the removal, and it keeps a
	// foreign log with [ErrForeignLog].
	Remove(ctx context.Context, id string, idleSince time.Time) (bool, error)

	// Close releases what the catalog opened. It does not close a client or
	// database that the catalog was given.
	Close() error
}

// A Sweeper is a [Catalog] in which a failed write can leave data that belongs
// to no log. Pruning a set calls it last.
type Sweeper interface {
	// RemoveOrphans deletes such data for IDs that start with prefix, if it was
	// written before idleSince.
	RemoveOrphans(ctx context.Context, prefix string, idleSince time.Time) error
}

// Info describes a log of a [Catalog].
type Info struct {
	ID string
	// Modified is when the entries last changed, to the microsecond or better.
	Modified time.Time
	// Metadata is valid JSON that the catalog stores byte for byte, or nil.
	// Replacing or clearing the entries keeps it.
	Metadata json.RawMessage
	// Foreign reports a log that only other programs have written, which pruning
	// must keep. Only Stat has to set it.
	Foreign bool
}

// ErrForeignLog is the error of a conditional Remove for a log that only other
// programs have written.
var ErrForeignLog = errors.New("the log was written by another program")

// MaxIDSize is the longest ID, in bytes.
const MaxIDSize = 512

// ValidateID returns an fs.ErrInvalid error unless id is UTF-8 text of 1 to
// [MaxIDSize] bytes. Any character is allowed, including NUL.
func ValidateID(id string) error {
	switch {
	case id == "":
		return base.Invalidf("the log's ID is empty")
	case len(id) > MaxIDSize:
		return base.Invalidf("the log's ID is %d bytes long, and the limit is %d", len(id), MaxIDSize)
	case !utf8.ValidString(id):
		return base.Invalidf("the log's ID is not UTF-8 text")
	}
	return nil
}
