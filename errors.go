package agentstorage

import (
	"fmt"
	"io/fs"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/envelope"
)

// Errors to test for with [errors.Is].
var (
	// ErrCorrupt reports stored data that no longer parses or has lost a part.
	ErrCorrupt = base.ErrCorrupt
	// ErrDecode reports valid JSON that does not fit the log's type.
	ErrDecode = base.ErrDecode
	// ErrTooLarge reports an entry past the size or nesting limit.
	ErrTooLarge = base.ErrTooLarge
	// ErrConflict reports that the log is no longer as a [Cursor] saw it.
	ErrConflict = base.ErrConflict
	// ErrLocked reports that another handle held a lock for too long.
	ErrLocked = base.ErrLocked
	// ErrClosed reports a call on a closed handle.
	ErrClosed = base.ErrClosed
	// ErrOutcomeUnknown reports a write that may or may not have committed.
	// Read the log before trying it again.
	ErrOutcomeUnknown = base.ErrOutcomeUnknown
	// ErrEncrypted reports encrypted data in a log that was opened without a key.
	ErrEncrypted = envelope.ErrEncrypted
)

var errEndCursor = invalidCursorError("the cursor End is not a fixed position; pass a cursor from Snapshot")

// An invalidCursorError is a conflict that no retry can resolve.
type invalidCursorError string

func (e invalidCursorError) Error() string { return string(e) }

func (invalidCursorError) Unwrap() []error { return []error{ErrConflict, fs.ErrInvalid} }

func validateEntryCount(n int) error {
	if n < 0 {
		return base.Invalidf("the number of entries must be >= 0, got %d", n)
	}
	return nil
}

// Error records a failure and where it happened.
type Error struct {
	Op   string // such as "read" or "append"
	Path string // the file or key
	Line int    // from 1, or 0 where there is none
	Err  error
}

func (e *Error) Error() string {
	if e.Line > 0 {
		return fmt.Sprintf("%s %s, line %d: %v", e.Op, e.Path, e.Line, e.Err)
	}
	return fmt.Sprintf("%s %s: %v", e.Op, e.Path, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
