// Package group implements group commit: concurrent callers share one write.
//
// There is no timer and no background goroutine. A caller that finds no commit
// running becomes the leader; callers that arrive meanwhile queue, and the first
// of them leads the next commit.
//
// # Stages
//
//  1. Enqueue. Do appends the call to Queue.pending. The first pending call leads.
//  2. Gather. The leader yields to the callers that the last commit released.
//  3. Prepare. Commit runs, and typically waits for the backend's lock. Callers
//     still join, and a caller whose context ends leaves.
//  4. Take. Commit calls takeBatch, which moves calls from pending to the batch.
//     From here a caller cannot leave: it gets the batch's result.
//  5. Finish. The leader gives each call the result, and wakes the next leader.
//
// # Invariants
//
//   - At most one Commit runs at a time.
//   - A call returns nil only if its request was in a batch whose Commit returned
//     nil. It returns its context's error alone only if no batch took it.
//   - One caller's cancellation never fails another's call.
//   - Each waiting call is woken exactly once, to lead or with its result.
//
// # Lock order
//
// The backend's lock comes before Queue.mu, since takeBatch runs under it.
// Queue.mu is a leaf: nothing blocks or calls Commit while holding it.
package group

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A Commit writes one batch. It calls takeBatch when it is ready to write, such
// as once it has its lock. Calling takeBatch again returns the same batch, and
// an empty batch means that there is nothing to do.
//
// Before takeBatch, ctx ends if the leader's context does, and another caller
// then leads. Afterwards it ends only when that of every call in the batch has.
// It has no caller's values and no deadline.
type Commit[R any] func(ctx context.Context, takeBatch func() []R) error

// A Queue gathers requests into batches.
type Queue[R any] struct {
	commit    Commit[R]
	maxWeight int

	mu              sync.Mutex
	pending         []*call[R] // the first is the leader, until it takes its batch
	hasLeader       bool
	lastCallerCount int // the calls in the last batch, and those pending when it finished

	pendingWakeups atomic.Int64  // callers that have their result but have not run yet
	allAwake       chan struct{} // signaled when pendingWakeups falls to 0
}

type call[R any] struct {
	request R
	weight  int
	wakeup  chan struct{} // signaled after isLeader or isDone is set

	// These are guarded by Queue.mu until wakeup is signaled.
	isLeader bool
	isDone   bool
	err      error
	batch    *batch[R] // nil until a commit takes the call
}

// The fields of a batch are guarded by Queue.mu.
type batch[R any] struct {
	calls       []*call[R]
	requests    []R
	isTaken     bool
	isAbandoned bool // the leader's context ended before takeBatch
	activeCount int  // the calls whose context has not ended
	cancel      context.CancelFunc
}

var (
	errPanicked = fmt.Errorf("%w: the group commit panicked in another goroutine; read before trying again", base.ErrOutcomeUnknown)
	errNotTaken = errors.New("the backend reported success without writing")
)

// New returns a queue whose batches weigh at most maxWeight, unless one
// request alone is heavier.
func New[R any](maxWeight int, commit Commit[R]) *Queue[R] {
	return &Queue[R]{commit: commit, maxWeight: maxWeight, allAwake: make(chan struct{}, 1)}
}

// Do returns the result of the commit that took request. If ctx ends before one
// does, request is removed and the error is that of ctx. A commit that fails
// before it takes a batch fails every pending call.
func (q *Queue[R]) Do(ctx context.Context, request R, weight int) error {
	c := &call[R]{request: request, weight: weight}
	isLeader := q.enqueueCall(c)
	if !isLeader {
		isLeader = q.waitForWakeup(ctx, c)
	}
	if isLeader {
		q.leadCommit(ctx, c)
	}
	// The commit's context has no deadline, so it reports a timeout as a cancellation.
	if errors.Is(c.err, context.Canceled) && errors.Is(ctx.Err(), context.DeadlineExceeded) &&
		!errors.Is(c.err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", ctx.Err(), c.err)
	}
	return c.err
}

func (q *Queue[R]) enqueueCall(c *call[R]) (isLeader bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, c)
	if q.hasLeader {
		c.wakeup = make(chan struct{}, 1)
		return false
	}
	q.hasLeader = true
	return true
}

// waitForWakeup returns when c has its result or has become the leader.
func (q *Queue[R]) waitForWakeup(ctx context.Context, c *call[R]) (isLeader bool) {
	select {
	case <-c.wakeup:
	case <-ctx.Done():
		isRemoved := q.cancelCall(c)
		if isRemoved {
			c.err = ctx.Err()
			return false
		}
		<-c.wakeup
	}
	if !c.isDone {
		return true
	}
	remainingWakeups := q.pendingWakeups.Add(-1)
	if remainingWakeups == 0 {
		select {
		case q.allAwake <- struct{}{}:
		default:
		}
	}
	return false
}

// cancelCall removes c from the queue, unless a wakeup is due to it.
func (q *Queue[R]) cancelCall(c *call[R]) (isRemoved bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case c.batch != nil:
		c.batch.markCallCanceled()
	case !c.isLeader && !c.isDone:
		q.removeCall(c)
		return true
	}
	return false
}

func (q *Queue[R]) leadCommit(ctx context.Context, leader *call[R]) {
	b := &batch[R]{cancel: func() {}}
	err := errPanicked
	defer func() { q.finishCommit(ctx, leader, b, err) }()
	if ctx.Err() != nil {
		b.isAbandoned = true
		return
	}
	commitCtx := context.Background()
	if ctx.Done() != nil {
		commitCtx, b.cancel = context.WithCancel(commitCtx)
		defer b.cancel()
		stop := context.AfterFunc(ctx, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			b.isAbandoned = !b.isTaken
			b.markCallCanceled()
		})
		defer stop()
	}
	q.gatherCallers()
	err = q.commit(commitCtx, func() []R { return q.takeBatch(b) })
}

// gatherCallers yields to the callers that the last commit released, for as long
// as they keep returning. Without this wait, writers split into two alternating
// batches, which doubles the fsync count. A lone caller never yields.
func (q *Queue[R]) gatherCallers() {
	// Blocking frees this core to run them, where yielding would keep it busy.
	for q.pendingWakeups.Load() > 0 {
		<-q.allAwake
	}
	const maxIdleYields = 8 // consecutive yields during which no call arrived
	for lastCount, idleYields := 0, 0; idleYields < maxIdleYields; idleYields++ {
		q.mu.Lock()
		pendingCount, expectedCount := len(q.pending), q.lastCallerCount
		q.mu.Unlock()
		if pendingCount >= expectedCount {
			return
		}
		if pendingCount > lastCount {
			lastCount, idleYields = pendingCount, 0
		}
		runtime.Gosched()
	}
}

func (q *Queue[R]) takeBatch(b *batch[R]) []R {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.isTaken || b.isAbandoned {
		return b.requests
	}
	count, weight := 1, q.pending[0].weight
	for ; count < len(q.pending) && weight+q.pending[count].weight <= q.maxWeight; count++ {
		weight += q.pending[count].weight
	}
	b.calls, q.pending = q.pending[:count:count], slices.Clone(q.pending[count:])
	b.requests = make([]R, count)
	for i, c := range b.calls {
		c.batch, b.requests[i] = b, c.request
	}
	b.isTaken, b.activeCount = true, count
	return b.requests
}

// markCallCanceled requires Queue.mu.
func (b *batch[R]) markCallCanceled() {
	b.activeCount--
	if b.activeCount <= 0 {
		b.cancel()
	}
}

// finishCommit gives each call of b its result, and wakes the next leader.
func (q *Queue[R]) finishCommit(ctx context.Context, leader *call[R], b *batch[R], err error) {
	q.mu.Lock()
	switch {
	case b.isAbandoned:
		q.removeCall(leader)
		b.calls, err = []*call[R]{leader}, ctx.Err()
	case !b.isTaken:
		b.calls, q.pending = q.pending, nil
		if err == nil {
			err = errNotTaken
		}
	}
	for _, c := range b.calls {
		c.isDone, c.err = true, err
	}
	q.pendingWakeups.Add(int64(len(b.calls) - 1))
	q.lastCallerCount = len(b.calls) + len(q.pending)
	q.hasLeader = len(q.pending) > 0
	var nextLeader *call[R]
	if q.hasLeader {
		nextLeader = q.pending[0]
		nextLeader.isLeader = true
	}
	q.mu.Unlock()

	for _, c := range b.calls {
		if c != leader {
			c.wakeup <- struct{}{}
		}
	}
	if nextLeader != nil {
		nextLeader.wakeup <- struct{}{}
	}
}

// removeCall requires mu.
func (q *Queue[R]) removeCall(c *call[R]) {
	i := slices.Index(q.pending, c)
	q.pending = slices.Delete(q.pending, i, i+1)
}
