package group_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/group"
)

func Example() {
	q := group.New(1<<20, func(_ context.Context, takeBatch func() []string) error {
		fmt.Println("writing", takeBatch())
		return nil
	})
	fmt.Println(q.Do(context.Background(), "a", 1))
	// Output:
	// writing [a]
	// <nil>
}

var (
	errDisk    = errors.New("disk full")
	errPending = errors.New("still waiting")
)

// A steppedQueue is a queue whose commits stop before take and after it.
type steppedQueue struct {
	*group.Queue[string]
	lock    chan error
	write   chan func() error
	batches chan []string
}

func runScenario(t *testing.T, name string, f func(*testing.T, *steppedQueue)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &steppedQueue{lock: make(chan error), write: make(chan func() error), batches: make(chan []string, 1)}
			r.Queue = group.New(10, r.commit)
			f(t, r)
		})
	})
}

func (r *steppedQueue) commit(ctx context.Context, takeBatch func() []string) error {
	select {
	case err := <-r.lock:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	r.batches <- takeBatch()
	select {
	case result := <-r.write:
		return result()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *steppedQueue) stepToBatch() []string {
	r.lock <- nil
	return <-r.batches
}

func (r *steppedQueue) finishCommit(err error) { r.write <- func() error { return err } }

type caller struct {
	cancel func()
	done   chan error
}

// startCall queues request, which weighs its length.
func (r *steppedQueue) startCall(ctx context.Context, request string) caller {
	ctx, cancel := context.WithCancel(ctx)
	c := caller{func() { cancel(); synctest.Wait() }, make(chan error, 1)}
	go func() {
		defer func() {
			if v := recover(); v != nil {
				c.done <- fmt.Errorf("panic: %v", v)
			}
		}()
		c.done <- r.Do(ctx, request, len(request))
	}()
	synctest.Wait()
	return c
}

func (c caller) getResult() error {
	synctest.Wait()
	select {
	case err := <-c.done:
		return err
	default:
		return errPending
	}
}

func TestDo_Batches(t *testing.T) {
	runScenario(t, "callers join until take and share the result", func(t *testing.T, r *steppedQueue) {
		a, b := r.startCall(t.Context(), "a"), r.startCall(t.Context(), "b")
		assert.Equal(t, []string{"a", "b"}, r.stepToBatch())
		c := r.startCall(t.Context(), "c")
		r.finishCommit(errDisk)
		assert.Equal(t, []error{errDisk, errDisk, errPending}, []error{a.getResult(), b.getResult(), c.getResult()})
		assert.Equal(t, []string{"c"}, r.stepToBatch())
		r.finishCommit(nil)
		assert.NoError(t, c.getResult())
	})
	runScenario(t, "weight closes a batch", func(t *testing.T, r *steppedQueue) {
		for _, request := range []string{"12345", "67890", "a", "far too heavy", "b"} {
			r.startCall(t.Context(), request)
		}
		for _, expected := range [][]string{{"12345", "67890"}, {"a"}, {"far too heavy"}, {"b"}} {
			assert.Equal(t, expected, r.stepToBatch())
			r.finishCommit(nil)
		}
	})
	runScenario(t, "a failure before take fails every call", func(t *testing.T, r *steppedQueue) {
		a, b := r.startCall(t.Context(), "a"), r.startCall(t.Context(), "far too heavy")
		r.lock <- errDisk
		assert.Equal(t, []error{errDisk, errDisk}, []error{a.getResult(), b.getResult()})
	})
	runScenario(t, "a panic is the leader's, and the queue continues", func(t *testing.T, r *steppedQueue) {
		a, b := r.startCall(t.Context(), "a"), r.startCall(t.Context(), "b")
		r.stepToBatch()
		c := r.startCall(t.Context(), "c")
		r.write <- func() error { panic("boom") }
		assert.EqualError(t, a.getResult(), "panic: boom")
		assert.ErrorIs(t, b.getResult(), base.ErrOutcomeUnknown)
		assert.Equal(t, []string{"c"}, r.stepToBatch())
		r.finishCommit(nil)
		assert.NoError(t, c.getResult())
	})
}

func TestDo_Cancellation(t *testing.T) {
	for canceledIndex, name := range []string{"leader", "follower"} {
		runScenario(t, "a queued "+name+" leaves the queue", func(t *testing.T, r *steppedQueue) {
			requests := []string{"a", "b"}
			calls := []caller{r.startCall(t.Context(), requests[0]), r.startCall(t.Context(), requests[1])}
			calls[canceledIndex].cancel()
			assert.ErrorIs(t, calls[canceledIndex].getResult(), context.Canceled)
			assert.Equal(t, []string{requests[1-canceledIndex]}, r.stepToBatch())
			r.finishCommit(nil)
			assert.NoError(t, calls[1-canceledIndex].getResult())
		})
		runScenario(t, "a "+name+" in a commit gets its result", func(t *testing.T, r *steppedQueue) {
			calls := []caller{r.startCall(t.Context(), "a"), r.startCall(t.Context(), "b")}
			r.stepToBatch()
			calls[canceledIndex].cancel()
			assert.Equal(t, errPending, calls[canceledIndex].getResult())
			r.finishCommit(nil)
			assert.NoError(t, errors.Join(calls[0].getResult(), calls[1].getResult()))
		})
	}
	runScenario(t, "a commit ends when every context has ended", func(t *testing.T, r *steppedQueue) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a, b := r.startCall(t.Context(), "a"), r.startCall(ctx, "b")
		r.stepToBatch()
		a.cancel()
		<-ctx.Done()
		assert.ErrorIs(t, a.getResult(), context.Canceled)
		assert.ErrorIs(t, b.getResult(), context.DeadlineExceeded)
	})
}

func TestDo_SuccessWithoutBatchIsError(t *testing.T) {
	q := group.New(1, func(context.Context, func() []int) error { return nil })
	assert.Error(t, q.Do(t.Context(), 1, 1))
}

func TestDo_OutcomeMatchesErrorUnderRandomCancellation(t *testing.T) {
	const callers, calls = 16, 200
	var written [callers * calls]int // unguarded, since commits do not overlap
	q := group.New(5, func(ctx context.Context, takeBatch func() []int) error {
		runtime.Gosched()
		batch := takeBatch()
		runtime.Gosched()
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, id := range batch {
			written[id]++
		}
		return nil
	})
	var errs [callers * calls]error
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(caller), 0))
			for id := caller * calls; id < (caller+1)*calls; id++ {
				ctx, cancel := context.WithCancel(t.Context())
				if yields := r.IntN(8); id%2 == 1 {
					wg.Go(func() {
						for range yields {
							runtime.Gosched()
						}
						cancel()
					})
				}
				errs[id] = q.Do(ctx, id, 1)
				cancel()
			}
		})
	}
	wg.Wait()
	for id, err := range errs {
		if err == nil {
			require.Equal(t, 1, written[id])
			continue
		}
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, 1, id%2, "a caller failed for another's cancellation")
		require.Zero(t, written[id])
	}
}
