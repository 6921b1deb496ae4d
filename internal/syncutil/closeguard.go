// Package syncutil provides synchronization primitives that respect a context.
package syncutil

import (
	"context"
	"sync"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A CloseGuard counts the calls in progress on a handle, so that Close can
// refuse new calls and wait for the others.
type CloseGuard struct {
	lifetime context.Context // canceled by Close
	cancel   context.CancelFunc

	mu    sync.Mutex // orders calls.Add before cancel
	calls sync.WaitGroup
}

// NewCloseGuard returns an open guard.
func NewCloseGuard() *CloseGuard {
	lifetime, cancel := context.WithCancel(context.Background())
	return &CloseGuard{lifetime: lifetime, cancel: cancel}
}

// Acquire registers a call, which must then call Release. It fails with
// ErrClosed after Close, and otherwise with the error of ctx.
func (g *CloseGuard) Acquire(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.IsClosed() {
		return base.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	g.calls.Add(1)
	return nil
}

// Release ends a call that Acquire registered.
func (g *CloseGuard) Release() { g.calls.Done() }

// Go runs task in a goroutine that Close waits for. The caller must be between
// Acquire and Release.
func (g *CloseGuard) Go(task func()) { g.calls.Go(task) }

// RunUntilClosed registers a call to wait, whose context Close cancels. It
// returns ErrClosed if wait fails after Close has begun.
func (g *CloseGuard) RunUntilClosed(ctx context.Context, wait func(context.Context) error) error {
	if err := g.Acquire(ctx); err != nil {
		return err
	}
	defer g.Release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(g.lifetime, cancel)
	defer stop()
	err := wait(ctx)
	if err != nil && g.IsClosed() {
		return base.ErrClosed
	}
	return err
}

// Done returns a channel that is closed when Close begins.
func (g *CloseGuard) Done() <-chan struct{} { return g.lifetime.Done() }

// IsClosed reports whether Close has begun.
func (g *CloseGuard) IsClosed() bool { return g.lifetime.Err() != nil }

// Close refuses new calls and waits for those in progress. It reports whether
// this was the first call to Close.
func (g *CloseGuard) Close() (isFirst bool) {
	g.mu.Lock()
	isFirst = !g.IsClosed()
	g.cancel()
	g.mu.Unlock()
	g.calls.Wait()
	return isFirst
}
