package project_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

var invalidNames = []string{
	"", ".", "..", "../x", "a/../../x", "a/../b", "./a", "a/", "a//b", "/x", `a\b`, `..\x`, "C:/x", "c:x", "...",
	" a", "a /b", "a\u00a0", "a\x00b", "a\nb", "a\x1b[2J", "\xff", strings.Repeat("a", 256), strings.Repeat("a/", 256) + "a",
	"a/lock", "a/LOCK", "a/lock.", "a/lock/b", "a/items.json", "a/items.json.lock", "a/items.jsonl", "a/items.jsonl.damaged", "a/items.redis",
	".locks", ".locks/a", "content\u200b", "\ufeffcontent", "con\u00adtent", "\u202acontent",
}

func TestName_Invalid(t *testing.T) {
	root := createRoot(t)
	projects := []*project.Project{openProject(t, root), openProject(t, root, project.Mock()), openProject(t, root, project.ReadOnly())}
	before := snapshotFiles(t, root)
	for _, p := range projects {
		for _, name := range invalidNames {
			_, err := p.Store(t.Context(), name)
			require.ErrorIs(t, err, itemstore.ErrInvalid, "%q", name)
			assert.ErrorContains(t, err, `"team/content"`)
			_, err = p.Stat(t.Context(), name)
			require.ErrorIs(t, err, itemstore.ErrInvalid, "%q", name)
		}
	}
	assert.Equal(t, before, snapshotFiles(t, root))
}

func TestName_UnusualButValid(t *testing.T) {
	p := openProject(t, createRoot(t))
	for _, name := range []string{"lock", "a..b", ".config/writer", "a/locksmith", "a/items", "東京", strings.Repeat("a", 100)} {
		createItem(t, openStore(t, p, name), name)
		assert.Equal(t, []string{name}, listTitles(t, openStore(t, p, name)))
	}
}

func TestName_SymlinksAreRefused(t *testing.T) {
	root, outside := createRoot(t), createTempDirectory(t)
	createSymlink(t, outside, getStorePath(root, "dir"))
	createSymlink(t, filepath.Join(outside, "nothing"), getStorePath(root, "dangling"))
	createSymlink(t, filepath.Join(outside, "x"), getStorePath(root, "file", "items.json"))
	createSymlink(t, filepath.Join(outside, "x"), getStorePath(root, "side", "items.jsonl.lock"))
	before := snapshotFiles(t, outside)
	for _, p := range []*project.Project{openProject(t, root), openProject(t, root, project.Mock()), openProject(t, root, project.ReadOnly())} {
		for _, name := range []string{"dir", "dir/below", "dangling", "file", "side"} {
			_, err := p.Store(t.Context(), name)
			require.ErrorIs(t, err, itemstore.ErrInvalid, name)
			assert.ErrorContains(t, err, "symbolic link")
		}
	}
	assert.Equal(t, before, snapshotFiles(t, outside))
}

func TestStore_DirectoryMayBeSymlink(t *testing.T) {
	root, disk := createRoot(t), createTempDirectory(t)
	createSymlink(t, disk, getStorePath(root))
	seedStore(t, root, "json", "content", "a")
	assert.FileExists(t, filepath.Join(disk, "content", "items.json"))
}

func FuzzName(f *testing.F) {
	for _, name := range append(invalidNames, "content", "team/content") {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		root := createRoot(t)
		p := openProject(t, root)
		s, err := p.Store(t.Context(), name)
		if errors.Is(err, itemstore.ErrInvalid) {
			require.NoDirExists(t, filepath.Join(root, ".agentuse"))
			return
		}
		require.NoError(t, err)
		createItem(t, s, "a")
		// It is inside the project, under exactly its own name.
		infos, err := p.Stores(t.Context())
		require.NoError(t, err)
		expected := filepath.FromSlash(getStorePath(root) + "/" + name + "/items.json")
		require.Equal(t, []project.Info{{Name: name, Backend: "json", Location: expected}}, infos)
	})
}
