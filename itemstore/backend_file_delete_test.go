package itemstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
)

func skipUnlessOpenFilesAreDeletable(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("open files cannot be deleted")
	}
}

// A recursive delete may have taken any of the side files, at any step of a write.
func TestFile_CommitSurvivesDeletedLockFiles(t *testing.T) {
	skipUnlessOpenFilesAreDeletable(t)
	names := []string{"lock", "items.json.lock", "items.json.owner", "items.json.rewrite"}
	path := newItemsPath(t)
	dir := filepath.Dir(path)
	s := openFile(t, path, itemstore.LockTimeout(time.Second))
	for subset := 1; subset < 1<<len(names); subset++ {
		for step, reached := 0, true; reached; step++ {
			require.NoError(t, s.Reset(t.Context()))
			steps := 0
			restore := disk.Intercept(func(disk.Event) error {
				for i, name := range names {
					if steps == step && subset>>i&1 == 1 {
						_ = os.Remove(filepath.Join(dir, name))
					}
				}
				steps++
				return nil
			})
			_, err := s.Create(t.Context(), draft{Title: "a"})
			restore()
			require.NoError(t, err, "files %04b, step %d", subset, step)
			require.NoFileExists(t, filepath.Join(dir, "lock"), "files %04b, step %d", subset, step)
			requireTitles(t, s, "a")
			reached = steps > step
		}
	}
}

func TestFile_NeverRenamesForeignStagingFile(t *testing.T) {
	skipUnlessOpenFilesAreDeletable(t)
	path := newItemsPath(t)
	s := openFile(t, path)
	createTitled(t, s, "a")
	interceptFirstSync(t, func() {
		require.NoError(t, os.Rename(writeFile(t, path+".other", `{"version": 1, "it`), path+disk.StagingSuffix))
	})
	createTitled(t, s, "b")
	requireTitles(t, openFile(t, path), "b", "a")
}

func TestFile_RecursiveDeleteRacesWriters(t *testing.T) {
	skipUnlessOpenFilesAreDeletable(t)
	for name, open := range map[string]func(testing.TB, string, ...itemstore.Option) *itemstore.Store{
		"items.json": openFile, "items.jsonl": openJSONL,
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			path := filepath.Join(dir, name)
			var (
				writers sync.WaitGroup
				stores  []*itemstore.Store
				wrote   = make(chan struct{})
			)
			for w := range 4 {
				// A lock that was left behind would last longer than this.
				s := open(t, path, itemstore.LockTimeout(20*time.Second))
				stores = append(stores, s)
				writers.Go(func() {
					for i := range 20 {
						_, err := s.Create(t.Context(), draft{Title: fmt.Sprint(w, "-", i)})
						assert.NoError(t, err)
						wrote <- struct{}{}
					}
				})
			}
			go func() { writers.Wait(); close(wrote) }()
			for range wrote {
				_ = os.RemoveAll(dir) // which fails if a writer adds a file meanwhile
			}
			require.NoFileExists(t, filepath.Join(dir, "lock"))
			createTitled(t, stores[0], "last")
			for _, s := range stores {
				require.Equal(t, exportItems(t, open(t, path)), exportItems(t, s))
			}
		})
	}
}
