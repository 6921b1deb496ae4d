package itemstore

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/agentstorage/agentstorage"
)

// Errors to test for with [errors.Is]. Those of package agentstorage, such as
// ErrCorrupt, ErrLocked and ErrClosed, pass through.
var (
	// ErrNotFound reports an ID or key that no item has.
	ErrNotFound = errors.New("no such item")
	// ErrStale reports a [Condition] that does not hold.
	ErrStale = errors.New("the item has changed")
	// ErrNoMatch reports a claim that found no item. See [NoMatchError].
	ErrNoMatch = errors.New("no item to claim")
	// ErrLeased reports a change that needs [IfLease] or [Force].
	ErrLeased = errors.New("the item is under a lease")
	// ErrBlocking reports the deletion of an unfinished blocker without [Force].
	ErrBlocking = errors.New("the item is an unfinished blocker")
	// ErrNotClaimed reports a retry of an item that no claim holds.
	ErrNotClaimed = errors.New("the item is not claimed")
	// ErrExists reports an imported item whose ID or key a different item has.
	ErrExists = errors.New("the store has a different item")
	// ErrJSONLines reports JSON Lines in place of an items.json. It comes with ErrCorrupt.
	ErrJSONLines = errors.New(`the input is JSON Lines, not one {"version": 1, "items": [...]} object`)
	// ErrReadOnly reports a write to a store opened with [ReadOnly].
	ErrReadOnly = errors.New("the store is read-only")
	// ErrVersion reports a store in a format that this release cannot read.
	ErrVersion = errors.New("unknown format version")
	// ErrInvalid reports an invalid argument. It is fs.ErrInvalid.
	ErrInvalid = fs.ErrInvalid
	// ErrTooLarge reports an item or a commit past a limit. It is agentstorage.ErrTooLarge.
	ErrTooLarge = agentstorage.ErrTooLarge
)

// A BatchError tells which operation failed a batch.
type BatchError struct {
	Index int // from 0
	Err   error
}

func (e *BatchError) Error() string { return fmt.Sprintf("operation %d: %v", e.Index+1, e.Err) }

func (e *BatchError) Unwrap() error { return e.Err }

// A NoMatchError is the [ErrNoMatch] of a claim. It counts the items that match
// the claim's filter but are not ready. Each counts once: as leased, or else as
// blocked, or else as delayed.
type NoMatchError struct{ Blocked, Delayed, Leased int }

func (e *NoMatchError) Error() string {
	if *e == (NoMatchError{}) {
		return ErrNoMatch.Error()
	}
	return fmt.Sprintf("%v: of the matching items, %d blocked, %d delayed, %d leased", ErrNoMatch, e.Blocked, e.Delayed, e.Leased)
}

func (*NoMatchError) Unwrap() error { return ErrNoMatch }

func newNotFoundError(id string) error { return fmt.Errorf("%w: %.200q", ErrNotFound, id) }

// wrapCorrupt marks an error in stored or imported data as ErrCorrupt, unless it
// already has a more specific kind.
func wrapCorrupt(err error) error {
	if errors.Is(err, agentstorage.ErrCorrupt) || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrVersion) {
		return err
	}
	return fmt.Errorf("%w: %w", agentstorage.ErrCorrupt, err)
}
