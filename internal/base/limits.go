package base

import (
	"fmt"
	"time"
)

const (
	// DefaultMaxEntrySize is the default limit on one entry, in bytes of JSON.
	DefaultMaxEntrySize = 128 << 20
	// MaxDepth is the limit on the nesting of one entry.
	MaxDepth = 1000
	// DefaultLockTimeout is the default limit on one wait for a lock.
	DefaultLockTimeout = 30 * time.Second
)

// ErrTooDeep is the ErrTooLarge for an entry nested deeper than MaxDepth.
var ErrTooDeep = fmt.Errorf("%w: the entry is nested deeper than %d levels; flatten it", ErrTooLarge, MaxDepth)

// NewEntrySizeError returns the ErrTooLarge for an entry of more than maxSize bytes.
func NewEntrySizeError(maxSize int) error {
	return fmt.Errorf("%w: the entry is over the limit of %d bytes; keep large content elsewhere, or raise MaxEntrySize",
		ErrTooLarge, maxSize)
}

// ValidateLimits checks the two options that every backend takes.
func ValidateLimits(maxEntrySize int, lockTimeout time.Duration) error {
	if maxEntrySize <= 0 {
		return Invalidf("MaxEntrySize must be > 0, got %d", maxEntrySize)
	}
	if lockTimeout <= 0 {
		return Invalidf("LockTimeout must be > 0, got %v", lockTimeout)
	}
	return nil
}
