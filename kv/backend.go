package kv

import (
	"bytes"
	"context"
	"time"
)

// Backend is a key-value store. Its methods are called concurrently, each must
// be atomic, and a read must see every write that has returned. Package
// conformance/kvsuite checks one.
//
// A backend that takes no transaction or identity from the context can enable
// group commit by implementing agentstorage.CapabilityReporter.
type Backend interface {
	// GetItem returns the value at key, and whether there is one.
	GetItem(ctx context.Context, key string) (value []byte, ok bool, err error)
	// SetItem stores value durably. If it fails and the value may yet be
	// stored later, the error must be agentstorage.ErrOutcomeUnknown, a
	// timeout, or that of ctx.
	SetItem(ctx context.Context, key string, value []byte) error
	// RemoveItem removes key. It is no error if there is none.
	RemoveItem(ctx context.Context, key string) error
}

// Atomic is the optional extension of [Backend]. With it a log can be shared
// by every process that reaches the store, has cursors and conditional writes,
// and transfers only the bytes that are new.
type Atomic interface {
	Backend

	// Get returns a part for each span, in order. The spans of one log are
	// read at one moment. If limit is positive, Get may omit the spans that
	// remain once it has that many bytes.
	Get(ctx context.Context, spans []Span, limit int) ([]Part, error)

	// Write applies w exactly once and atomically if its checks hold, and
	// reports whether they did. An error means that nothing was changed, unless
	// it is agentstorage.ErrOutcomeUnknown. That holds when ctx ends, too.
	Write(ctx context.Context, w Write) (bool, error)

	// List returns the names in an index that start with prefix, in byte order.
	List(ctx context.Context, index, prefix string) ([]string, error)

	// Watch returns a channel that is closed soon after the log's next Write.
	// It is a hint, which may come early or never, so the channel may be nil.
	// The caller calls stop once.
	Watch(log string) (changed <-chan struct{}, stop func())
}

// A RangeLister is an [Atomic] that reads part of an index. Without it, each
// page of a catalog reads every name that has the query's prefix.
type RangeLister interface {
	// ListRange returns the first limit names of List's result that sort after
	// the name after. limit is positive, and after may be empty.
	ListRange(ctx context.Context, index, prefix, after string, limit int) ([]string, error)
}

// A Span names the bytes of a value from an offset to its end.
type Span struct {
	Key  string
	From int // or SizeOnly
}

// SizeOnly is the From of a [Span] that asks for no bytes.
const SizeOnly = -1

// A Part is the result for a [Span].
type Part struct {
	Found bool
	Size  int    // of the whole value
	Data  []byte // the caller may keep or change it
}

func newPart(value []byte) Part { return Part{Found: true, Size: len(value), Data: value} }

// A Write is a conditional change to the keys of one log.
type Write struct {
	// Log is the log's prefix.
	Log string
	If  []Check
	// Ops name no key twice.
	Ops []Op
	// Index, unless empty, is the key of an index that Name joins.
	Index, Name string
	// Drop marks the removal of the log. Name leaves the index instead, and the
	// backend removes whatever it keeps about the log for itself.
	Drop bool
	// Turn, unless empty, identifies a writer that retries after a conflict. If
	// the checks fail, the backend may block other writers briefly, or until a
	// Write with the same Turn succeeds. That Write may be otherwise empty.
	Turn string
	// Staged marks a write that no reader sees until a later Move. It need not
	// wait for a turn, and the keys that it sets or checks may expire after an
	// hour unless they are moved.
	Staged bool
	// LockTimeout, if positive, bounds each wait for a lock in the backend.
	// When it expires, the error is agentstorage.ErrLocked.
	LockTimeout time.Duration
}

func (w *Write) addSet(key string, value []byte) {
	w.Ops = append(w.Ops, Op{Kind: Set, Key: key, Value: value})
}

func (w *Write) addRemove(key string) { w.Ops = append(w.Ops, Op{Kind: Remove, Key: key}) }

// requireUnchanged adds the check that key is still as part found it.
func (w *Write) requireUnchanged(key string, part Part) {
	w.If = append(w.If, Check{Key: key, Found: part.Found, Size: part.Size, Value: part.Data})
}

// A Check is a condition on one key.
type Check struct {
	Key   string
	Found bool
	Size  int
	// Value, unless empty, must be the whole value.
	Value []byte
}

// Holds reports whether c is true of p, which has the value if c has one.
func (c Check) Holds(p Part) bool {
	return p.Found == c.Found && p.Size == c.Size && (len(c.Value) == 0 || bytes.Equal(p.Data, c.Value))
}

// An Op changes one key.
type Op struct {
	Kind   OpKind
	Key    string
	Value  []byte
	Offset int
	Source string
}

// OpKind says what an [Op] does.
type OpKind int

const (
	// Set stores Value.
	Set OpKind = iota
	// Patch writes Value over the end of an existing value, from Offset. It
	// leaves no gap, and makes the value longer.
	Patch
	// Move renames Source, which exists, to Key.
	Move
	// Remove removes Key, if it exists.
	Remove
)
