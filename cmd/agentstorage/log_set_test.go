package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/logset"
)

func listLogIDs(t *testing.T, args ...string) []string {
	t.Helper()
	var infos []logset.Info
	require.NoError(t, json.Unmarshal([]byte(runCommand(t, append([]string{"log", "ls", "--json"}, args...)...).requireSuccess(t)), &infos))
	ids := []string{}
	for _, info := range infos {
		assert.WithinDuration(t, time.Now(), info.Modified, 30*24*time.Hour)
		ids = append(ids, info.ID)
	}
	return ids
}

func TestLogSet_OnEveryBackend(t *testing.T) {
	t.Parallel()
	forEachBackend(t, []string{"directory", "bolt", "redis", "postgres"}, func(t *testing.T, getLocation func(string) string) {
		set := getLocation("chats")
		runCommand(t, "log", "ls", set).requireFailure(t, exitFailure, "there is no set")

		// What the commands write, the library reads, and the reverse.
		runWithStdin(t, "1\n", "log", "append", set, "--id", "u7/A:b").requireSuccess(t)
		runCommand(t, "log", "copy", set, set, "--from-id", "u7/A:b", "--to-id", "u7/fork").requireSuccess(t)
		library, err := logset.Open[int](t.Context(), set)
		require.NoError(t, err)
		for _, id := range []string{"u7/fork", "\x1b[2J\u009b"} {
			log, err := library.Log(id)
			require.NoError(t, err)
			require.NoError(t, log.Append(t.Context(), 2))
		}
		require.NoError(t, library.SetMetadata(t.Context(), "u7/A:b", map[string]any{"title": "Trip\x1b"}))
		require.NoError(t, library.Close())
		assert.Equal(t, "1\n2\n", runCommand(t, "log", "cat", set, "--id", "u7/fork").requireSuccess(t))
		runCommand(t, "log", "cat", set, "--id", "u7/a:b").requireFailure(t, exitFailure, `"u7/a:b" in `, "does not exist")

		assert.Equal(t, []string{"\x1b[2J\u009b", "u7/A:b", "u7/fork"}, listLogIDs(t, set))
		assert.Equal(t, []string{"u7/A:b", "u7/fork"}, listLogIDs(t, set, "u7/"))
		assert.Empty(t, listLogIDs(t, set, "u8/"))
		assert.Regexp(t, `^ID +LAST WRITE +AGE +TITLE\n\\x1b\[2J\\u009b +20.*\nu7/A:b .* Trip\\x1b\nu7/fork .*\n$`, runCommand(t, "log", "ls", set).requireSuccess(t))

		// A copy to a directory and back keeps IDs, entries and metadata.
		backup, restored := t.TempDir(), getLocation("restored")
		assert.JSONEq(t, `{"copied":3}`, runCommand(t, "log", "copy-set", set, backup, "--json").requireSuccess(t))
		assert.JSONEq(t, `{"copied":0}`, runCommand(t, "log", "copy-set", set, backup, "--json").requireSuccess(t))
		runCommand(t, "log", "copy-set", backup, restored, "u7/").requireSuccess(t)
		assert.Equal(t, "1\n2\n", runCommand(t, "log", "cat", restored, "--id", "u7/fork").requireSuccess(t))
		assert.Contains(t, runCommand(t, "log", "ls", restored).requireSuccess(t), "Trip")

		assert.JSONEq(t, `{"removed":0}`, runCommand(t, "log", "prune", set, "--older-than", "1h", "--json").requireSuccess(t))
		require.Eventually(t, func() bool { return len(listLogIDs(t, set, "--older-than", "5ms")) == 3 }, time.Minute, time.Millisecond)
		assert.Contains(t, runCommand(t, "log", "prune", set, "--older-than", "1ns", "--yes").requireSuccess(t), "Removed 3 logs")
		runCommand(t, "log", "cat", set, "--id", "u7/fork").requireFailure(t, exitFailure, "does not exist")
	})
}

func TestLogPrune_ConfirmsAndKeepsForeignFiles(t *testing.T) {
	t.Parallel()
	foreign := createLogFile(t, "train.jsonl", "1\n")
	set := filepath.Dir(foreign)
	runWithStdin(t, "1\n", "log", "append", set, "--id", "old").requireSuccess(t)
	then := time.Now().AddDate(0, 0, -8)
	require.NoError(t, os.Chtimes(foreign, then, then))
	require.NoError(t, os.Chtimes(filepath.Join(set, "old.jsonl"), then, then))
	runWithStdin(t, "1\n", "log", "append", set, "--id", "new").requireSuccess(t)

	runCommand(t, "log", "prune", set, "--yes").requireFailure(t, exitUsage, "older-than")
	for _, span := range []string{"0", "7", "-7d", ""} {
		runCommand(t, "log", "prune", set, "--yes", "--older-than", span).requireFailure(t, exitUsage, "older-than")
	}
	runCommand(t, "log", "prune", set, "--older-than", "7d").requireFailure(t, exitFailure, "remove 1 of the 3 logs", "--yes")
	runInteractive(t, "", "log", "prune", set, "--older-than", "7d").requireFailure(t, exitFailure, "nothing was changed")
	assert.Equal(t, []string{"old"}, listLogIDs(t, set, "--older-than", "7d"))
	runCommand(t, "log", "prune", set, "", "--older-than", "7d", "--yes").requireFailure(t, exitUsage, "ID-PREFIX is empty")
	assert.Contains(t, runCommand(t, "log", "prune", set, "n", "--older-than", "7d").requireSuccess(t), "Removed 0 logs")
	runInteractive(t, "yes", "log", "prune", set, "--older-than", "7d").requireFailure(t, exitFailure, "Removed 1 log.", "skipped 1", "train")
	assert.Equal(t, []string{"new", "train"}, listLogIDs(t, set))
}

func TestLogLs_OpensBoltReadOnly(t *testing.T) {
	t.Parallel()
	empty := createLogFile(t, "empty.db", "")
	assert.Equal(t, exitFailure, runCommand(t, "log", "ls", "bolt:"+empty).exitCode)
	content, err := os.ReadFile(empty)
	require.NoError(t, err)
	assert.Empty(t, content)

	path := filepath.Join(t.TempDir(), "chats.db")
	runWithStdin(t, "1\n", "log", "append", "bolt:"+path, "--id", "a").requireSuccess(t)
	reader, err := boltkv.Open(path, boltkv.ReadOnly())
	require.NoError(t, err)
	defer reader.Close()
	assert.Equal(t, []string{"a"}, listLogIDs(t, "bolt:"+path))
}

func TestLogLs_NewestFirstWithLimit(t *testing.T) {
	t.Parallel()
	set := t.TempDir()
	for id, ageInHours := range map[string]time.Duration{"a": 3, "b": 1, "c": 2} {
		runWithStdin(t, "1", "log", "append", set, "--id", id).requireSuccess(t)
		modified := time.Now().Add(-ageInHours * time.Hour)
		require.NoError(t, os.Chtimes(filepath.Join(set, id+".jsonl"), modified, modified))
	}
	assert.Equal(t, []string{"b", "c", "a"}, listLogIDs(t, set, "--newest"))
	assert.Equal(t, []string{"b", "c"}, listLogIDs(t, set, "--newest", "--limit", "2"))
	assert.Equal(t, []string{"c"}, listLogIDs(t, set, "--newest", "--limit", "1", "--older-than", "90m"))
	assert.Contains(t, runCommand(t, "log", "ls", set, "--limit", "2").stderr, "More logs")
	runCommand(t, "log", "ls", set, "--limit", "0").requireFailure(t, exitUsage, "positive")
}

func TestLogLs_ReportsSkippedFiles(t *testing.T) {
	t.Parallel()
	set := filepath.Dir(createLogFile(t, "rollout-2026-01-02T03-04-05.jsonl", "1\n"))
	writeTestFile(t, filepath.Join(set, "old.jsonl.zst"), "")
	result := runCommand(t, "log", "ls", set)
	result.requireSuccess(t)
	assert.Contains(t, result.stdout+result.stderr, "rollout-2026-01-02T03-04-05")
	assert.Contains(t, result.stderr, "old.jsonl.zst")
}

func TestLogCopySet_DivergedLogNeedsOverwrite(t *testing.T) {
	t.Parallel()
	source, destination := t.TempDir(), t.TempDir()
	runWithStdin(t, "1", "log", "append", source, "--id", "a").requireSuccess(t)
	runWithStdin(t, "2", "log", "append", destination, "--id", "a").requireSuccess(t)
	runCommand(t, "log", "copy", source, destination).requireFailure(t, exitUsage, "log copy-set")
	runCommand(t, "log", "copy-set", source+"-typo", destination).requireFailure(t, exitFailure, "no set")
	runCommand(t, "log", "copy-set", source, destination).requireFailure(t, exitFailure, "diverged", "--overwrite")
	assert.Equal(t, "2\n", readTestFile(t, filepath.Join(destination, "a.jsonl")))
	runCommand(t, "log", "copy-set", source, destination, "--overwrite").requireSuccess(t)
	assert.Equal(t, "1\n", readTestFile(t, filepath.Join(destination, "a.jsonl")))
}
