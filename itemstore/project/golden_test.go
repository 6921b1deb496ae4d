package project_test

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// The files in testdata/golden were written by this code. Every later version
// must open them, so add to them and never change them.
func TestGolden_RedisProject(t *testing.T) {
	text, err := os.ReadFile("testdata/golden/redis-v1/keys.json")
	require.NoError(t, err)
	var commands [][]any
	require.NoError(t, json.Unmarshal(text, &commands))
	server := redistest.Start(t)
	client, url := server.Client(), getRedisURL(server)
	for _, command := range commands {
		require.NoError(t, client.Do(t.Context(), command...).Err())
	}
	marker, err := os.ReadFile("testdata/golden/redis-v1/items.redis")
	require.NoError(t, err)
	root := createRoot(t)
	// Only the address differs from run to run.
	writeFile(t, getStorePath(root, "team", "content", "items.redis"), regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllString(string(marker), server.Addr))

	for known, p := range map[string]*project.Project{
		"by its marker": openProject(t, root),
		"by its keys":   openProject(t, createRoot(t), project.Backend(url)),
	} {
		infos, err := p.Stores(t.Context())
		require.NoError(t, err, known)
		require.Equal(t, []project.Info{{Name: "team/content", Backend: "redis", Location: url}}, infos, known)
	}
	require.Equal(t, []string{"東京"}, listTitles(t, openStore(t, openProject(t, root, project.Backend(url)), "team/content")))
}

// Listing reads the marker, and does not connect.
func TestGolden_SocketMarker(t *testing.T) {
	marker, err := os.ReadFile("testdata/golden/socket-v1/items.redis")
	require.NoError(t, err)
	root := createRoot(t)
	writeFile(t, getStorePath(root, "content", "items.redis"), string(marker))
	infos, err := openProject(t, root).Stores(t.Context())
	require.NoError(t, err)
	require.Equal(t, []project.Info{{Name: "content", Backend: "redis", Location: "unix:///run/redis.sock?db=2&prefix=news"}}, infos)
}
