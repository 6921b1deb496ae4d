package project_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func getRedisURL(server *redistest.Server) string { return server.URL + "/0?prefix=news" }

func TestOpen_InvalidRedisURL(t *testing.T) {
	for _, url := range []string{
		"redis://:secret@localhost", "redis://:secret@localhost?prefix=", "redis://:secret@localhost/x?prefix=p",
		"redis://:se/cret@localhost?prefix=p", "redisx://:secret@localhost?prefix=p", "redis://:secret@localhost?prefix=p&db=x",
		"redis://:secret@localhost?prefix=p&timeuot=1s", "redis://:secret@localhost?prefix=p&read_timeout=soon",
		"redis://localhost?prefix=p&master_name=m&password=se&cret=1",
	} {
		_, err := project.Open(createRoot(t), project.Backend(url))
		require.ErrorIs(t, err, itemstore.ErrInvalid, url)
		assert.NotContains(t, err.Error(), "cret")
	}
}

func TestOpen_DoesNotConnect(t *testing.T) {
	server := redistest.StartReal(t)
	client := server.Client()
	connections := func() string {
		return client.InfoMap(t.Context(), "stats").Item("Stats", "total_connections_received")
	}
	before := connections()
	require.NotEmpty(t, before)
	for _, settings := range []string{"", "&master_name=main", "&addr=" + server.Addr} {
		openProject(t, createRoot(t), project.Backend(getRedisURL(server)+settings))
	}
	assert.Equal(t, before, connections())
}

func TestStore_DiskAndRedisMismatch(t *testing.T) {
	server, root := redistest.Start(t), createRoot(t)
	url := getRedisURL(server)
	seedStore(t, root, "json", "local", "a")
	seedStore(t, root, url, "remote", "a")
	before := snapshotFiles(t, getStorePath(root))
	for _, c := range [][3]string{
		{url, "local", "items.json"},
		{"", "remote", "json on disk"},
		{"jsonl", "remote", "jsonl on disk"},
		{server.URL + "/1?prefix=news", "remote", "/1?prefix=news"},
		{server.URL + "?prefix=news&db=2", "remote", "/2?prefix=news"},
		{server.URL + "?prefix=other", "remote", "prefix=other"},
	} {
		for _, mode := range []project.Option{project.Agent(""), project.ReadOnly(), project.Mock()} {
			_, err := openProject(t, root, project.Backend(c[0]), mode).Store(t.Context(), c[1])
			require.ErrorIs(t, err, project.ErrBackend)
			assert.ErrorContains(t, err, url)
			assert.ErrorContains(t, err, c[2])
		}
	}
	assert.Equal(t, before, snapshotFiles(t, getStorePath(root)))

	// The same location in another spelling.
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, openProject(t, root, project.Backend(server.URL+"?client_name=x&prefix=news")), "remote")))

	infos, err := openProject(t, root).Stores(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []project.Info{
		{Name: "local", Backend: "json", Location: getStorePath(root, "local", "items.json")},
		{Name: "remote", Backend: "redis", Location: url},
	}, infos)
}

func TestStore_RacingFirstOpensOnDiskAndRedis(t *testing.T) {
	url, root := getRedisURL(redistest.Start(t)), createRoot(t)
	for name, n := range raceWriters(t, root, "", url, "json", url, "jsonl", url) {
		info, err := openProject(t, root).Stat(t.Context(), name)
		require.NoError(t, err)
		backend, expected := info.Backend, 2
		if backend == "redis" {
			backend, expected = url, 3
		}
		assert.Equal(t, map[string]int{"written": expected, "refused": 5 - expected}, n)
		assert.Len(t, listTitles(t, openStore(t, openProject(t, root, project.Backend(backend), project.ReadOnly()), name)), expected)
	}
}

func TestRedis_CredentialsAreNotExposed(t *testing.T) {
	server, root := redistest.StartReal(t), createRoot(t)
	require.NoError(t, server.Client().Do(t.Context(), "ACL", "SETUSER", "agent7", "on", ">secret", "~*", "&*", "+@all").Err())
	url := "redis://agent7:secret@" + server.Addr + "/0?prefix=news"
	p := openProject(t, root, project.Backend(url))
	createItem(t, openStore(t, p, "content"), "a")
	infos, err := p.Stores(t.Context())
	require.NoError(t, err)
	require.Len(t, infos, 1)

	seedStore(t, root, "json", "local", "a")
	_, disagree := p.Store(t.Context(), "local")
	require.Error(t, disagree)
	_, denied := openProject(t, root, project.Backend(strings.Replace(url, "secret", "secret2", 1))).Store(t.Context(), "new")
	require.Error(t, denied)
	assert.NoDirExists(t, getStorePath(root, "new"))
	assert.NotRegexp(t, "secret|agent7", fmt.Sprint(snapshotFiles(t, root), infos, disagree, denied))
}

func TestRedis_SharedByHosts(t *testing.T) {
	server := redistest.Start(t)
	url := getRedisURL(server)
	seedStore(t, createRoot(t), url, "team/content", "a")
	seedStore(t, createRoot(t), server.URL+"?prefix=news:store:x", "another project's", "x")

	root := createRoot(t)
	reader := openProject(t, root, project.Backend(url), project.ReadOnly())
	infos, err := reader.Stores(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []project.Info{{Name: "team/content", Backend: "redis", Location: url}}, infos)
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, reader, "team/content")))
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, openProject(t, root, project.Backend(url), project.Mock()), "team/content")))
	assert.NoDirExists(t, getStorePath(root))
}

func TestRedis_UnixSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	redistest.StartReal(t, "--unixsocket", socket)
	root := createRoot(t)
	seedStore(t, root, "unix://"+socket+"?prefix=news&read_timeout=9s", "content", "a")
	url := "unix://" + socket + "?db=0&prefix=news"
	p := openProject(t, root, project.Backend(url))
	infos, err := p.Stores(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []project.Info{{Name: "content", Backend: "redis", Location: url}}, infos)
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, p, "content")))
	_, err = openProject(t, root, project.Backend("unix://"+socket+"?prefix=news&db=1")).Store(t.Context(), "content")
	require.ErrorIs(t, err, project.ErrBackend)
}

func TestRedis_OnlyWriteCreatesStore(t *testing.T) {
	url, root := getRedisURL(redistest.Start(t)), createRoot(t)
	p := openProject(t, root, project.Backend(url))
	s := openStore(t, p, "contnet")
	assert.Empty(t, listTitles(t, s))
	_, err := s.Claim(t.Context(), itemstore.ClaimRequest{Patch: itemstore.Patch{Status: "taken"}})
	require.ErrorIs(t, err, itemstore.ErrNoMatch)
	_, err = openProject(t, root).Store(t.Context(), "contnet")
	require.ErrorIs(t, err, project.ErrBackend, "the open handle binds later handles to Redis")
	require.NoError(t, s.Close())
	_, err = p.Stat(t.Context(), "contnet")
	require.ErrorIs(t, err, project.ErrNoStore)

	// One that another host wrote is marked as soon as it is opened here.
	seedStore(t, createRoot(t), url, "content", "a")
	openStore(t, p, "content")
	assert.FileExists(t, getStorePath(root, "content", "items.redis"))
}

func TestMarker_RestoredByWrite(t *testing.T) {
	url, root := getRedisURL(redistest.Start(t)), createRoot(t)
	running := openStore(t, openProject(t, root, project.Backend(url)), "content")
	createItem(t, running, "a")
	require.NoError(t, os.RemoveAll(getStorePath(root, "content")))
	_, err := openProject(t, root).Store(t.Context(), "content")
	require.ErrorIs(t, err, project.ErrBackend)

	createItem(t, running, "b")
	assert.Equal(t, []string{"b", "a"}, listTitles(t, running))
	require.NoError(t, running.Close())
	_, err = openProject(t, root).Store(t.Context(), "content")
	require.ErrorIs(t, err, project.ErrBackend)
}

func TestMarker_BesideLogRefusesWrites(t *testing.T) {
	url, root := getRedisURL(redistest.Start(t)), createRoot(t)
	onDisk := openStore(t, openProject(t, root, project.Backend("jsonl")), "content")
	createItem(t, onDisk, "a")
	writeFile(t, getStorePath(root, "content", "items.redis"), url) // as by a git pull
	_, err := onDisk.Create(t.Context(), itemstore.Draft{})
	require.ErrorIs(t, err, project.ErrBackend)
	assert.ErrorContains(t, err, url)

	inRedis := openStore(t, openProject(t, root, project.Backend(url)), "jobs")
	createItem(t, inRedis, "a")
	writeFile(t, getStorePath(root, "jobs", "items.jsonl"), "")
	_, err = inRedis.Create(t.Context(), itemstore.Draft{})
	require.ErrorIs(t, err, project.ErrBackend)
	assert.ErrorContains(t, err, "items.jsonl")
}

func TestMarker_Edited(t *testing.T) {
	url, root := getRedisURL(redistest.Start(t)), createRoot(t)
	seedStore(t, root, url, "content", "a")
	p, marker := openProject(t, root, project.Backend(url)), getStorePath(root, "content", "items.redis")
	for _, text := range []string{"", "json", "<<<<<<< HEAD"} {
		writeFile(t, marker, text)
		_, err := p.Store(t.Context(), "content")
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
	}
	writeFile(t, marker, "\ufeff"+url+" \r\n")
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, p, "content")))
}

func TestMock_ChangesNoRedisKey(t *testing.T) {
	server, root := redistest.StartReal(t), createRoot(t)
	seedStore(t, root, getRedisURL(server), "metrics", "real")
	client := server.Client()
	state := func() []string {
		dumps := map[string]string{}
		for _, key := range client.Keys(t.Context(), "*").Val() {
			dumps[key] = client.Dump(t.Context(), key).Val()
		}
		require.NotEmpty(t, dumps)
		return []string{fmt.Sprint(dumps), client.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")}
	}
	before := state()
	exerciseMockRun(t, openProject(t, root, project.Backend(getRedisURL(server)), project.Mock()))
	assert.Equal(t, before, state())
}

func TestRedis_Unreachable(t *testing.T) {
	server, root := redistest.StartReal(t), createRoot(t)
	url := getRedisURL(server) + "&max_retries=-1"
	seedStore(t, root, url, "content", "a")
	server.Kill()
	p := openProject(t, root, project.Backend(url))
	infos, err := p.Stores(t.Context())
	require.Error(t, err)
	assert.Len(t, infos, 1)
	_, err = openProject(t, root, project.Backend(url), project.Mock()).Store(t.Context(), "content")
	require.Error(t, err)

	server.Restart()
	createItem(t, openStore(t, p, "content"), "b")
}
