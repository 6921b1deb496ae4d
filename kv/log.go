package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A log is the agentstorage.RawLog of one prefix. It has the logic that every
// backend shares, and leaves locking and commits to its engine.
//
// Every write has three stages, which runWrite repeats after a conflict:
//
//  1. Read a view: the head, the state record and the last segment's size.
//  2. Build a Write from the view and the new entries.
//  3. Commit it. The atomic engine makes one compare-and-swap on the view. The
//     basic engine holds a lock instead, and applies the ops one at a time.
//
// A replacement larger than memory first stages its segments under other keys.
//
// Invariants:
//
//   - Segments 1 to head exist and are non-empty JSON arrays. No reader looks
//     above the head.
//   - Within one generation, entries are only appended. A cursor holds the
//     generation and a checksum of its segment, so it never selects other entries.
//   - An error other than ErrOutcomeUnknown means that readers see no change.
//
// Lock order: the process lock of the prefix, then the lock in the store (the
// turn on a server, or the lease on a three-method backend). Neither is held
// while Edit.With runs, or while a replacement waits for the staging keys.
type log struct {
	config
	engine engine

	headKey, stateKey, stagingKey string

	// lastView is how this handle last saw the log end. It saves a round trip,
	// and shows when the store has lost entries.
	lastView atomic.Pointer[view]
}

var (
	_ agentstorage.RawLog             = (*log)(nil)
	_ agentstorage.BackwardReader     = (*log)(nil)
	_ agentstorage.CapabilityReporter = (*log)(nil)
)

// An engine is the part of a log that depends on whether its backend is Atomic.
type engine interface {
	getCapabilities() agentstorage.Capabilities
	wait(ctx context.Context, at agentstorage.Cursor) error

	// The read methods need either lock, and the others the writer's.
	lockReader(ctx context.Context) (unlock func(), err error)
	lockWriter(ctx context.Context) (unlock func(), err error)

	// get is Atomic.Get.
	get(ctx context.Context, spans []Span, limit int) ([]Part, error)
	// readEnd is layout.Server.ReadEnd.
	readEnd(ctx context.Context, segment, offset int) (layout.End, error)
	// detectRollback returns ErrRolledBack if current lacks entries of previous.
	detectRollback(ctx context.Context, previous, current *view) error
	// findTail returns the end of the log. With mayBeStale it may skip the read,
	// since the commit will detect that the log has changed.
	findTail(ctx context.Context, mayBeStale bool) (tail, error)

	// commitAppend writes entries after t. It returns no cursor on a conflict.
	commitAppend(ctx context.Context, s *writeSession, t tail, entries []json.RawMessage) (agentstorage.Cursor, error)
	// commitStaging applies a Write that changes only staging keys.
	commitStaging(ctx context.Context, w Write) (bool, error)
	// prepareConditionalWrite precedes the read that a commit depends on. isLarge
	// says that a conflict would waste much data.
	prepareConditionalWrite(ctx context.Context, s *writeSession, isLarge bool) error
	// commitReplacement replaces the log that v saw.
	commitReplacement(ctx context.Context, s *writeSession, v *view, r *replacement, obsolete obsoleteKeys) (bool, error)
}

func newLog(backend Backend, c config) *log {
	if atomicBackend, isAtomic := backend.(Atomic); isAtomic {
		return newAtomicEngine(atomicBackend, c).log
	}
	return newBasicEngine(backend, c).log
}

func newLogWithEngine(c config, e engine) *log {
	return &log{
		config:     c,
		engine:     e,
		headKey:    c.prefix + layout.Head,
		stateKey:   c.prefix + layout.State,
		stagingKey: c.prefix + layout.Staging,
	}
}

func (l *log) Capabilities() agentstorage.Capabilities { return l.engine.getCapabilities() }

// getBackendCapabilities returns what every log on backend has.
func getBackendCapabilities(backend Backend) agentstorage.Capabilities {
	capabilities := agentstorage.Capabilities{ReadDuringReplace: true}
	if reporter, ok := backend.(agentstorage.CapabilityReporter); ok {
		reported := reporter.Capabilities()
		capabilities.GroupCommit = reported.GroupCommit
		capabilities.Now = reported.Now
	}
	return capabilities
}

func (l *log) Wait(ctx context.Context, at agentstorage.Cursor) error { return l.engine.wait(ctx, at) }

func (l *log) segmentKey(number int) string { return layout.Segment(l.prefix, number) }

func (l *log) getValue(ctx context.Context, key string) (Part, error) {
	parts, err := l.engine.get(ctx, []Span{{Key: key}}, 0)
	if err != nil {
		return Part{}, err
	}
	return parts[0], nil
}

// wrapError adds the operation and the prefix to err, unless it is nil or has them.
func (l *log) wrapError(op string, err error) error { return driver.WrapError(op, l.prefix, 0, err) }

// newKeyError locates a problem with the value at key.
func newKeyError(key string, err error) error {
	if errors.Is(err, agentstorage.ErrCorrupt) {
		err = fmt.Errorf("%w; restore the key from a backup, or Clear the log", err)
	}
	return &agentstorage.Error{Op: "read", Path: key, Err: err}
}

func newMissingKeyError(key string) error {
	return newKeyError(key, fmt.Errorf("%w: the key is missing, as if evicted or deleted", agentstorage.ErrCorrupt))
}
