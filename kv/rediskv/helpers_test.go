package rediskv_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func openBackend(t testing.TB, url string, opts ...rediskv.Option) *rediskv.Backend {
	t.Helper()
	backend, err := rediskv.Open(t.Context(), url, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	return backend
}

// openHosts returns backends that share no lock, as on separate machines.
func openHosts(t testing.TB, url string) []kv.Backend {
	return []kv.Backend{openBackend(t, url), openBackend(t, url), openBackend(t, url)}
}

func openStore(t testing.TB, backend kv.Backend, opts ...kv.Option) *itemstore.Store {
	t.Helper()
	log, err := kv.New[itemstore.Record](backend, opts...)
	require.NoError(t, err)
	store, err := itemstore.New(t.Context(), log)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// getInfoCounter returns the number that follows prefix in a section of INFO, or 0.
func getInfoCounter(server *redistest.Server, section, prefix string) int {
	match := regexp.MustCompile(regexp.QuoteMeta(prefix) + `(\d+)`).FindStringSubmatch(server.Run("INFO", section))
	if match == nil {
		return 0
	}
	count, _ := strconv.Atoi(match[1])
	return count
}

func openCatalogLog(t *testing.T, backend kv.Atomic, prefix, name string) (*kv.Catalog[string], agentstorage.Log[string]) {
	t.Helper()
	catalog, err := kv.NewCatalog[string](backend, kv.Prefix(prefix))
	require.NoError(t, err)
	log, err := catalog.Log(name)
	require.NoError(t, err)
	return catalog, log
}

// openLog returns the log with the default prefix, on a backend of its own.
func openLog(t *testing.T, url string, opts ...kv.Option) agentstorage.Log[string] {
	t.Helper()
	return kvtest.Strings(t, openBackend(t, url), opts...).(agentstorage.Log[string])
}

// requireNotCommitted checks for an error that rules out a commit.
func requireNotCommitted(t *testing.T, err, expected error) {
	t.Helper()
	require.ErrorIs(t, err, expected)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
}

func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 2*time.Millisecond)
}
