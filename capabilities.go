package agentstorage

import (
	"context"
	"time"
)

// Capabilities are the optional properties of a [RawLog]. The zero value is
// safe for every backend.
type Capabilities struct {
	// GroupCommit lets [Typed] combine concurrent appends into one call to
	// RawLog.Append, whose context then carries no caller's values. Leave it
	// unset if the backend takes a transaction or an identity from the context.
	GroupCommit bool

	// ReadDuringReplace states that [Edit.With] may call [Page.More] on a page
	// of the log that is being replaced. A rewrite then streams.
	ReadDuringReplace bool

	// Now, if not nil, returns the time on the server that stores the log. An
	// item store times its leases by it, so that hosts need not agree. It is
	// called for every operation, so it should apply a cached clock offset.
	Now func(ctx context.Context) (time.Time, error)

	// Path, if not empty, is the local file that holds the entries as they are
	// read. An item store keeps its checkpoint beside it.
	Path string

	// UnlockedSync states that the backend may fsync an item store's record after
	// it has released its lock. Only jsonl sets it, and a wrapper passes it on with Path.
	UnlockedSync bool

	// The remaining fields are set by this package. A backend leaves them zero,
	// and a wrapper passes them on.

	// MaxEntrySize, if positive, is the largest entry that the log accepts.
	MaxEntrySize int
	// LogID is the log's ID within its set, or empty.
	LogID string
	// Encrypted states that a [Cipher] encrypts the entries.
	Encrypted bool
}

// A CapabilityReporter is a [RawLog] that has [Capabilities]. A RawLog that
// wraps another implements it to pass them on.
type CapabilityReporter interface {
	Capabilities() Capabilities
}

// GetCapabilities returns the capabilities of raw, or the zero value.
func GetCapabilities(raw RawLog) Capabilities {
	reporter, ok := raw.(CapabilityReporter)
	if !ok {
		return Capabilities{}
	}
	return reporter.Capabilities()
}
