package agentstorage

import (
	"context"
	"errors"
	"fmt"
)

// Log is the optional extension of [Storage]. It adds cursors, reads from a
// cursor or from the end, and conditional writes. Use it through the
// functions of this package, and implement it with [Typed].
//
// Do not change entries by embedding a Log and overriding Append: [AppendIf],
// [Compact] and the other functions write through Raw, and so bypass the
// override. Use [WithTransform], which applies to all of them.
type Log[T any] interface {
	Storage[T]
	// Snapshot is Read, together with where the log ends.
	Snapshot(ctx context.Context) ([]T, Cursor, error)
	// Raw returns the same log as undecoded JSON. Entries are checked both
	// ways: only valid JSON within the limits goes in or comes out.
	Raw() RawLog
}

// A Cursor is a position between two entries. It is opaque text that can be
// saved and used on another handle or in another process. It goes stale when
// the log is cleared, compacted, rewound, rewritten or recreated, and is then
// refused with [ErrConflict]. The error for a malformed cursor also matches
// fs.ErrInvalid. Two cursors for one position need not be equal.
type Cursor string

const (
	// Start is the position before the first entry. It never goes stale.
	Start Cursor = ""
	// End is wherever the log ends when the call takes effect. It has a
	// meaning to [Follow], [ReadBefore], [AppendIf] and [RawLog.Append] only.
	End Cursor = "end"
)

// Snapshot returns the entries of s and a cursor at their end.
// It needs a [Log], and is [errors.ErrUnsupported] otherwise.
func Snapshot[T any](ctx context.Context, s Storage[T]) ([]T, Cursor, error) {
	log, err := requireLog("Snapshot", s)
	if err != nil {
		return nil, Start, err
	}
	return log.Snapshot(ctx)
}

func requireLog[T any](caller string, s Storage[T]) (Log[T], error) {
	log, ok := s.(Log[T])
	if !ok {
		return nil, fmt.Errorf("%w: %s needs cursors, and %T is not an agentstorage.Log", errors.ErrUnsupported, caller, s)
	}
	return log, nil
}

// getRawLog returns the undecoded form of s, for work that needs no cursor to
// outlive the call. It returns nil if s has only the three methods.
func getRawLog[T any](s Storage[T]) RawLog {
	switch s := s.(type) {
	case Log[T]:
		return s.Raw()
	case basicStorage[T]:
		return s.handle.Raw()
	}
	return nil
}
