// Package reclaim marks the writes whose purpose is to free storage, such as
// the record of a deletion and the compaction that follows it. A backend that
// is over its memory limit accepts these, since nothing else makes it smaller.
package reclaim

import "context"

type contextKey struct{}

// Mark returns a context for writes that free storage.
func Mark(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, struct{}{})
}

// IsMarked reports whether ctx came from Mark.
func IsMarked(ctx context.Context) bool { return ctx.Value(contextKey{}) != nil }
