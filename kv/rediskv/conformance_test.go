package rediskv_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/conformance/kvsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

// runSuites checks the backend, its catalog and its logs on empty servers.
func runSuites(t *testing.T, segmentSize int, servers ...*redistest.Server) {
	url := servers[0].URL
	backend := openBackend(t, url)
	kvtest.Layout(t, backend)
	for _, server := range servers {
		require.NotRegexp(t, `:logs\b|:[xX.]|busy`, server.Run("KEYS", "*"), "a removed log has left a key")
	}
	t.Run("Backend", func(t *testing.T) {
		kvsuite.Run(t, func(*testing.T) kv.Backend {
			for _, server := range servers {
				server.Run("FLUSHALL")
			}
			return backend
		})
	})
	t.Run("Catalog", func(t *testing.T) {
		catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
			location, err := driver.Parse(url+"?prefix="+kvtest.Prefix(), driver.KindSet)
			require.NoError(t, err)
			return func() (driver.Catalog, error) { return location.OpenCatalog(t.Context(), driver.DefaultOptions()) }
		})
	})
	t.Run("Log", func(t *testing.T) { kvtest.Conformance(t, segmentSize, openHosts(t, url)) })
}

func TestBackend_Conformance(t *testing.T) {
	t.Parallel()
	runSuites(t, 3, redistest.Start(t))
}

func BenchmarkLog(b *testing.B) {
	backend := openBackend(b, redistest.StartReal(b).URL)
	conformance.Benchmark(b, func(*testing.B) conformance.Opener[agentstorage.Entry] {
		return kvtest.Opener(kvtest.Prefix(), 100, backend)
	})
}

// BenchmarkRPUSH is the lower bound for BenchmarkLog/Append.
func BenchmarkRPUSH(b *testing.B) {
	client := redistest.StartReal(b).Client()
	entry := agentstorage.Entry{Data: []byte(`"` + strings.Repeat("x", 1000) + `"`)}
	for b.Loop() {
		text, err := json.Marshal(entry)
		require.NoError(b, err)
		require.NoError(b, client.RPush(b.Context(), "list", text).Err())
	}
}
