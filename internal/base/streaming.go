package base

import "context"

type streamingKey struct{}

// MarkStreaming returns a context for reads whose caller keeps nothing of what
// precedes its cursor. After another program's write, a file backend then
// verifies only the bytes just before the cursor instead of all of them.
func MarkStreaming(ctx context.Context) context.Context {
	return context.WithValue(ctx, streamingKey{}, struct{}{})
}

// IsStreaming reports whether ctx came from MarkStreaming.
func IsStreaming(ctx context.Context) bool { return ctx.Value(streamingKey{}) != nil }
