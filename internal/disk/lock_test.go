package disk

import (
	"context"
	"io/fs"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLocker_AbandonedWaitCreatesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	holder, waiter := NewLocker(time.Minute), NewLocker(time.Minute)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 50 {
		held, err := holder.Exclusive(t.Context(), Dir(path)+"/./lock") // a slot of its own
		require.NoError(t, err)
		_, err = waiter.Exclusive(cancelled, path)
		require.ErrorIs(t, err, context.Canceled)
		require.NoError(t, held.UnlockAndRemove())
		if !CanRemoveOpenFiles {
			continue
		}
		_, err = waiter.Shared(t.Context(), path) // queues behind the abandoned wait
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoFileExists(t, path)
	}
}

func TestLocker_PoolsBoundedDescriptors(t *testing.T) {
	directory := t.TempDir()
	countOpen := func() (count int) {
		slots.mutex.Lock()
		defer slots.mutex.Unlock()
		for path, slot := range slots.byPath {
			if Dir(path) == directory && slot.lockFile.IsOpen() {
				count++
			}
		}
		return count
	}
	synctest.Test(t, func(t *testing.T) {
		locker := NewLocker(time.Minute)
		for i := range 2 * maxPooledSlots {
			lock, err := locker.Exclusive(t.Context(), filepath.Join(directory, strconv.Itoa(i)))
			require.NoError(t, err)
			lock.Unlock()
			if i == 0 {
				require.Zero(t, countOpen(), "a single call must pool nothing")
			}
		}
		require.Equal(t, CanRemoveOpenFiles, countOpen() > 0)
		require.LessOrEqual(t, countOpen(), maxPooledSlots)
		time.Sleep(2 * DescriptorLifetime)
		require.Zero(t, countOpen())
	})
}
