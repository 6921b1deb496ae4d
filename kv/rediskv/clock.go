package rediskv

import (
	"context"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// clockSampleLifetime is how long the server's time is derived from the local
// monotonic clock before it is read again.
const clockSampleLifetime = 10 * time.Second

// A clockSample is the server's time at one local time.
type clockSample struct{ serverTime, localTime time.Time }

// isFresh also compares wall clocks, since the monotonic clock may stop while
// the host is suspended.
func (s *clockSample) isFresh(now time.Time) bool {
	return s != nil && now.Sub(s.localTime) < clockSampleLifetime && now.Round(0).Sub(s.localTime).Abs() < clockSampleLifetime
}

func (s server) Now(ctx context.Context, log layout.Log) (time.Time, error) {
	k, err := s.getKeyspace(ctx)
	if err != nil {
		return time.Time{}, err
	}
	cached := &s.shards[k.getShard(log.Prefix)].clock
	sample := cached.Load()
	if !sample.isFresh(time.Now()) {
		call := append(timeScript.newCall(1, 0), k.getHashTag(log.Prefix)+log.Prefix+layout.State)
		sample, err = s.runWithRetry(ctx, func(ctx context.Context) (*clockSample, error) { return s.sampleClock(ctx, call) })
		if err != nil {
			return time.Time{}, fmt.Errorf("read the Redis server's time: %w", err)
		}
		cached.Store(sample)
	}
	return sample.serverTime.Add(time.Since(sample.localTime)), nil
}

// sampleClock dates the sample to the reply's arrival, so the derived time is
// never ahead of the server's, and no lease expires early.
func (s server) sampleClock(ctx context.Context, call []any) (*clockSample, error) {
	reply, err := s.sendScript(ctx, timeScript, call)
	if err != nil {
		return nil, err
	}
	var seconds, microseconds int64
	if _, err := fmt.Sscanf(fmt.Sprint(reply), "[%d %d]", &seconds, &microseconds); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnexpectedReply, err)
	}
	return &clockSample{serverTime: time.Unix(seconds, microseconds*1000), localTime: time.Now()}, nil
}
