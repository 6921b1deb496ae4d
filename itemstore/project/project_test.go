package project_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestOpen_FindsRoot(t *testing.T) {
	for name, c := range map[string]struct {
		markers         []string
		start, expected string
	}{
		"here":           {[]string{"home/a/b/.agentuse/x"}, "home/a/b", "home/a/b"},
		".agentuse":      {[]string{"home/a/.agentuse/x"}, "home/a/b/c", "home/a"},
		".git directory": {[]string{"home/a/.git/HEAD"}, "home/a/b/c", "home/a"},
		".git file":      {[]string{"home/a/.git"}, "home/a/b/c", "home/a"},
		"the nearest":    {[]string{"home/a/.agentuse/x", "home/a/b/package.json"}, "home/a/b/c", "home/a/b"},
		"not home":       {[]string{"home/.agentuse/x"}, "home/a/b", "home/a/b"},
		"not above home": {[]string{".git"}, "home/a/b", "home/a/b"},
		"home itself":    {[]string{".git"}, "home", "home"},
		"outside home":   {[]string{"srv/.git"}, "srv/a", "srv"},
	} {
		t.Run(name, func(t *testing.T) {
			top := createTempDirectory(t)
			for _, dir := range []string{"home", c.start} {
				require.NoError(t, os.MkdirAll(filepath.Join(top, dir), 0o700))
			}
			for _, marker := range c.markers {
				writeFile(t, filepath.Join(top, marker), "")
			}
			t.Setenv("HOME", filepath.Join(top, "home")+"/")
			t.Setenv("USERPROFILE", filepath.Join(top, "home"))
			t.Chdir(filepath.Join(top, c.start))
			assert.Equal(t, filepath.Join(top, c.expected), openProject(t, ".").Root())
		})
	}
}

func TestOpen_ResolvesSymlinks(t *testing.T) {
	root, other := createRoot(t), createRoot(t)
	writeFile(t, filepath.Join(root, "agents", "x"), "")
	createSymlink(t, filepath.Join(root, "agents"), filepath.Join(other, "link"))
	assert.Equal(t, root, openProject(t, filepath.Join(other, "link")).Root())
}

func TestOpen_InvalidArguments(t *testing.T) {
	root := createRoot(t)
	_, err := project.Open(filepath.Join(root, "typo"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = project.Open(filepath.Join(root, "package.json"))
	require.ErrorIs(t, err, fs.ErrInvalid)
	for i, opt := range []project.Option{
		project.Logger(nil), project.LockTimeout(0), project.Worktree("other"), project.Backend("sqlite"), project.Backend("reds://u:secret@localhost"),
		project.JoinMock(""), project.JoinMock("../store"), project.JoinMock("true"),
	} {
		_, err := project.Open(root, opt)
		require.ErrorIs(t, err, itemstore.ErrInvalid, i)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.NoDirExists(t, filepath.Join(root, ".agentuse"))
}

func TestStore_SharedByName(t *testing.T) {
	forEachBackend(t, func(t *testing.T, backend, file string) {
		root := createRoot(t)
		writeFile(t, filepath.Join(root, "agents", "x"), "")
		a := openProject(t, root, project.Backend(backend), project.Agent("writer"))
		t.Setenv(project.EnvBackend, backend)
		b := openProject(t, filepath.Join(root, "agents"))

		names := []string{"team", "team/content", "team:content", "Größe {x} *"}
		if runtime.GOOS == "windows" {
			names = names[:2]
		}
		for _, name := range names {
			assert.Equal(t, "writer", createItem(t, openStore(t, a, name), name).CreatedBy)
			assert.FileExists(t, getStorePath(root, name, file))
		}
		for _, name := range names {
			assert.Equal(t, []string{name}, listTitles(t, openStore(t, b, name)))
		}
		infos, err := b.Stores(t.Context())
		require.NoError(t, err)
		assert.Len(t, infos, len(names))
	})
}

func TestBackend_OverridesEnvironment(t *testing.T) {
	t.Setenv(project.EnvBackend, "jsonl")
	root := createRoot(t)
	seedStore(t, root, "json", "content", "a")
	assert.FileExists(t, getStorePath(root, "content", "items.json"))
}

func TestStore_ReadOnlyMissingReturnsErrNoStore(t *testing.T) {
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		root := createRoot(t)
		seedStore(t, root, backend, "team/content", "a")
		before := snapshotFiles(t, root)
		p := openProject(t, root, project.Backend(backend), project.ReadOnly())
		for _, name := range []string{"team/contnet", "team"} {
			_, err := p.Stat(t.Context(), name)
			require.ErrorIs(t, err, project.ErrNoStore)
			_, err = p.Store(t.Context(), name)
			require.ErrorIs(t, err, project.ErrNoStore)
		}
		s := openStore(t, p, "team/content")
		assert.Equal(t, []string{"a"}, listTitles(t, s))
		_, err := s.Create(t.Context(), itemstore.Draft{})
		require.ErrorIs(t, err, itemstore.ErrReadOnly)
		require.NoError(t, p.Close())
		assert.Equal(t, before, snapshotFiles(t, root))
	})
}

func TestStore_ReadCreatesNoStore(t *testing.T) {
	root := createRoot(t)
	for _, backend := range []string{"json", "jsonl"} {
		p := openProject(t, root, project.Backend(backend))
		assert.Empty(t, listTitles(t, openStore(t, p, "team/typo")))
		infos, err := p.Stores(t.Context())
		require.NoError(t, err)
		assert.Empty(t, infos)
		require.NoError(t, p.Close())
		assert.Len(t, snapshotFiles(t, getStorePath(root)), 1)
	}
}

func TestStores_ListsStoresWithErrors(t *testing.T) {
	root := createRoot(t)
	seedStore(t, root, "json", "a", "x")
	seedStore(t, root, "jsonl", "a/b", "x")
	writeFile(t, getStorePath(root, "both", "items.json"), "")
	writeFile(t, getStorePath(root, "both", "items.jsonl"), "")
	writeFile(t, getStorePath(root, "a", "lock", "owner.json"), "{}")
	writeFile(t, getStorePath(root, "no store", "notes.txt"), "")
	writeFile(t, getStorePath(root, "README"), "")
	infos, err := openProject(t, root, project.ReadOnly()).Stores(t.Context())
	require.NoError(t, err)
	require.Len(t, infos, 3)
	assert.Equal(t, []project.Info{
		{Name: "a", Backend: "json", Location: getStorePath(root, "a", "items.json")},
		{Name: "a/b", Backend: "jsonl", Location: getStorePath(root, "a", "b", "items.jsonl")},
	}, infos[:2])
	assert.Equal(t, "both", infos[2].Name)
	assert.ErrorIs(t, infos[2].Err, project.ErrBackend)
}

func TestStore_LazyResetsCorruptStore(t *testing.T) {
	for _, file := range []string{"items.json", "items.jsonl"} {
		root := createRoot(t)
		writeFile(t, getStorePath(root, "content", file), "id,title\n1,a\n")
		p := openProject(t, root)
		_, err := p.Store(t.Context(), "content")
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
		assert.NoDirExists(t, getStorePath(root, ".locks"))
		require.NoError(t, openStore(t, p, "content", itemstore.Lazy()).Reset(t.Context()))
		assert.Empty(t, listTitles(t, openStore(t, p, "content")))
		info, err := p.Stat(t.Context(), "content")
		require.NoError(t, err)
		assert.Equal(t, file, filepath.Base(info.Location))
	}
}

func TestStore_ReadableOnReadOnlyFileSystem(t *testing.T) {
	root := createRoot(t)
	seedStore(t, root, "json", "content", "a")
	defer disk.Intercept(func(disk.Event) error { return fs.ErrPermission })()
	p := openProject(t, root)
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, p, "content")))
	_, err := p.Store(t.Context(), "new")
	require.ErrorIs(t, err, fs.ErrPermission)
}

func TestClose_ClosesStores(t *testing.T) {
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		p := openProject(t, createRoot(t), project.Backend(backend))
		first, second := openStore(t, p, "content"), openStore(t, p, "content")
		require.NoError(t, first.Close())
		createItem(t, second, "a")
		require.NoError(t, p.Close())
		_, err := second.Info(t.Context())
		require.ErrorIs(t, err, agentstorage.ErrClosed)
		_, err = p.Store(t.Context(), "content")
		require.ErrorIs(t, err, agentstorage.ErrClosed)
		_, err = p.Stores(t.Context())
		require.ErrorIs(t, err, agentstorage.ErrClosed)
	})
}

func TestStore_FilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no modes")
	}
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		root := createRoot(t)
		createItem(t, openStore(t, openProject(t, root, project.Backend(backend)), "content"), "a")
		openStore(t, openProject(t, root, project.Backend(backend), project.Mock()), "content")
		for path := range snapshotFiles(t, filepath.Join(root, ".agentuse")) {
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		}
	})
}

func TestOpen_RefusesUnexpandedTilde(t *testing.T) {
	directory := createRoot(t)
	writeFile(t, filepath.Join(directory, "~", "app", "package.json"), "{}")
	t.Chdir(directory)
	_, err := project.Open("~/app")
	require.ErrorIs(t, err, fs.ErrInvalid)
	assert.ErrorContains(t, err, "~")
}

func TestStore_NameResemblingParameters(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file name cannot contain a question mark")
	}
	root := createRoot(t)
	seedStore(t, root, "jsonl", "find?x=1", "a")
	assert.FileExists(t, getStorePath(root, "find?x=1", "items.jsonl"))
}
