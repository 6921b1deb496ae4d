package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
)

// pipelineVariable gives a child under "agentstorage mock" its project.
const pipelineVariable = "AGENTSTORAGE_TEST_PIPELINE"

// newNewsroom returns a project of three agents, with one topic left from an earlier run.
func newNewsroom(t *testing.T, flags ...string) string {
	dir := newProject(t)
	writeTestFile(t, filepath.Join(dir, "manager.agentuse"),
		"---\ntype: manager\nstore: \"content\"\nsubagents:\n  - path: ./researcher.agentuse\n  - path: ./writer.agentuse\n---\n")
	for _, name := range []string{"researcher", "writer"} {
		writeTestFile(t, filepath.Join(dir, name+".agentuse"), "---\nstore: \"content\"\n---\n")
	}
	runCommand(t, append([]string{"store", "create", "content", "-C", dir, "--type", "topic", "--status", "pending", "--title", "Reefs"}, flags...)...).requireSuccess(t)
	return dir
}

// runPipeline takes topics from pending to written, and their articles from draft to done.
func runPipeline(t *testing.T, dir string, mock bool, flags ...string) {
	agent := func(name string) *mcpAgent {
		return startAgent(t, dir, append([]string{"--agent-file", name + ".agentuse", "--lease", "15m"}, flags...)...)
	}
	manager, researcher, writer := agent("manager"), agent("researcher"), agent("writer")

	for _, title := range []string{"Tide pools", "Kelp"} {
		created := researcher.requireCall("store_create", `{"type":"topic","status":"pending","title":%q,"data":{"source":"survey"}}`, title)
		require.Equal(t, mock, created.Mock)
	}
	require.Equal(t, 3, manager.requireCall("store_list", `{"type":"topic","status":"pending"}`).Total)

	for _, title := range []string{"Reefs", "Tide pools", "Kelp"} {
		topic := manager.requireCall("store_claim", `{"type":"topic","status":"pending","update":{"status":"in_progress"}}`).ID
		require.Equal(t, title, writer.requireCall("store_get", `{"id":%q}`, topic).Item.Title)
		draft := writer.requireCall("store_create", `{"type":"article","status":"draft","title":"On %s","parentId":%q}`, title, topic).ID
		writer.requireCall("store_update", `{"id":%q,"status":"review","data":{"words":900}}`, draft)

		articles := manager.requireCall("store_list", `{"parentId":%q,"status":"review"}`, topic).Items
		require.Len(t, articles, 1)
		manager.requireCall("store_update_if", `{"id":%q,"if":{"status":"review","where":{"words":"900"}},"update":{"status":"done"}}`, articles[0].ID)
		manager.requireCall("store_update", `{"id":%q,"status":"written"}`, topic)
	}
	require.False(t, manager.requireCall("store_claim", `{"type":"topic","status":"pending","update":{"status":"in_progress"}}`).Claimed)
	require.Equal(t, map[string]int{"written": 3, "done": 3}, researcher.requireCall("store_list", `{"countOnly":true}`).ByStatus)
}

func requirePipelineRan(t *testing.T, dir string, flags ...string) {
	t.Helper()
	var actual []string
	export := runCommand(t, append([]string{"store", "export", "content", "-C", dir}, flags...)...).requireSuccess(t)
	for _, item := range decodeJSON[struct{ Items []itemstore.Item }](t, export).Items {
		actual = append(actual, item.Title+"/"+item.Status+"/"+item.CreatedBy)
	}
	require.Equal(t, []string{
		"Reefs/written/", "Tide pools/written/researcher", "Kelp/written/researcher",
		"On Reefs/done/writer", "On Tide pools/done/writer", "On Kelp/done/writer",
	}, actual)
}

func TestPipeline_EachBackend(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"json", "jsonl", "redis"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			if backend == "redis" {
				backend = redistest.Start(t).URL + "/0?prefix=newsroom"
			}
			dir := newNewsroom(t, "--backend", backend)
			runPipeline(t, dir, false, "--backend", backend)
			requirePipelineRan(t, dir, "--backend", backend)
		})
	}
}

// TestMain drops the mock run's variable in the child, as most MCP clients do.
func TestPipeline_MockRun(t *testing.T) {
	if dir := os.Getenv(pipelineVariable); dir != "" {
		runPipeline(t, dir, true)
		return
	}
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for _, backend := range []string{"json", "jsonl"} {
		dir := newNewsroom(t, "--backend", backend)
		before := readRealStoreFiles(t, dir)
		require.Contains(t, before["content/items."+backend], "Reefs")

		cmd := newProcess(t, dir, "mock", "--", self, "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), pipelineVariable+"="+dir, binaryPathVariable+"="+buildBinary(t), "GORACE=atexit_sleep_ms=0")
		o := runProcess(t, cmd)
		require.Zero(t, o.exitCode, o.stdout+o.stderr)

		assert.Equal(t, before, readRealStoreFiles(t, dir))
		requirePipelineRan(t, dir, "--mock="+parseMockRun(t, o.stderr))
	}
}

func parseMockRun(t *testing.T, stderr string) string {
	t.Helper()
	match := regexp.MustCompile(`Mock run (\d+-\d+)`).FindStringSubmatch(stderr)
	require.NotNil(t, match, stderr)
	return match[1]
}

// readRealStoreFiles returns the content of every file among a project's real stores.
func readRealStoreFiles(t *testing.T, dir string) map[string]string {
	files, root := map[string]string{}, getStoreFilePath(dir, "", "")
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = readTestFile(t, filepath.Join(root, path))
		}
		return err
	}))
	return files
}
