package rediskv_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func readGolden[T any](t *testing.T, name string) (value T) {
	text, err := os.ReadFile("testdata/golden/" + name)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &value))
	return value
}

func TestGolden_Keys(t *testing.T) {
	server := redistest.Start(t)
	for _, command := range readGolden[[][]any](t, "v1.json") {
		server.Run(command...)
	}
	kvtest.Golden(t, rediskv.New(server.Client()))
}

func TestGolden_Metadata(t *testing.T) {
	server := redistest.Start(t)
	for _, command := range readGolden[[][]any](t, "metadata-v1.json") {
		server.Run(command...)
	}
	catalog, err := kv.NewRawCatalog(rediskv.New(server.Client()), kv.Prefix("chats"))
	require.NoError(t, err)
	info, err := catalog.Stat(t.Context(), "user:7")
	require.NoError(t, err)
	require.JSONEq(t, `{"title":"Trip"}`, string(info.Metadata))
	require.EqualValues(t, 1799101007292799, info.Modified.UnixMicro())
}

// A log whose hash tag changed would read as empty after an upgrade.
func TestGolden_HashTags(t *testing.T) {
	tags := readGolden[map[string]string](t, "tags-v1.json")
	ctx, server := t.Context(), redistest.Start(t)
	// A Ring names keys as a Cluster does, and needs only one server.
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": server.Addr}})
	defer ring.Close()
	backend, client := rediskv.New(ring), server.Client()
	for prefix, tag := range tags {
		require.NoError(t, kvtest.Strings(t, backend, kv.Prefix(prefix)).Append(ctx, "a"))
		key := tag + prefix
		require.ElementsMatch(t, []string{key + ":head", key + ":seg:0000001", key + ":state", key + ":receipts"}, client.Keys(ctx, "*").Val())
		require.NoError(t, client.FlushAll(ctx).Err())
	}

	_, log := openCatalogLog(t, backend, "chats", "user:7")
	require.NoError(t, log.Append(ctx, "a"))
	require.Equal(t, []string{tags["chats:user%3A7"] + "chats:logs"}, client.Keys(ctx, "*:logs").Val())
}

func TestGolden_CatalogKeys(t *testing.T) {
	server := redistest.Start(t)
	location, err := driver.Parse(server.URL, driver.KindSet)
	require.NoError(t, err)
	raw, release, err := location.OpenCatalogLog(t.Context(), "User-7/{a}:50%", driver.DefaultOptions())
	require.NoError(t, err)
	defer func() { require.NoError(t, release()) }()
	log, err := agentstorage.Typed[int](raw)
	require.NoError(t, err)
	require.NoError(t, log.Append(t.Context(), 1))
	require.Subset(t, server.Client().Keys(t.Context(), "*").Val(),
		[]string{"logs:logs", "logs:User-7/{a}%3A50%25:head", "logs:User-7/{a}%3A50%25:seg:0000001"})
}
