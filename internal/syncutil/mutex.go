package syncutil

import (
	"context"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A Semaphore admits a fixed number of holders, in order of arrival.
type Semaphore chan struct{}

// NewSemaphore returns a semaphore for capacity holders.
func NewSemaphore(capacity int) Semaphore { return make(Semaphore, capacity) }

// TryAcquire acquires the semaphore if that needs no wait.
func (s Semaphore) TryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Acquire waits for the semaphore until ctx ends.
func (s Semaphore) Acquire(ctx context.Context) error {
	if s.TryAcquire() {
		return nil
	}
	return s.waitUntil(ctx, nil)
}

// AcquireWithin is Acquire, but returns ErrLocked itself after timeout. The
// caller adds which lock it was.
func (s Semaphore) AcquireWithin(ctx context.Context, timeout time.Duration) error {
	if s.TryAcquire() {
		return nil
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	return s.waitUntil(ctx, timer.C)
}

func (s Semaphore) waitUntil(ctx context.Context, expired <-chan time.Time) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-expired:
		return base.ErrLocked
	}
}

// Release gives up one acquisition.
func (s Semaphore) Release() { <-s }

// A Mutex is a lock that a context can stop waiting for. The zero value is unlocked.
type Mutex struct {
	once      sync.Once
	semaphore Semaphore
}

func (m *Mutex) getSemaphore() Semaphore {
	m.once.Do(func() { m.semaphore = NewSemaphore(1) })
	return m.semaphore
}

// TryLock locks the mutex if that needs no wait.
func (m *Mutex) TryLock() bool { return m.getSemaphore().TryAcquire() }

// Lock waits for the mutex until ctx ends.
func (m *Mutex) Lock(ctx context.Context) error { return m.getSemaphore().Acquire(ctx) }

// LockWithin is Lock with the timeout of [Semaphore.AcquireWithin].
func (m *Mutex) LockWithin(ctx context.Context, timeout time.Duration) error {
	return m.getSemaphore().AcquireWithin(ctx, timeout)
}

// Unlock releases the mutex. Any goroutine may call it.
func (m *Mutex) Unlock() { m.getSemaphore().Release() }
