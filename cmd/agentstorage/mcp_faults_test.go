package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

const claimJob = `{"status":"ready","update":{"status":"in_progress"},"wait":"50s"}`

func TestMCP_KilledWorkerLeaseExpires(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	killedWorker := startAgent(t, dir, "--store", "jobs", "--lease", "50ms")
	successor := startAgent(t, dir, "--store", "jobs", "--lease", "1h")
	other := startAgent(t, dir, "--store", "jobs")
	id := successor.requireCall("store_create", `{"type":"job","status":"ready"}`).ID
	token := killedWorker.requireCall("store_claim", claimJob).Item.Lease.Token
	require.NoError(t, killedWorker.server.Process.Kill())

	assert.Equal(t, 2, successor.requireCall("store_claim", claimJob).Item.Attempts)
	other.requireRefusal("store_update_if", `{"id":%q,"if":{"lease":%q},"update":{"status":"done"}}`, id, token)
	other.requireRefusal("store_update", `{"id":%q,"status":"done"}`, id)
	// The successor's instructions need know nothing of its token.
	assert.Nil(t, successor.requireCall("store_update", `{"id":%q,"status":"done"}`, id).Item.Lease)
}

func TestMCP_ItemFailsAtMaxAttempts(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	last := startAgent(t, dir, "--store", "jobs")
	poison := last.requireCall("store_create", `{"type":"job","status":"ready"}`).ID
	for range 5 {
		worker := startAgent(t, dir, "--store", "jobs", "--lease", "10ms")
		require.Equal(t, poison, worker.requireCall("store_claim", claimJob).ID)
		require.NoError(t, worker.server.Process.Kill())
	}
	next := last.requireCall("store_create", `{"type":"job","status":"ready"}`).ID
	assert.Equal(t, poison, last.requireCall("store_claim", `{"status":"failed","update":{"status":"seen"},"wait":"50s"}`).ID)
	assert.Equal(t, next, last.requireCall("store_claim", claimJob).ID)
}

func TestStoreClaim_OneWinnerAmongProcesses(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"json", "jsonl"} {
		dir := newProject(t)
		runCommand(t, "store", "create", "jobs", "-C", dir, "--backend", backend, "--status", "ready").requireSuccess(t)
		codes := make([]int, 16)
		var wg sync.WaitGroup
		for i := range codes {
			cmd := newProcess(t, dir, "store", "claim", "jobs", "--status", "ready", "--update-status", "mine")
			require.NoError(t, cmd.Start())
			wg.Go(func() {
				_ = cmd.Wait() // the status tells
				codes[i] = cmd.ProcessState.ExitCode()
			})
		}
		wg.Wait()
		assert.ElementsMatch(t, append(slices.Repeat([]int{exitNoMatch}, 15), 0), codes, backend)
	}
}

func TestMCP_ConcurrentPatchesMerge(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	agents := []*mcpAgent{startAgent(t, dir, "--store", "s"), startAgent(t, dir, "--store", "s")}
	created := agents[0].requireCall("store_create", `{"type":"doc"}`)
	expected := map[string]int{}
	var wg sync.WaitGroup
	for i := range 20 {
		key := fmt.Sprint("k", i)
		expected[key] = i
		wg.Go(func() {
			r, err := agents[i%2].callTool("store_update", `{"id":%q,"data":{%q:%d}}`, created.ID, key, i)
			assert.True(t, r.Success, "%v %s", err, r.text)
		})
	}
	wg.Wait()
	assert.Equal(t, expected, decodeJSON[map[string]int](t, string(agents[1].requireCall("store_get", `{"id":%q}`, created.ID).Item.Data)))
	agents[1].requireRefusal("store_update_if", `{"id":%q,"if":{"updatedAt":%q},"update":{"title":"late"}}`, created.ID, itemstore.FormatTime(created.Item.UpdatedAt))
}

func TestMCP_SurvivesCorruptStoreAndOversizedData(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	const half = `{"version": 1, "items": [{"id": "`
	file := writeTestFile(t, getStoreFilePath(dir, "s", "items.json"), half)
	a := startAgent(t, dir, "--store", "s")
	assert.Contains(t, a.requireRefusal("store_create", `{"type":"job"}`).Error, "items.json")
	assert.Equal(t, half, readTestFile(t, file))

	require.NoError(t, os.Remove(file))
	assert.Contains(t, a.requireRefusal("store_create", `{"type":"job","data":{"text":"%s"}}`, strings.Repeat("x", itemstore.MaxDataSize)).Error, "too large")
	a.requireCall("store_create", `{"type":"job"}`)
}
