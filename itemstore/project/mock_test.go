package project_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// exerciseMockRun does all that could reach a real store from a mock run.
func exerciseMockRun(t *testing.T, mock *project.Project) {
	s := openStore(t, mock, "metrics")
	assert.Equal(t, []string{"real"}, listTitles(t, s))
	_, err := s.Claim(t.Context(), itemstore.ClaimRequest{Patch: itemstore.Patch{Status: "taken"}})
	require.NoError(t, err)
	createItem(t, s, "mock")
	assert.Equal(t, []string{"mock", "real"}, listTitles(t, s))
	require.NoError(t, s.Reset(t.Context()))
	createItem(t, s, "kept")
	createItem(t, openStore(t, mock, "team/new"), "mock")
	infos, err := mock.Stores(t.Context())
	require.NoError(t, err)
	require.Len(t, infos, 2)
	for _, info := range infos {
		assert.Equal(t, filepath.Join(mock.MockDir(), info.Name), filepath.Dir(info.Location))
	}
	require.NoError(t, mock.Close())
}

func TestMock_LeavesRealStoreUnchanged(t *testing.T) {
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		root := createRoot(t)
		// Its lease expired long ago, so any handle that may write would end it.
		past := itemstore.Clock(func() time.Time { return time.Now().Add(-time.Hour) })
		s := openStore(t, openProject(t, root, project.Backend(backend)), "metrics", past)
		createItem(t, s, "real")
		_, err := s.Claim(t.Context(), itemstore.ClaimRequest{Patch: itemstore.Patch{Status: "taken"}, Lease: time.Minute})
		require.NoError(t, err)
		before := snapshotFiles(t, getStorePath(root))

		mock := openProject(t, root, project.Backend(backend), project.Mock())
		assert.Regexp(t, fmt.Sprintf(`^\d{13}-%d$`, os.Getpid()), mock.MockRun())
		assert.Equal(t, filepath.Join(root, ".agentuse", "store-mock", mock.MockRun()), mock.MockDir())
		exerciseMockRun(t, mock)
		assert.Equal(t, before, snapshotFiles(t, getStorePath(root)))
		assert.Equal(t, []string{"real"}, listTitles(t, s))
		// The copy can be inspected, with no word about the backend.
		assert.Equal(t, []string{"kept"}, listTitles(t, openStore(t, openProject(t, root, project.JoinMock(mock.MockRun()), project.ReadOnly()), "metrics")))
	})
}

func TestMock_SeedsOnceOnFirstUse(t *testing.T) {
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		root := createRoot(t)
		mock := openProject(t, root, project.Backend(backend), project.Mock())
		require.NoError(t, openStore(t, mock, "absent").Close())
		seedStore(t, root, backend, "content", "before")
		require.NoError(t, openStore(t, mock, "content").Close())
		seedStore(t, root, backend, "content", "after")
		seedStore(t, root, backend, "absent", "after")
		assert.Equal(t, []string{"before"}, listTitles(t, openStore(t, mock, "content")))
		assert.Empty(t, listTitles(t, openStore(t, mock, "absent")))

		require.NoError(t, os.RemoveAll(filepath.Join(mock.MockDir(), "content")))
		assert.Empty(t, listTitles(t, openStore(t, mock, "content")))
		_, err := mock.Stat(t.Context(), "content")
		require.ErrorIs(t, err, project.ErrNoStore)
	})
}

func TestMock_RunsAreIsolatedUnlessJoined(t *testing.T) {
	root := createRoot(t)
	first := openProject(t, root, project.Mock())
	createItem(t, openStore(t, first, "content"), "a")
	runs := map[string]bool{first.MockRun(): true}
	for range 20 {
		runs[openProject(t, root, project.Mock()).MockRun()] = true
	}
	assert.Len(t, runs, 21)
	second := openProject(t, root, project.Mock())
	assert.Empty(t, listTitles(t, openStore(t, second, "content")))
	assert.Empty(t, openProject(t, root).MockRun())

	t.Setenv(project.EnvMock, first.MockRun())
	for _, p := range []*project.Project{openProject(t, root), openProject(t, root, project.Mock()), openProject(t, root, project.JoinMock(first.MockRun()))} {
		assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, p, "content")))
	}
	assert.Equal(t, second.MockRun(), openProject(t, root, project.JoinMock(second.MockRun())).MockRun())

	// The run also covers any other project that its processes open.
	other := createRoot(t)
	seedStore(t, other, "json", "content", "a")
	assert.NoDirExists(t, getStorePath(other))

	t.Setenv(project.EnvMock, "1")
	_, err := project.Open(root)
	require.ErrorIs(t, err, itemstore.ErrInvalid)
}

func TestMockEnv_PathAloneJoinsRun(t *testing.T) {
	root := createRoot(t)
	assert.Empty(t, openProject(t, root).MockEnv())
	mock := openProject(t, root, project.Mock())
	for _, setting := range mock.MockEnv() {
		key, value, _ := strings.Cut(setting, "=")
		t.Setenv(key, value)
	}
	assert.Equal(t, mock.MockRun(), os.Getenv(project.EnvMock))
	t.Setenv(project.EnvMock, "")
	assert.Equal(t, mock.MockRun(), openProject(t, root).MockRun())

	if runtime.GOOS != "windows" {
		// A search of PATH reports the error of its last entry.
		path := filepath.SplitList(os.Getenv("PATH"))
		_, err := os.Stat(filepath.Join(path[len(path)-1], "no-such-program"))
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}

func TestMock_RacingSeeds(t *testing.T) {
	root := createRoot(t)
	seedStore(t, root, "json", "team/0", "real")
	seedStore(t, root, "jsonl", "team/1", "real")
	before := snapshotFiles(t, getStorePath(root))
	mock := openProject(t, root, project.Mock())
	for name := range raceWriters(t, root, mock.MockRun(), "json", "jsonl", "jsonl", "json") {
		expected := []string{"child", "child", "child", "child"}
		if name == "team/0" || name == "team/1" {
			expected = append(expected, "real")
		}
		assert.Equal(t, expected, listTitles(t, openStore(t, mock, name)))
	}
	assert.Equal(t, before, snapshotFiles(t, getStorePath(root)))
}

func TestMock_ReadOnlyCopiesNothing(t *testing.T) {
	root := createRoot(t)
	seedStore(t, root, "json", "content", "real")
	run := openProject(t, root, project.Mock()).MockRun()
	before := snapshotFiles(t, root)
	for _, mock := range []project.Option{project.Mock(), project.JoinMock(run)} {
		assert.Equal(t, []string{"real"}, listTitles(t, openStore(t, openProject(t, root, mock, project.ReadOnly()), "content")))
	}
	_, err := project.Open(root, project.JoinMock("1-1"), project.ReadOnly())
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.Equal(t, before, snapshotFiles(t, root))
}

func TestMock_CorruptStoreReturnsErrCorrupt(t *testing.T) {
	for _, file := range []string{"items.json", "items.jsonl"} {
		root := createRoot(t)
		writeFile(t, getStorePath(root, "content", file), "id,title\n1,a\n")
		mock := openProject(t, root, project.Mock())
		for range 2 {
			_, err := mock.Store(t.Context(), "content")
			require.ErrorIs(t, err, agentstorage.ErrCorrupt)
		}
	}
}

func TestMock_RemovesExpiredRuns(t *testing.T) {
	root := createRoot(t)
	seedStore(t, root, "json", "content", "real")
	newRun := func() string {
		mock := openProject(t, root, project.Mock())
		openStore(t, mock, "content")
		return mock.MockDir()
	}
	backdate := func(dir string, days float64) {
		for path := range snapshotFiles(t, dir) {
			require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(days*24*float64(time.Hour)))))
		}
	}
	idle, recent, written, joined := newRun(), newRun(), newRun(), newRun()
	notes := filepath.Join(filepath.Dir(idle), "notes")
	writeFile(t, filepath.Join(notes, "x"), "")
	backdate(root, 7.1)
	backdate(recent, 6.9)
	backdate(filepath.Join(written, "content", "items.json"), 1)
	openProject(t, root, project.JoinMock(filepath.Base(joined)))
	openProject(t, root)
	assert.DirExists(t, idle)

	newRun()
	assert.NoDirExists(t, idle)
	for _, dir := range []string{recent, written, joined, notes, getStorePath(root, "content")} {
		assert.DirExists(t, dir)
	}
}

func TestMock_CopiesHistory(t *testing.T) {
	root := createRoot(t)
	store := openStore(t, openProject(t, root), "jobs")
	item, err := store.Update(t.Context(), createItem(t, store, "a").ID, itemstore.Patch{Note: "reviewed"})
	require.NoError(t, err)
	history, err := openStore(t, openProject(t, root, project.Mock()), "jobs").History(t.Context(), item.ID)
	require.NoError(t, err)
	require.Len(t, history, 1)
	assert.Equal(t, "reviewed", history[0].Note)
}
