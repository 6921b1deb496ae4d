package kv_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
	"github.com/agentstorage/agentstorage/mem"
)

func openBackends(t *testing.T) map[string]kv.Backend {
	return map[string]kv.Backend{"basic": newMapBackend(), "bbolt": openBolt(t), "Redis": rediskv.New(redistest.Start(t).Client())}
}

func TestCopy_BetweenEveryPairOfBackends(t *testing.T) {
	// Copy goes through the lossy handles, whose type would drop what an entry holds.
	type (
		exact = agentstorage.Storage[json.RawMessage]
		lossy = agentstorage.Storage[struct{}]
	)
	withLossyHandle := func(t *testing.T, log agentstorage.Log[json.RawMessage]) (exact, lossy) {
		other, err := agentstorage.Typed[struct{}](log.Raw())
		require.NoError(t, err)
		return log, other
	}
	logFactories := map[string]func(*testing.T) (exact, lossy){
		"mem": func(t *testing.T) (exact, lossy) { return withLossyHandle(t, mem.New[json.RawMessage]()) },
		"jsonl": func(t *testing.T) (exact, lossy) {
			log, err := jsonl.Open[json.RawMessage](filepath.Join(t.TempDir(), "log.jsonl"))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, log.Close()) })
			return withLossyHandle(t, log)
		},
		"jsonfile": func(t *testing.T) (exact, lossy) {
			log, err := jsonfile.Open[json.RawMessage](filepath.Join(t.TempDir(), "log.json"))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, log.Close()) })
			return withLossyHandle(t, log)
		},
	}
	for name, backend := range openBackends(t) {
		logFactories[name] = func(t *testing.T) (exact, lossy) {
			prefix := kv.Prefix(kvtest.Prefix())
			log, err := kv.New[json.RawMessage](backend, prefix, kv.SegmentSize(2))
			require.NoError(t, err)
			other, err := kv.New[struct{}](backend, prefix)
			require.NoError(t, err)
			return log, other
		}
	}
	expected := []json.RawMessage{
		[]byte(`{"z":9007199254740995,"a":1.0e+2,"z":[]}`), []byte(`{"\u0061":"\ud83d <&> 東京\u0000"}`), []byte(`{}`),
		[]byte(`{"long":"` + strings.Repeat("x", 5000) + `"}`), []byte(`{"empty":[[],{}]}`),
	}
	for sourceName, newSource := range logFactories {
		for destinationName, newDestination := range logFactories {
			t.Run(sourceName+" to "+destinationName, func(t *testing.T) {
				written, source := newSource(t)
				copied, destination := newDestination(t)
				require.NoError(t, written.Append(t.Context(), expected...))
				require.NoError(t, agentstorage.Copy(t.Context(), destination, source))
				actual, err := copied.Read(t.Context())
				require.NoError(t, err)
				require.Equal(t, expected, actual)
			})
		}
	}
}

// Three-method logs with one prefix share a process lock, even on different stores.
func TestCopy_BetweenStoresThatShareALock(t *testing.T) {
	var expected []string
	for i := range 60 { // enough for several pages, and for staging
		expected = append(expected, fmt.Sprint(i, strings.Repeat("x", 100<<10)))
	}
	source := kvtest.Strings(t, newMapBackend(), kv.SegmentSize(5))
	destination := kvtest.Strings(t, newMapBackend(), kv.SegmentSize(5))
	require.NoError(t, source.Append(t.Context(), expected...))
	require.NoError(t, agentstorage.Copy(t.Context(), destination, source))
	actual, err := destination.Read(t.Context())
	require.NoError(t, err)
	require.True(t, slices.Equal(expected, actual))
}

// The entry is larger than a segment, a page and one fetch.
func TestLog_EntryOf16MiB(t *testing.T) {
	expected := []string{"a", strings.Repeat("x", 16<<20), "z"}
	for name, backend := range openBackends(t) {
		t.Run(name, func(t *testing.T) {
			ctx, log := t.Context(), kvtest.Strings(t, backend)
			for _, entry := range expected {
				require.NoError(t, log.Append(ctx, entry))
			}
			read, err := log.Read(ctx)
			require.NoError(t, err)
			require.True(t, slices.Equal(expected, read), "Read")
			tail, err := agentstorage.Tail(ctx, log, 2)
			require.NoError(t, err)
			require.True(t, slices.Equal(expected[1:], tail), "Tail")
			var streamed []string
			for entry, err := range agentstorage.All(ctx, log) {
				require.NoError(t, err)
				streamed = append(streamed, entry)
			}
			require.True(t, slices.Equal(expected, streamed), "All")
			require.NoError(t, log.Clear(ctx))
		})
	}
}
