package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// clockSampleLifetime bounds the drift between the two clocks.
	clockSampleLifetime = 30 * time.Second
	// A sample lags by up to its round trip, so a slow one is kept only briefly.
	slowSampleThreshold = 100 * time.Millisecond
	slowSampleLifetime  = time.Second
)

// A clockSample is the server's time when its reply was received.
type clockSample struct {
	serverTime time.Time
	receivedAt time.Time
	lifetime   time.Duration
}

// isCurrent consults the wall clock too, because the monotonic clock stops
// while the host is suspended.
func (s *clockSample) isCurrent(now time.Time) bool {
	return s != nil && now.Sub(s.receivedAt) < s.lifetime && now.Round(0).Sub(s.receivedAt).Abs() < s.lifetime
}

// getServerTime is [agentstorage.Capabilities.Now].
func (c *Catalog) getServerTime(ctx context.Context) (time.Time, error) {
	now := time.Now()
	if sample := c.clockSample.Load(); sample.isCurrent(now) {
		return sample.serverTime.Add(now.Sub(sample.receivedAt)), nil
	}
	sample := &clockSample{lifetime: clockSampleLifetime}
	err := c.pool.runQueries(ctx, func(batch *pgx.Batch) {
		scanRowInto(batch.Queue(`SELECT clock_timestamp()`), &sample.serverTime)
	})
	if err != nil {
		return time.Time{}, c.wrapError("read the server's clock for", err)
	}
	sample.receivedAt = time.Now()
	if sample.receivedAt.Sub(now) > slowSampleThreshold {
		sample.lifetime = slowSampleLifetime
	}
	c.clockSample.Store(sample)
	return sample.serverTime, nil
}
