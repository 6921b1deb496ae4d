package mem

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/memlog"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A rawLog publishes immutable versions, so reads take no lock.
type rawLog struct {
	lockTimeout time.Duration
	writeMutex  syncutil.Mutex
	latest      atomic.Pointer[version]
}

type version struct {
	memlog.State
	modified   time.Time // zero if the log does not exist
	metadata   json.RawMessage
	superseded chan struct{} // closed when a later version is published
}

func (v *version) exists() bool { return !v.modified.IsZero() }

// getWallClockTime omits the monotonic reading, so that times order as they do
// after a round trip through a page token.
func getWallClockTime() time.Time { return time.Now().Round(0) }

func newRawLog(initial memlog.State, lockTimeout time.Duration) *rawLog {
	log := &rawLog{lockTimeout: lockTimeout}
	log.latest.Store(&version{State: initial, superseded: make(chan struct{})})
	return log
}

var capabilities = agentstorage.Capabilities{GroupCommit: true, ReadDuringReplace: true}

func (*rawLog) Capabilities() agentstorage.Capabilities { return capabilities }

func (l *rawLog) Next(_ context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	return l.latest.Load().Next(from, limit)
}

func (l *rawLog) Last(_ context.Context, n int) (agentstorage.Page, error) {
	return l.latest.Load().Last(n), nil
}

func (l *rawLog) Before(_ context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	return l.latest.Load().Before(at, n)
}

func (l *rawLog) Wait(ctx context.Context, at agentstorage.Cursor) error {
	latest := l.latest.Load()
	if latest.End() != at {
		return nil
	}
	select {
	case <-latest.superseded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *rawLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	if err := l.lock(ctx); err != nil {
		return agentstorage.Start, err
	}
	defer l.writeMutex.Unlock()
	next := *l.latest.Load()
	entries, err := next.Decide(from, decide)
	if err != nil {
		return agentstorage.Start, err
	}
	if len(entries) == 0 {
		return next.End(), nil
	}
	if len(next.Entries()) == 0 {
		next.Generation = next.Generation.WithNewNonce()
	}
	next.State = next.Append(entries...)
	next.modified = getWallClockTime()
	l.publishVersion(next)
	return next.End(), nil
}

func (l *rawLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	replacement, err := memlog.Drain(edit)
	if err != nil {
		return err
	}
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.writeMutex.Unlock()
	next := *l.latest.Load()
	next.State, err = next.Replace(edit, replacement)
	if err != nil {
		return err
	}
	next.Generation = driver.NewGeneration()
	if next.exists() || !edit.Clear || len(replacement) > 0 {
		next.modified = getWallClockTime()
	}
	l.publishVersion(next)
	return nil
}

// publishVersion requires writeMutex.
func (l *rawLog) publishVersion(next version) {
	next.superseded = make(chan struct{})
	previous := l.latest.Swap(&next)
	close(previous.superseded)
}

func (l *rawLog) lock(ctx context.Context) error {
	err := l.writeMutex.LockWithin(ctx, l.lockTimeout)
	if errors.Is(err, agentstorage.ErrLocked) {
		return fmt.Errorf("%w: the in-memory log was not acquired within LockTimeout (%v); a decide function must be quick and must not write to the log",
			err, l.lockTimeout)
	}
	return err
}
