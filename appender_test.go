package agentstorage_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

// A sizeLimitedLog refuses a commit that has an entry of over one byte. Its
// commits wait until ready is closed.
type sizeLimitedLog struct {
	agentstorage.RawLog
	ready chan struct{}
}

func (sizeLimitedLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{GroupCommit: true}
}

func (l sizeLimitedLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	<-l.ready
	return l.RawLog.Append(ctx, from, func(page agentstorage.Page) ([]json.RawMessage, error) {
		entries, err := decide(page)
		if slices.ContainsFunc(entries, func(entry json.RawMessage) bool { return len(entry) > 1 }) {
			return nil, agentstorage.ErrTooLarge
		}
		return entries, err
	})
}

func TestAppend_EntryOverBackendLimitFailsOneCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := sizeLimitedLog{mem.New[int]().Raw(), make(chan struct{})}
		log, err := agentstorage.Typed[int](backend)
		require.NoError(t, err)
		var callers sync.WaitGroup
		for item, expected := range map[int]error{1: nil, 22: agentstorage.ErrTooLarge, 3: nil} {
			callers.Go(func() { assert.ErrorIs(t, log.Append(t.Context(), item), expected) })
		}
		synctest.Wait()
		close(backend.ready)
		callers.Wait()
		items, err := log.Read(t.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, []int{1, 3}, items)
	})
}
