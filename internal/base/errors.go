// Package base holds the sentinel errors and default limits that every layer
// shares. It imports nothing else from this module.
package base

import (
	"errors"
	"fmt"
	"io/fs"
)

// The root package exports and documents these errors.
var (
	ErrCorrupt        = errors.New("corrupt data")
	ErrDecode         = errors.New("the JSON does not fit the log's type")
	ErrTooLarge       = errors.New("too large")
	ErrConflict       = errors.New("the log has changed")
	ErrLocked         = errors.New("lock timeout")
	ErrClosed         = errors.New("the handle is closed")
	ErrOutcomeUnknown = errors.New("the write may or may not have committed")
)

// MaskRetryable returns the cause to wrap beside ErrOutcomeUnknown. If that matches ErrLocked
// or ErrConflict, only its text is kept: a caller who retried on those could write twice.
func MaskRetryable(cause error) error {
	if errors.Is(cause, ErrLocked) || errors.Is(cause, ErrConflict) {
		return errors.New(cause.Error())
	}
	return cause
}

// Invalidf returns an error that matches fs.ErrInvalid. Its message is the
// formatted text alone, which should name the parameter and its value.
func Invalidf(format string, args ...any) error {
	return &invalidArgumentError{cause: fmt.Errorf(format, args...)}
}

type invalidArgumentError struct{ cause error }

func (e *invalidArgumentError) Error() string { return e.cause.Error() }

func (e *invalidArgumentError) Unwrap() []error { return []error{fs.ErrInvalid, e.cause} }
