package syncutil

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for duration, or until ctx ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Backoff spaces retries exponentially, with full jitter. Initial must be
// positive and at most Max.
type Backoff struct {
	Initial, Max time.Duration

	limit time.Duration
}

// NextDelay returns a random delay below a limit that doubles with each call.
func (b *Backoff) NextDelay() time.Duration {
	b.limit = min(max(2*b.limit, b.Initial), b.Max)
	return rand.N(b.limit)
}

// Wait sleeps for the next delay, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.NextDelay()) }
