package project_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// forEachFormatOrder runs f with the two formats on disk, either way round.
func forEachFormatOrder(t *testing.T, f func(t *testing.T, root, first, second string)) {
	t.Run("json first", func(t *testing.T) { f(t, createRoot(t), "json", "jsonl") })
	t.Run("jsonl first", func(t *testing.T) { f(t, createRoot(t), "jsonl", "json") })
}

func assertBackend(t *testing.T, root, name, backend string) {
	t.Helper()
	info, err := openProject(t, root).Stat(t.Context(), name)
	require.NoError(t, err)
	assert.Equal(t, backend, info.Backend)
}

func TestStore_KeepsItsFormat(t *testing.T) {
	forEachFormatOrder(t, func(t *testing.T, root, first, second string) {
		seedStore(t, root, first, "content", "a")
		seedStore(t, root, second, "content", "b")
		assertBackend(t, root, "content", first)
		assert.Equal(t, []string{"b", "a"}, listTitles(t, openStore(t, openProject(t, root), "content")))
	})
}

func TestPin_FirstOpenDecides(t *testing.T) {
	forEachFormatOrder(t, func(t *testing.T, root, first, second string) {
		a := openStore(t, openProject(t, root, project.Backend(first)), "content")
		b := openStore(t, openProject(t, root, project.Backend(second)), "content")
		require.NoError(t, a.Close())
		seedStore(t, root, second, "content", "c")
		createItem(t, b, "b")
		assert.Equal(t, []string{"b", "c"}, listTitles(t, b))
		assertBackend(t, root, "content", first)
	})
}

const racedStores = 12

// raceWriters has one process for each backend add an item to each of many new
// stores, and counts the outcomes for each.
func raceWriters(t *testing.T, root, run string, backends ...string) map[string]map[string]int {
	var names []string
	outcomes := map[string]map[string]int{}
	for i := range racedStores {
		names = append(names, fmt.Sprintf("team/%d", i))
		outcomes[names[i]] = map[string]int{}
	}
	var children []*testproc.Child
	for _, backend := range backends {
		children = append(children, testproc.Start(t, "write", append([]string{root, backend, run}, names...)...))
	}
	for _, child := range children {
		require.Equal(t, "ready", child.Line())
	}
	for _, child := range children {
		child.Go()
	}
	for _, child := range children {
		for i, outcome := range child.Wait() {
			outcomes[names[i]][outcome]++
		}
	}
	return outcomes
}

func TestPin_RacingFirstOpens(t *testing.T) {
	root := createRoot(t)
	for name, n := range raceWriters(t, root, "", "json", "jsonl", "jsonl", "json", "json", "jsonl") {
		assert.Equal(t, 6, n["written"])
		assert.Len(t, listTitles(t, openStore(t, openProject(t, root, project.ReadOnly()), name)), 6)
	}
	assert.NoDirExists(t, getStorePath(root, ".locks"))
}

func TestPin_ConcurrentOpenAndClose(t *testing.T) {
	p := openProject(t, createRoot(t))
	var agents sync.WaitGroup
	for i := range 8 {
		agents.Go(func() {
			for range 25 {
				s, err := p.Store(t.Context(), "a/b/"+strconv.Itoa(i%4))
				if assert.NoError(t, err) {
					assert.NoError(t, s.Close())
				}
			}
		})
	}
	agents.Wait()
}

func TestPin_ReleasedByKilledProcess(t *testing.T) {
	forEachFormatOrder(t, func(t *testing.T, root, first, second string) {
		child := testproc.Start(t, "hold", root, first)
		require.Equal(t, "ready", child.Line())
		child.Kill()
		seedStore(t, root, second, "content", "a")
		assertBackend(t, root, "content", second)
	})
}

func TestPin_SurvivesStoreDeletion(t *testing.T) {
	forEachFormatOrder(t, func(t *testing.T, root, first, second string) {
		running := openStore(t, openProject(t, root, project.Backend(first)), "content")
		createItem(t, running, "old")
		require.NoError(t, os.RemoveAll(getStorePath(root, "content")))
		assert.Empty(t, listTitles(t, running))

		seedStore(t, root, second, "content", "a")
		createItem(t, running, "b")
		assert.Equal(t, []string{"b", "a"}, listTitles(t, running))
		assertBackend(t, root, "content", first)

		// With nobody running, the next agent is free to choose.
		require.NoError(t, running.Close())
		require.NoError(t, os.RemoveAll(getStorePath(root, "content")))
		seedStore(t, root, second, "content", "c")
		assertBackend(t, root, "content", second)
	})
}

func TestClose_DoesNotRecreateDeletedProject(t *testing.T) {
	root := createRoot(t)
	s := openStore(t, openProject(t, root), "content")
	if err := os.RemoveAll(root); err != nil {
		t.Skip("open files cannot be deleted:", err)
	}
	require.NoError(t, s.Close())
	assert.NoDirExists(t, root)
}

// repeatOnStores calls f repeatedly with each of the stores in a race, until stop is called.
func repeatOnStores(root string, f func(dir string)) (stop func()) {
	var stopped atomic.Bool
	var worker sync.WaitGroup
	worker.Go(func() {
		for i := 0; !stopped.Load(); i++ {
			f(getStorePath(root, "team", strconv.Itoa(i%racedStores)))
		}
	})
	return func() {
		stopped.Store(true)
		worker.Wait()
	}
}

func TestStore_LockFileRemovalLosesNoWrite(t *testing.T) {
	root := createRoot(t)
	defer repeatOnStores(root, func(dir string) { _ = os.Remove(filepath.Join(dir, "lock")) })()
	for name := range raceWriters(t, root, "", "json", "json", "json", "json") {
		assert.Len(t, listTitles(t, openStore(t, openProject(t, root), name)), 4)
	}
}

func TestPin_ConcurrentDeletionSplitsNoStore(t *testing.T) {
	t.Run("rm", func(t *testing.T) { raceDeletions(t, func(dir string, _ int) { _ = os.RemoveAll(dir) }) })
	t.Run("mv", func(t *testing.T) {
		raceDeletions(t, func(dir string, n int) { _ = os.Rename(dir, fmt.Sprintf("%s.deleted%d", dir, n)) })
	})
}

func raceDeletions(t *testing.T, remove func(dir string, n int)) {
	root := createRoot(t)
	deletions := map[string]int{}
	stop := repeatOnStores(root, func(dir string) {
		if _, err := os.Stat(dir); err == nil && deletions[dir] < 3 {
			deletions[dir]++
			remove(dir, deletions[dir])
		}
	})
	defer stop()
	outcomes := raceWriters(t, root, "", "json", "jsonl", "json", "jsonl")
	stop()
	for name, n := range outcomes {
		assert.Equal(t, map[string]int{"written": 4}, n)
		openStore(t, openProject(t, root), name) // which fails if there are two files
	}
}

func TestStore_SecondBackendFileReturnsErrBackend(t *testing.T) {
	root := createRoot(t)
	p := openProject(t, root, project.Backend("jsonl"))
	running := openStore(t, p, "content")
	createItem(t, running, "a")
	writeFile(t, getStorePath(root, "content", "items.json"), `{"version":1,"items":[]}`)

	_, openErr := p.Store(t.Context(), "content")
	_, writeErr := running.Create(t.Context(), itemstore.Draft{})
	for _, err := range []error{openErr, writeErr} {
		require.ErrorIs(t, err, project.ErrBackend)
		assert.ErrorContains(t, err, filepath.Join("content", "items.json")+")")
		assert.ErrorContains(t, err, filepath.Join("content", "items.jsonl")+")")
	}

	require.NoError(t, os.Remove(getStorePath(root, "content", "items.jsonl")))
	_, err := p.Store(t.Context(), "content")
	require.ErrorIs(t, err, project.ErrBackend)
	assert.ErrorContains(t, err, "still running")
}

func TestPin_HonoursLockTimeout(t *testing.T) {
	root := createRoot(t)
	lock, err := disk.NewLocker(time.Minute).Exclusive(t.Context(), getStorePath(root, ".locks", "content", "lock"))
	require.NoError(t, err)
	defer lock.Unlock()

	_, projectErr := openProject(t, root, project.LockTimeout(3*time.Millisecond)).Store(t.Context(), "content")
	_, storeErr := openProject(t, root).Store(t.Context(), "content", itemstore.LockTimeout(3*time.Millisecond))
	for _, err := range []error{projectErr, storeErr} {
		require.ErrorIs(t, err, agentstorage.ErrLocked)
		assert.ErrorContains(t, err, "3ms")
	}
}
