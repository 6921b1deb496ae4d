package itemstore

import (
	"context"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
)

// A Version changes whenever the items do, and may change when they have not. It
// is never 0. It is meaningful only to the handle that returned it; to another
// handle it looks outdated.
type Version uint64

// Info describes a store as a whole.
type Info struct {
	Version Version
	Items   int
	Changed time.Time // of the last change, or zero if none is known
}

// Info describes the store, at the cost of a Get.
func (s *Store) Info(ctx context.Context) (Info, error) { return s.Wait(ctx, 0) }

// Wait blocks until the store's version differs from since, whichever process changes it.
func (s *Store) Wait(ctx context.Context, since Version) (Info, error) {
	var info Info
	err := s.waitUntil(ctx, time.Time{}, func(st *state, _ time.Time) (bool, time.Time, error) {
		info = Info{Version: s.replica.version, Items: st.itemCount, Changed: s.replica.changedAt}
		return info.Version != since, time.Time{}, nil
	})
	if err != nil {
		return Info{}, err
	}
	return info, nil
}

// A waitCondition reports whether a wait is over. If it is not, recheckAt is the
// store time at which that may change without a commit, or zero.
type waitCondition func(st *state, now time.Time) (isDone bool, recheckAt time.Time, err error)

// waitUntil evaluates condition now, at each new version, at each lease expiry and at
// deadline, unless that is zero. Only the first evaluation queries the backend.
func (s *Store) waitUntil(ctx context.Context, deadline time.Time, condition waitCondition) error {
	var poll *sharedPoll
	for mode := readLatest; ; mode = readCached {
		var (
			isDone    bool
			recheckAt time.Time
			changed   <-chan struct{}
		)
		err := s.readStateAs(ctx, mode, func(st *state, now time.Time) (err error) {
			isDone, recheckAt, err = condition(st, now)
			if !isDone {
				recheckAt = getEarlierTime(recheckAt, st.findNextExpiry(now))
				changed = s.replica.subscribe()
			}
			return err
		})
		if err != nil || isDone {
			return err
		}
		if poll == nil {
			poll = s.poller.addWaiter(s.pollBackend)
			defer s.poller.removeWaiter(poll)
		}
		if err := s.waitForEvent(ctx, poll, changed, recheckAt, deadline); err != nil {
			return err
		}
	}
}

// getEarlierTime treats a zero time as never.
func getEarlierTime(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// waitForEvent returns when changed is closed, at the store time recheckAt or at the
// real time deadline.
func (s *Store) waitForEvent(ctx context.Context, poll *sharedPoll, changed <-chan struct{}, recheckAt, deadline time.Time) error {
	// One timer is not enough, because a clock can step.
	clockInterval := time.Second
	if s.hasCustomClock {
		clockInterval = 50 * time.Millisecond
	}
	for {
		wakeTime := deadline
		if !recheckAt.IsZero() {
			readClock, err := s.getClock(ctx)
			if err != nil {
				return err
			}
			remaining := recheckAt.Sub(readClock())
			if remaining <= 0 {
				return nil
			}
			wakeTime = getEarlierTime(deadline, time.Now().Add(min(remaining, clockInterval)))
		}
		var timeout <-chan time.Time
		if !wakeTime.IsZero() {
			timeout = time.After(time.Until(wakeTime))
		}
		select {
		case <-changed:
			return nil
		case <-poll.done:
			return poll.err
		case <-s.closeGuard.Done():
			return agentstorage.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			if wakeTime.Equal(deadline) {
				return nil
			}
		}
	}
}

// pollBackend keeps the replica current until ctx ends or the backend fails.
func (s *Store) pollBackend(ctx context.Context) error {
	return s.closeGuard.RunUntilClosed(ctx, func(ctx context.Context) error {
		for {
			var waitForChange func(context.Context) error
			err := s.replica.read(ctx, s.backend, readLatest, func(*state) error {
				waitForChange = s.backend.newChangeWaiter()
				return nil
			})
			if err != nil {
				return err
			}
			if err := waitForChange(ctx); err != nil {
				return err
			}
		}
	})
}

// A poller runs one poll of the backend for all the waiters of a handle.
type poller struct {
	mu      sync.Mutex
	current *sharedPoll // nil while nobody waits, and after a failure
}

type sharedPoll struct {
	waiterCount int // guarded by poller.mu
	cancel      context.CancelFunc
	done        chan struct{}
	err         error // set before done is closed
}

func (p *poller) addWaiter(run func(context.Context) error) *sharedPoll {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		ctx, cancel := context.WithCancel(context.Background())
		poll := &sharedPoll{cancel: cancel, done: make(chan struct{})}
		p.current = poll
		go func() {
			poll.err = run(ctx)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.clearIfCurrent(poll)
			close(poll.done)
		}()
	}
	p.current.waiterCount++
	return p.current
}

func (p *poller) removeWaiter(poll *sharedPoll) {
	p.mu.Lock()
	defer p.mu.Unlock()
	poll.waiterCount--
	if poll.waiterCount == 0 {
		poll.cancel()
		p.clearIfCurrent(poll)
	}
}

func (p *poller) clearIfCurrent(poll *sharedPoll) {
	if p.current == poll {
		p.current = nil
	}
}
