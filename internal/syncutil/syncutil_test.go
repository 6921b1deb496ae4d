package syncutil

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/base"
)

func TestCloseGuard_CloseWaitsForCallsAndRefusesNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := NewCloseGuard()
		require.NoError(t, guard.Acquire(t.Context()))
		closed := make(chan bool, 1)
		go func() { closed <- guard.Close() }()
		synctest.Wait()
		require.Empty(t, closed)
		require.ErrorIs(t, guard.Acquire(t.Context()), base.ErrClosed)

		guard.Release()
		require.True(t, <-closed)
		require.False(t, guard.Close())
	})
}

func TestCloseGuard_CloseInterruptsRunUntilClosed(t *testing.T) {
	guard := NewCloseGuard()
	err := guard.RunUntilClosed(t.Context(), func(ctx context.Context) error {
		go guard.Close()
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorIs(t, err, base.ErrClosed)
}

func TestMutex_WaitEndsWithTimeoutOrContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mutex Mutex
		require.NoError(t, mutex.Lock(t.Context()))
		require.ErrorIs(t, mutex.LockWithin(t.Context(), time.Minute), base.ErrLocked)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, mutex.Lock(ctx), context.DeadlineExceeded)

		mutex.Unlock()
		require.True(t, mutex.TryLock())
	})
}

func TestBackoff_LimitDoublesUpToMax(t *testing.T) {
	backoff := Backoff{Initial: 10, Max: 50}
	for _, expectedLimit := range []time.Duration{10, 20, 40, 50, 50} {
		require.Less(t, backoff.NextDelay(), expectedLimit)
		require.Equal(t, expectedLimit, backoff.limit)
	}
}
