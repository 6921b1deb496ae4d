//go:build unix

package logset_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/logset"
)

const (
	descriptorLimit    = 1024
	concurrentLogCount = descriptorLimit + 76
)

func init() { roles["many conversations"] = runManyConversations }

// runManyConversations uses more logs at once than it may have descriptors open.
func runManyConversations(args []string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}); err != nil {
		return err
	}
	ctx := context.Background()
	set, err := logset.Open[int](ctx, args[0], logset.LockTimeout(5*time.Minute))
	if err != nil {
		return err
	}
	defer set.Close()
	var callers sync.WaitGroup
	errs := make([]error, concurrentLogCount)
	for i := range concurrentLogCount {
		callers.Go(func() {
			log, _ := set.Log(fmt.Sprint("chat-", i))
			fork, _ := set.Log(fmt.Sprint("fork-", i))
			errs[i] = errors.Join(log.Append(ctx, i), agentstorage.Copy(ctx, fork, log))
		})
	}
	callers.Wait()
	return cmp.Or(errs...)
}

// Package jsonl has this test for a directory.
func TestRedis_StaysUnderDescriptorLimit(t *testing.T) {
	t.Parallel()
	url := startRedis(t)(t).url
	testproc.Start(t, "many conversations", url).Wait()
	assert.Len(t, listIDs(t, openSet[int](t, url), "fork-"), concurrentLogCount)
}
