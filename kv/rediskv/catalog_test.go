package rediskv_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
)

func TestList_ReadsOnlyItsOwnLogs(t *testing.T) {
	ctx, server := t.Context(), redistest.StartReal(t)
	backend := openBackend(t, server.URL)
	for i := range 200 {
		_, log := openCatalogLog(t, backend, "chats", fmt.Sprintf("user-%03d/chat-%d", i/2, i%2))
		require.NoError(t, log.Append(ctx, strings.Repeat("x", 2000)))
	}
	catalog, err := kv.NewRawCatalog(backend, kv.Prefix("chats"))
	require.NoError(t, err)
	for _, query := range []driver.Query{{Prefix: "user-007/", NewestFirst: true, Limit: 20}, {After: &driver.Info{ID: "user-050"}, Limit: 2}} {
		server.Run("CONFIG", "RESETSTAT")
		page, err := catalog.List(ctx, query)
		require.NoError(t, err)
		require.Len(t, page, 2)
		require.Less(t, getInfoCounter(server, "stats", "total_net_output_bytes:"), 1500)
		require.NotRegexp(t, `cmdstat_(scan|keys)`, server.Run("INFO", "commandstats"))
	}
}

// An append takes its time before it is sent, so a later one can commit first.
func TestExtend_ModifiedNeverGoesBackward(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	backend := openBackend(t, server.URL)
	_, log := openCatalogLog(t, backend, "chats", "a")
	require.NoError(t, log.Append(ctx, "a"))
	catalog, err := kv.NewRawCatalog(backend, kv.Prefix("chats"))
	require.NoError(t, err)
	later := time.Now().Add(time.Hour)
	require.NoError(t, catalog.UpdateInfo(ctx, "a", func(info driver.Info) (driver.Info, error) {
		info.Modified = later
		return info, nil
	}))
	require.NoError(t, log.Append(ctx, "b"))
	info, err := catalog.Stat(ctx, "a")
	require.NoError(t, err)
	require.Equal(t, later.UnixMicro(), info.Modified.UnixMicro())
}
