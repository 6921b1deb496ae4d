//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
)

// runShell runs a script in dir, with the built command on its PATH.
func runShell(t *testing.T, dir, script string) commandResult {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(buildBinary(t))+":"+os.Getenv("PATH"))
	return runProcess(t, cmd)
}

// startWriters has two agents create items, and returns what stops them and
// gives the IDs that they were told of.
func startWriters(t *testing.T, dir string, flags ...string) (stop func() (ids, refusals []string)) {
	var (
		wg            sync.WaitGroup
		mu            sync.Mutex
		done          atomic.Bool
		ids, refusals []string
	)
	stop = func() ([]string, []string) {
		done.Store(true)
		wg.Wait()
		return ids, refusals
	}
	for range 2 {
		a := startAgent(t, dir, append([]string{"--store", "my-project", "--agent", "writer"}, flags...)...)
		ids = append(ids, a.requireCall("store_create", `{"type":"job","status":"ready"}`).ID)
		defer wg.Go(func() {
			for !done.Load() {
				r, err := a.callTool("store_create", `{"type":"job","status":"ready"}`)
				if !assert.NoError(t, err) {
					return
				}
				mu.Lock()
				if r.Success {
					ids = append(ids, r.ID)
				} else {
					refusals = append(refusals, r.Error)
				}
				mu.Unlock()
			}
		})
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestRecipe_Jq(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("jq is not installed")
	}
	dir := newProject(t)
	stop := startWriters(t, dir)
	const count = `cat .agentuse/store/my-project/items.json | jq -c '.items | group_by(.status) | map({status: .[0].status, count: length})'`
	for range 3 {
		require.Contains(t, runShell(t, dir, count).requireSuccess(t), `"status":"ready"`)
	}
	ids, _ := stop()
	assert.Equal(t, fmt.Sprintf(`[{"status":"ready","count":%d}]`+"\n", len(ids)), runShell(t, dir, count).requireSuccess(t))
}

func TestRecipe_ReadAndRemoveLock(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	stop := startWriters(t, dir)
	for range 5 {
		lock := decodeJSON[struct {
			PID       int
			Agent     string
			Timestamp time.Time
		}](t, runShell(t, dir, `until cat .agentuse/store/my-project/lock; do :; done`).requireSuccess(t))
		assert.Positive(t, lock.PID)
		assert.Equal(t, "writer", lock.Agent)
		assert.NotZero(t, lock.Timestamp)
		runShell(t, dir, `until rm .agentuse/store/my-project/lock; do :; done`).requireSuccess(t)
	}
	ids, refusals := stop()
	assert.Empty(t, refusals)
	assert.ElementsMatch(t, ids, commandStore{t, dir, "my-project"}.listIDs())
	assert.NoFileExists(t, getStoreFilePath(dir, "my-project", "lock"))
}

func TestStore_StaleLockIsTakenOver(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	dead := newProcess(t, dir, "--version")
	require.NoError(t, dead.Run())
	// The second names a live process, as after its ID is used again.
	for pid, at := range map[int]time.Time{dead.Process.Pid: time.Now().Add(time.Hour), os.Getpid(): time.Now().Add(-time.Minute)} {
		lock := writeTestFile(t, getStoreFilePath(dir, "s", "lock"), fmt.Sprintf(`{"pid":%d,"agent":"gone","timestamp":%q}`, pid, at.Format(time.RFC3339)))
		commandStore{t, dir, "s"}.runSubcommand("create").requireSuccess(t)
		assert.NoFileExists(t, lock)
	}
}

func TestRecipe_RemoveDirectoryDuringWrites(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"json", "jsonl"} {
		dir := newProject(t)
		idle := startAgent(t, dir, "--store", "my-project", "--backend", backend)
		old := idle.requireCall("store_create", `{"type":"old"}`).ID
		stop := startWriters(t, dir, "--backend", backend)
		// rm fails if a writer adds a file behind it.
		const reset = `until rm -rf .agentuse/store/my-project; do :; done`
		for range 5 {
			runShell(t, dir, reset).requireSuccess(t)
			idle.requireRefusal("store_get", `{"id":%q}`, old)
		}
		_, refusals := stop()
		for _, refusal := range refusals {
			// A write whose directory goes just before its last sync cannot know its fate.
			assert.Contains(t, refusal, agentstorage.ErrOutcomeUnknown.Error(), backend)
		}

		runShell(t, dir, reset).requireSuccess(t)
		assert.Zero(t, idle.requireCall("store_list", `{}`).Total)
		fresh := idle.requireCall("store_create", `{"type":"new"}`).ID
		assert.Equal(t, []string{fresh}, commandStore{t, dir, "my-project"}.listIDs())
		assert.FileExists(t, getStoreFilePath(dir, "my-project", "items."+backend))
	}
}

func TestStore_FilePermissions(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	runShell(t, dir, `umask 022; agentstorage store create a && agentstorage store create b --backend jsonl && agentstorage store create a --mock`).requireSuccess(t)
	assert.Empty(t, runShell(t, dir, `find .agentuse -perm -040 -o -perm -004`).requireSuccess(t))
}
