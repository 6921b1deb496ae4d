// Package rawmode relaxes the checks of a validating RawLog for one call. The
// mode travels in the context, so it passes through any wrapper of the log.
package rawmode

import "context"

// A Mode is a set of flags. The zero value applies every check.
type Mode uint8

const (
	// CallerParses skips the syntax check of entries that are read, since the
	// caller's own parse repeats it. Size, depth and UTF-8 are still checked.
	CallerParses Mode = 1 << iota
	// KeepSpacing stores a valid one-line entry without compacting it.
	KeepSpacing
	// AllowEncrypted lets encrypted entries be read and written.
	AllowEncrypted
	// SkipTransforms passes entries through every transform unchanged.
	SkipTransforms
)

// StoredForm reads and writes entries as the backend stores them.
const StoredForm = AllowEncrypted | SkipTransforms

type contextKey struct{}

// With returns a context whose mode is exactly mode.
func With(ctx context.Context, mode Mode) context.Context {
	if Get(ctx) == mode {
		return ctx
	}
	return context.WithValue(ctx, contextKey{}, mode)
}

// Get returns the mode of ctx.
func Get(ctx context.Context) Mode {
	mode, _ := ctx.Value(contextKey{}).(Mode)
	return mode
}

// Has reports whether m includes flag.
func (m Mode) Has(flag Mode) bool { return m&flag != 0 }
