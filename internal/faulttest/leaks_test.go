//go:build unix

package faulttest

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type resourceUsage struct{ goroutineCount, descriptorCount int }

func measureUsage(t require.TestingT) resourceUsage {
	return resourceUsage{runtime.NumGoroutine(), countDirectoryEntries(t, "/dev/fd")}
}

func countDirectoryEntries(t require.TestingT, path string) int {
	directory, err := os.Open(path)
	require.NoError(t, err)
	defer directory.Close()
	names, err := directory.Readdirnames(0)
	require.NoError(t, err)
	return len(names)
}

// requireNoLeak polls, since a store that stays open does not signal the end of its compaction.
func requireNoLeak(t *testing.T, initial resourceUsage) {
	t.Helper()
	const tolerance = 4 // a client's pool may have grown
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		current := measureUsage(t)
		assert.LessOrEqual(t, current.goroutineCount, initial.goroutineCount+tolerance, "goroutines")
		assert.LessOrEqual(t, current.descriptorCount, initial.descriptorCount+tolerance, "descriptors")
	}, 10*time.Second, 10*time.Millisecond)
}

// logKeyPattern matches the keys of the two logs that are compacted last.
var logKeyPattern = regexp.MustCompile(`^(logs:(?:log|items)):(?:seg:(\d+)|(.*))$`)

// listOrphanKeys returns the keys of those logs that never expire, and are neither
// fixed keys nor segments up to the head.
func listOrphanKeys(t *testing.T, client *redis.Client) []string {
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.Subset(t, keys, []string{"logs:log:head", "logs:items:head"})
	return slices.DeleteFunc(keys, func(key string) bool {
		match := logKeyPattern.FindStringSubmatch(key)
		if match == nil || client.PTTL(t.Context(), key).Val() > 0 {
			return true
		}
		head, err := client.Get(t.Context(), match[1]+":head").Int()
		require.NoError(t, err, key)
		if segment, err := strconv.Atoi(match[2]); err == nil {
			return segment <= head
		}
		return slices.Contains([]string{"head", "state", "receipts", "turn", "meta"}, match[3])
	})
}
