package project_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestMain(m *testing.M) {
	_ = os.Unsetenv(project.EnvBackend)
	_ = os.Unsetenv(project.EnvMock)
	_ = os.Unsetenv(project.EnvWorktree)
	testproc.Main(m, map[string]testproc.Role{"write": runWriter, "hold": runHolder})
}

// runWriter takes a root, a backend, a mock run or "", and stores. Once released it
// adds an item to each, and prints whether it could.
func runWriter(args []string) error {
	if err := os.Setenv(project.EnvMock, args[2]); err != nil {
		return err
	}
	p, err := project.Open(args[0], project.Backend(args[1]))
	if err != nil {
		return err
	}
	fmt.Println("ready")
	testproc.AwaitGo()
	for _, name := range args[3:] {
		s, err := p.Store(context.Background(), name)
		if errors.Is(err, project.ErrBackend) {
			fmt.Println("refused")
			continue
		}
		if err != nil {
			return err
		}
		if _, err = s.Create(context.Background(), itemstore.Draft{Title: "child"}); err != nil {
			return err
		}
		fmt.Println("written")
	}
	return p.Close()
}

// runHolder takes a root and a backend, and keeps the store "content" open.
func runHolder(args []string) error {
	p, err := project.Open(args[0], project.Backend(args[1]))
	if err == nil {
		_, err = p.Store(context.Background(), "content")
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	testproc.AwaitGo()
	return p.Close()
}

func createTempDirectory(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

func createRoot(t testing.TB) string {
	root := createTempDirectory(t)
	writeFile(t, filepath.Join(root, "package.json"), "{}")
	return root
}

func getStorePath(root string, parts ...string) string {
	return filepath.Join(root, ".agentuse", "store", filepath.Join(parts...))
}

func writeFile(t testing.TB, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func createSymlink(t testing.TB, target, path string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	if err := os.Symlink(target, path); err != nil {
		t.Skip("no symbolic links:", err)
	}
}

func openProject(t testing.TB, dir string, opts ...project.Option) *project.Project {
	t.Helper()
	p, err := project.Open(dir, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func openStore(t testing.TB, p *project.Project, name string, opts ...itemstore.Option) *itemstore.Store {
	t.Helper()
	s, err := p.Store(t.Context(), name, opts...)
	require.NoError(t, err)
	return s
}

func createItem(t testing.TB, s *itemstore.Store, title string) itemstore.Item {
	t.Helper()
	item, err := s.Create(t.Context(), itemstore.Draft{Title: title, Status: "ready"})
	require.NoError(t, err)
	return item
}

// seedStore adds an item to a store, and leaves no handle open.
func seedStore(t testing.TB, root, backend, name, title string) {
	t.Helper()
	p := openProject(t, root, project.Backend(backend))
	createItem(t, openStore(t, p, name), title)
	require.NoError(t, p.Close())
}

// listTitles returns those of a store's items, newest first.
func listTitles(t testing.TB, s *itemstore.Store) []string {
	t.Helper()
	page, err := s.List(t.Context(), itemstore.Query{})
	require.NoError(t, err)
	var titles []string
	for _, item := range page.Items {
		titles = append(titles, item.Title)
	}
	return titles
}

// snapshotFiles returns the time and content of everything under dir.
func snapshotFiles(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var text []byte
		if entry.Type().IsRegular() {
			text, err = os.ReadFile(path)
		}
		files[path] = fmt.Sprintln(info.ModTime(), string(text))
		return err
	}))
	return files
}

// forEachBackend runs f for each backend, with the file that it leaves in a store's directory.
func forEachBackend(t *testing.T, f func(t *testing.T, backend, file string)) {
	t.Run("json", func(t *testing.T) { f(t, "json", "items.json") })
	t.Run("jsonl", func(t *testing.T) { f(t, "jsonl", "items.jsonl") })
	t.Run("redis", func(t *testing.T) { f(t, getRedisURL(redistest.Start(t)), "items.redis") })
}
