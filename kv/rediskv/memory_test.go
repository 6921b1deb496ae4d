package rediskv_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func TestFullServer_RefusesAppendsAndAllowsClear(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	log := openLog(t, server.URL, kv.SegmentSize(2))
	require.NoError(t, log.Append(ctx, "a"))
	server.Run("CONFIG", "SET", "maxmemory", "1")
	for _, entries := range [][]string{{"refused"}, {"refused", "too"}} {
		err := log.Append(ctx, entries...)
		require.ErrorContains(t, err, "server is full")
		require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	}
	kvtest.Holds(t, log, "a")
	require.NoError(t, log.Clear(ctx))
	server.Run("CONFIG", "SET", "maxmemory", "0")
	require.NoError(t, log.Append(ctx, "b"))
	kvtest.Holds(t, log, "b")
}

func TestEviction_OneKeyIsCorruption(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	for _, key := range []string{"apeira:head", "apeira:seg:0000002"} {
		log := openLog(t, server.URL, kv.SegmentSize(2))
		require.NoError(t, log.Append(ctx, "a", "b", "c"))
		server.Run("DEL", key)
		err := log.Append(ctx, "refused")
		requireNotCommitted(t, err, agentstorage.ErrCorrupt)
		require.ErrorContains(t, err, key)
		require.NoError(t, log.Clear(ctx))
	}
}

func TestEviction_AllKeysOfIndexedLogIsCorruption(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	catalog, log := openCatalogLog(t, openBackend(t, server.URL), "chats", "a")
	require.NoError(t, log.Append(ctx, "a"))
	server.Run("DEL", "chats:a:head", "chats:a:state", "chats:a:seg:0000001", "chats:a:receipts")
	_, newHandle := openCatalogLog(t, openBackend(t, server.URL), "chats", "a")
	for _, handle := range []agentstorage.Log[string]{log, newHandle} {
		requireNotCommitted(t, handle.Append(ctx, "refused"), agentstorage.ErrCorrupt)
		_, err := handle.Read(ctx)
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
	}
	isRemoved, err := catalog.Remove(ctx, "a", time.Time{})
	require.NoError(t, err)
	require.True(t, isRemoved)
	kvtest.Holds(t, log)
}

func TestExpiry_Receipts(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	client := server.Client()
	require.NoError(t, kvtest.Strings(t, rediskv.New(client)).Append(ctx, "a"))
	require.InDelta(t, time.Hour, client.PTTL(ctx, "apeira:receipts").Val(), float64(10*time.Minute))
	for _, writerID := range []string{"1", "2", "3", "4"} {
		server.Run("HSET", "apeira:receipts", writerID, "1000000000000000+")
	}
	require.NoError(t, kvtest.Strings(t, rediskv.New(client)).Append(ctx, "b"))
	require.EqualValues(t, 2, client.HLen(ctx, "apeira:receipts").Val(), "old receipts stay in a log that is in use")
}

func TestExpiry_StagedSegmentsUntilCommit(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	client := server.Client()
	checkKeys := func(pattern string, expectsExpiry bool) {
		keys := client.Keys(ctx, pattern).Val()
		assert.Greater(t, len(keys), 3, pattern)
		for _, key := range keys {
			assert.Equal(t, expectsExpiry, client.PTTL(ctx, key).Val() > 0, key)
		}
	}
	entry := json.RawMessage(`"` + strings.Repeat("x", 1<<20) + `"`)
	require.NoError(t, openLog(t, server.URL).Raw().Replace(ctx, agentstorage.Edit{Clear: true, With: func(yield func(json.RawMessage, error) bool) {
		for range 6 {
			if !yield(entry, nil) {
				return
			}
		}
		checkKeys("*", true) // what a process killed here would leave
	}}))
	checkKeys("*:seg:*", false)
}

func TestProtoMaxBulkLen(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t, "--proto-max-bulk-len", "1mb")
	log := openLog(t, server.URL)
	expected := slices.Repeat([]string{strings.Repeat("x", 300<<10)}, 5)
	require.NoError(t, log.Append(ctx, expected...))
	for _, entry := range expected {
		require.NoError(t, log.Append(ctx, entry))
	}
	const limit = 1536 << 10
	server.Run("CONFIG", "SET", "proto-max-bulk-len", limit)
	largest := strings.Repeat("x", limit-len(`[""]`))
	err := log.Append(ctx, largest+"x")
	requireNotCommitted(t, err, agentstorage.ErrTooLarge)
	require.ErrorContains(t, err, "proto-max-bulk-len")
	require.NoError(t, log.Append(ctx, largest))
	actual, err := log.Read(ctx)
	require.NoError(t, err)
	require.True(t, slices.Equal(slices.Concat(expected, expected, []string{largest}), actual))
}

func TestProtoMaxBulkLen_FailsNoOtherAppendOfGroupCommit(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t, "--proto-max-bulk-len", "1mb")
	log := openLog(t, server.URL)
	var (
		isStopping  atomic.Bool
		appendCount atomic.Int64
		writers     sync.WaitGroup
	)
	for range 4 {
		writers.Go(func() {
			for !isStopping.Load() && assert.NoError(t, log.Append(ctx, "small")) {
				appendCount.Add(1)
			}
		})
	}
	oversized := strings.Repeat("x", 1<<20)
	for range 10 {
		assert.ErrorIs(t, log.Append(ctx, oversized), agentstorage.ErrTooLarge)
	}
	isStopping.Store(true)
	writers.Wait()
	kvtest.Holds(t, log, slices.Repeat([]string{"small"}, int(appendCount.Load()))...)
}
