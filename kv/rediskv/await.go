package rediskv

import (
	"context"
	"time"
)

// awaitResult returns the result of call, which go-redis does not interrupt
// when ctx ends. If ctx ends first, it waits for getGracePeriod more and then
// returns the error of ctx, leaving call to finish in the background.
func awaitResult[R any](ctx context.Context, getGracePeriod func() time.Duration, call func(context.Context) (R, error)) (R, error) {
	if ctx.Done() == nil {
		return call(ctx)
	}
	var zero R
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	var (
		result R
		err    error
		done   = make(chan struct{})
	)
	runInBackground(func() {
		defer close(done)
		result, err = call(withoutDeadline{ctx})
	})
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
	}
	select {
	case <-done:
		return result, err
	case <-time.After(getGracePeriod()):
		return zero, ctx.Err()
	}
}

func noGracePeriod() time.Duration { return 0 }

// withoutDeadline keeps go-redis from closing a connection whose reply is on its way.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

// idleWorkers reaches the goroutines that have just finished a task. Growing a
// new goroutine's stack to the depth of go-redis adds about a quarter to the
// client's CPU time for a call.
var idleWorkers = make(chan func())

func runInBackground(task func()) {
	select {
	case idleWorkers <- task:
	default:
		go runWorker(task)
	}
}

// runWorker runs task and later ones, until it has been idle for a whole tick.
func runWorker(task func()) {
	const idleTimeout = 50 * time.Millisecond
	ticker := time.NewTicker(idleTimeout)
	defer ticker.Stop()
	task()
	for hasWorked := true; ; {
		select {
		case task := <-idleWorkers:
			task()
			hasWorked = true
		case <-ticker.C:
			if !hasWorked {
				return
			}
			hasWorked = false
		}
	}
}
