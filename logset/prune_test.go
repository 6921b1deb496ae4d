package logset_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/logset"
)

func TestPrune_RemovesIdleLogsUnderPrefix(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		ctx, set := t.Context(), openSet[int](t, location.url)
		longID := "chats/" + strings.Repeat("long", 100)
		for _, id := range []string{"chats/idle", longID, "chats/active", "profiles/idle"} {
			appendItems(t, set, id, 1)
		}
		for _, idle := range []time.Duration{time.Hour, math.MaxInt64} {
			removed, err := set.Prune(ctx, idle)
			require.NoError(t, err)
			assert.Zero(t, removed)
		}
		waitForClockTick()
		idleSince := time.Now()
		waitForClockTick()
		appendItems(t, set, "chats/active", 2)

		for _, opts := range [][]logset.BulkOption{{logset.DryRun()}, nil} {
			var reported []string
			opts = append(opts, logset.Prefix("chats/"), logset.OnLog(func(info logset.Info) { reported = append(reported, info.ID) }))
			removed, err := set.PruneBefore(ctx, idleSince, opts...)
			require.NoError(t, err)
			assert.Equal(t, 2, removed)
			assert.Equal(t, []string{"chats/idle", longID}, reported)
		}
		assert.Equal(t, []string{"chats/active", "profiles/idle"}, listIDs(t, set, ""))
	})
}

func TestPrune_KeepsLogWrittenAfterListing(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		set := openSet[int](t, location.url)
		appendItems(t, set, "a", 1)
		appendItems(t, set, "b", 1)
		waitForClockTick()
		removed, err := set.Prune(t.Context(), time.Nanosecond, logset.OnLog(func(logset.Info) {
			waitForClockTick()
			appendItems(t, set, "b", 2)
		}))
		require.NoError(t, err)
		assert.Equal(t, 1, removed)
		assert.Equal(t, []int{1, 2}, readItems(t, set, "b"))
	})
}

func TestPrune_InvalidArguments(t *testing.T) {
	set := openSet[int](t, "mem:")
	_, zeroErr := set.Prune(t.Context(), 0)
	_, negativeErr := set.Prune(t.Context(), -time.Hour)
	_, optionErr := set.Prune(t.Context(), time.Hour, logset.Overwrite())
	for _, err := range []error{zeroErr, negativeErr, optionErr} {
		assert.ErrorIs(t, err, fs.ErrInvalid)
	}
}

func TestPrune_ReportsLogsRestoredWithoutLockFiles(t *testing.T) {
	directory := t.TempDir()
	set := openSet[int](t, directory)
	for _, name := range []string{"a.jsonl", "b.jsonl"} {
		require.NoError(t, os.WriteFile(filepath.Join(directory, name), []byte("1\n"), 0o600))
	}
	appendItems(t, set, "c", 1)
	for _, opts := range [][]logset.BulkOption{{logset.DryRun()}, nil} {
		removed, err := set.PruneBefore(t.Context(), time.Now().Add(time.Hour), opts...)
		assert.Equal(t, 1, removed)
		assert.ErrorIs(t, err, driver.ErrForeignLog)
		assert.ErrorContains(t, err, "skipped 2 of the logs")
		assert.ErrorContains(t, err, "restore their .lock files")
	}
	assert.Equal(t, []string{"a", "b"}, listIDs(t, set, ""))
}

func TestPrune_SkipsLockedLog(t *testing.T) {
	set := openSet[int](t, "mem:", logset.LockTimeout(time.Millisecond))
	for _, id := range []string{"a", "b", "c"} {
		appendItems(t, set, id, 1)
	}
	_, err := getLog(t, set, "b").Raw().Append(context.Background(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
		removed, err := set.PruneBefore(t.Context(), time.Now().Add(time.Hour))
		assert.Equal(t, 2, removed)
		return nil, err
	})
	assert.ErrorIs(t, err, agentstorage.ErrLocked)
	assert.ErrorContains(t, err, `"b"`)
	assert.Equal(t, []string{"b"}, listIDs(t, set, ""))
}
