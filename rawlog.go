package agentstorage

import (
	"context"
	"encoding/json"
	"iter"
)

// RawLog is a log of undecoded JSON: the part of a backend that stores and
// retrieves bytes. [Typed] makes a [Log] of it. [CapabilityReporter] and
// [BackwardReader] are its optional extensions.
//
// Its methods are called concurrently. Entries that Typed passes in are valid,
// compact UTF-8 JSON, and Typed checks those that come out, so a backend need
// only check its own framing. Neither side changes or reuses an entry's bytes
// after handing them over. A stale or foreign cursor is [ErrConflict], and the
// error for a malformed one also matches fs.ErrInvalid. ([Rewrite] passes back
// the backend's own entries with the spaces that they had.)
//
// A write that returns an error has changed nothing, unless the error is
// [ErrOutcomeUnknown]. That holds when ctx ends, too.
type RawLog interface {
	// Next returns the entries after from. If limit is positive, it may stop
	// once it has about that many bytes, and at least one entry.
	Next(ctx context.Context, from Cursor, limit int) (Page, error)

	// Last returns the last n entries, or all if there are fewer, in one page
	// and at a cost that grows with n. With n = 0 it only finds the end.
	Last(ctx context.Context, n int) (Page, error)

	// Wait blocks until the log may no longer end at the cursor. It may
	// return early, so the simplest Wait is a short sleep.
	Wait(ctx context.Context, at Cursor) error

	// Append calls decide with all the entries after from, and adds what it
	// returns directly behind them, as one atomic write. It returns the new
	// end, or decide's error. If decide returns nothing, nothing is written.
	//
	// A backend with a write lock calls decide once, holding that lock, so
	// decide must not use the log. One without a lock calls it again after
	// a conflict, with the entries that followed the previous page; only
	// the last call's result counts.
	//
	// If from is [End] the write is unconditional, and decide is called once
	// with an empty page, as late as possible: callers may still join or
	// leave the commit until then.
	Append(ctx context.Context, from Cursor, decide func(Page) ([]json.RawMessage, error)) (Cursor, error)

	// Replace applies edit atomically and makes every cursor stale.
	Replace(ctx context.Context, edit Edit) error
}

// A Page is a sequence of adjacent entries.
type Page struct {
	// Entries must not be modified.
	Entries []json.RawMessage
	// End is the position after Entries. It is never [Start].
	End Cursor
	// More is nil unless a limit cut the page short. It returns the next page,
	// and the pages end where the log did when the first was read.
	More func(ctx context.Context) (Page, error)
	// After returns the position after Entries[i].
	After func(i int) Cursor
	// Locate, if not nil, adds to err where Entries[i] is stored and, for
	// [ErrCorrupt], how to recover.
	Locate func(i int, err error) error
}

// An Edit replaces the entries up to a cursor. Afterwards the log holds its
// first Keep entries, then With, then whatever followed At.
type Edit struct {
	At Cursor
	// Exact makes it [ErrConflict] if any entry follows At.
	Exact bool
	// Keep is an fs.ErrInvalid error if fewer entries precede At.
	Keep int
	// With, if not nil, can be ranged over once, and an error from it abandons
	// the edit. It may be larger than memory, and it may read another log of
	// the same backend.
	With iter.Seq2[json.RawMessage, error]
	// Clear leaves only With. It ignores the other fields and any corruption,
	// and implies Erase.
	Clear bool
	// Erase also removes old content from wherever else the backend keeps it,
	// such as a quarantine file or free pages.
	Erase bool
}
