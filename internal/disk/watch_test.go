package disk

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitForChange_WaitersShareOnePoll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	synctest.Test(t, func(t *testing.T) {
		var waiters sync.WaitGroup
		for range 1000 {
			waiters.Go(func() { assert.NoError(t, WaitForChange(t.Context(), path, FileVersion{})) })
		}
		synctest.Wait()
		watches.mutex.Lock()
		assert.Len(t, watches.byPath[path], 1)
		watches.mutex.Unlock()
		require.NoError(t, os.WriteFile(path, nil, FileMode))
		waiters.Wait()
	})
	require.Empty(t, watches.byPath)
}

func TestChoosePollInterval_BoundsIdleRate(t *testing.T) {
	for _, fileCount := range []int{1, 20, 21, 100, 1000, 2500} {
		interval := choosePollInterval(100, fileCount)
		assert.LessOrEqual(t, float64(fileCount)/interval.Seconds(), 2000.0, "%d files", fileCount)
		assert.Equal(t, PollInterval, choosePollInterval(0, fileCount))
	}
	assert.Equal(t, 10*time.Millisecond, choosePollInterval(100, 1))
}
