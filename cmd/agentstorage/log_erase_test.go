package main

import (
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/logset"
)

func TestLogRedact_ReplacesStringValuesOnly(t *testing.T) {
	t.Parallel()
	const unchanged = `{ "z": 9007199254740995, "s": "\u00e9\ud83d" }` + "\n"
	path := createLogFile(t, "x.jsonl", unchanged+`{"n":1.50,"a":["key sk-123 and sk-12345",{"b":"\u0073k-123"}],"c":"\u00e9"}`+"\n"+`"sk-123"`+"\n")
	args := []string{"log", "redact", path, "--text", "sk-123", "--text", "sk-12345"}
	runCommand(t, args...).requireFailure(t, exitFailure, "redact 2 of the 3 entries", "--yes")
	assert.Contains(t, runInteractive(t, "y", args...).requireSuccess(t), "Redacted 2 entries")
	assert.Equal(t, unchanged+`{"n":1.50,"a":["key [REDACTED] and [REDACTED]",{"b":"[REDACTED]"}],"c":"\u00e9"}`+"\n"+`"[REDACTED]"`+"\n", readTestFile(t, path))
}

func TestLogRedact_ReportsMatchInKeyOrNumber(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", `{"4111":"4111"}`+"\n"+`{"card":4111}`+"\n{}\n")
	runWithStdin(t, "4111\r\n\r\n", "log", "redact", path, "--text-file", "-", "--with", `"$1"`, "-y").requireFailure(t, exitFailure, "2 entries", "log drop")
	assert.Equal(t, `{"4111":"\"$1\""}`+"\n"+`{"card":4111}`+"\n{}\n", readTestFile(t, path))
	runCommand(t, "log", "drop", path, "--pattern", `\d{4}`, "-y").requireSuccess(t)
	assert.Equal(t, "{}\n", readTestFile(t, path))
}

func TestLogRedact_ReportsMatchInMetadata(t *testing.T) {
	t.Parallel()
	for _, location := range []string{t.TempDir(), "bolt:" + filepath.Join(t.TempDir(), "x.db")} {
		runWithStdin(t, `"hunter2 token"`, "log", "append", location, "--id", "a").requireSuccess(t)
		set, err := logset.Open[string](t.Context(), location)
		require.NoError(t, err)
		require.NoError(t, set.SetMetadata(t.Context(), "a", map[string]any{"title": "hunter2"}))
		require.NoError(t, set.Close())
		runCommand(t, "log", "redact", location, "--id", "a", "--text", "token", "-y").requireSuccess(t)
		for _, verb := range []string{"redact", "drop"} {
			runCommand(t, "log", verb, location, "--id", "a", "--text", "hunter2", "-y").requireFailure(t, exitFailure, "metadata")
		}
		assert.NotContains(t, runCommand(t, "log", "cat", location, "--id", "a").requireSuccess(t), "hunter2")
	}
}

func TestLogRedact_ReportsMatchInQuarantineFile(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "1\nhunter2\n2\n")
	runCommand(t, "log", "repair", path).requireSuccess(t)
	runCommand(t, "log", "redact", path, "--text", "absent", "-y").requireSuccess(t)
	runCommand(t, "log", "redact", path, "--text", "hunter2", "-y").requireFailure(t, exitFailure, "x.jsonl.damaged")
}

func TestLogDrop_ByEntryNumber(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "1\n2\n3\n4\n5\n")
	assert.Equal(t, "1\n3\n4\n", runCommand(t, "log", "drop", path, "--entry", "1,3-4", "--dry-run").requireSuccess(t))
	runInteractive(t, "y", "log", "drop", path, "--entry", "1,3-4").requireSuccess(t)
	assert.Equal(t, "2\n5\n", readTestFile(t, path))
}

func TestLogDrop_EntryNumberPastEnd(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "1\n2\n3\n")
	for _, numbers := range []string{"4", "4,1", "2-4"} {
		for _, flag := range []string{"--yes", "--dry-run", "--json"} {
			runCommand(t, "log", "drop", path, "--entry", numbers, flag).requireFailure(t, exitFailure, "--entry 4", "3 entries")
		}
	}
	runCommand(t, "log", "drop", path, "--entry", "3", "-y").requireSuccess(t)
	assert.Equal(t, "1\n2\n", readTestFile(t, path))
}

// A callbackReader calls beforeRead when it is read.
type callbackReader struct {
	io.Reader
	beforeRead func()
}

func (r callbackReader) Read(p []byte) (int, error) {
	r.beforeRead()
	return r.Reader.Read(p)
}

func TestLogDrop_RefusesIfEntriesShiftDuringPrompt(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "1\n2\n3\n")
	stdin := callbackReader{strings.NewReader("y\n"), sync.OnceFunc(func() { runCommand(t, "log", "drop", path, "--entry", "1", "-y") })}
	runApp(t.Context(), &app{stdin: stdin, interactive: true}, []string{"log", "drop", path, "--entry", "2"}).requireFailure(t, exitFailure, "nothing was changed")
	assert.Equal(t, "2\n3\n", readTestFile(t, path))
}

func TestLogDrop_InvalidSelection(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "\"a\"\n")
	for _, selection := range [][]string{
		{}, {"--text", ""}, {"--pattern", "a*"}, {"--pattern", "("}, {"--pattern", "a)|(b"}, {"--entry", "0"}, {"--entry", "3-2"}, {"--entry", "1", "--text", "a"},
	} {
		runCommand(t, append([]string{"log", "drop", path, "-y"}, selection...)...).requireFailure(t, exitUsage)
	}
	runWithStdin(t, "\n", "log", "drop", path, "-y", "--text-file", "-").requireFailure(t, exitFailure, "no text")
	assert.Equal(t, "\"a\"\n", readTestFile(t, path))
}

func TestKeyFile_EncryptsLogsAndSets(t *testing.T) {
	t.Parallel()
	const entry = `{"text":"confidential"}` + "\n"
	oldKey, newKey := strings.Repeat("1a", 32)+"\n", strings.Repeat("2b", 32)+"\n"
	oldKeyPath, newKeyPath := createLogFile(t, "old", oldKey), createLogFile(t, "new", newKey)
	plainSet, set, single := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "x.jsonl")
	runWithStdin(t, entry, "log", "append", plainSet, "--id", "a").requireSuccess(t)
	runCommand(t, "log", "copy-set", plainSet, set, "--to-key-file", oldKeyPath).requireSuccess(t)
	runWithStdin(t, entry, "log", "append", set, "--id", "a", "--key-file", oldKeyPath).requireSuccess(t)
	stored := readTestFile(t, filepath.Join(set, "a.jsonl"))
	assert.NotContains(t, stored, "confidential")
	assert.Equal(t, entry+entry, runWithStdin(t, stored, "log", "cat", "-", "--id", "a", "--key-file", oldKeyPath).requireSuccess(t))
	runWithStdin(t, stored, "log", "cat", "-").requireFailure(t, exitFailure, "--key-file")

	for _, args := range [][]string{{"cat"}, {"tail"}, {"verify"}, {"append"}, {"redact", "--text", "a", "-y"}} {
		args = append([]string{"log", args[0], set, "--id", "a"}, args[1:]...)
		runWithStdin(t, "1", args...).requireFailure(t, exitFailure, "--key-file")
		runWithStdin(t, "1", append(args, "--key-file", newKeyPath)...).requireFailure(t, exitFailure, "wrong key")
		runWithStdin(t, "1", append(args, "--key-file", "")...).requireFailure(t, exitUsage, "empty")
	}
	runWithStdin(t, entry, "log", "append", set, "--id", "new").requireFailure(t, exitFailure, "--key-file")
	runWithStdin(t, entry, "log", "append", set, "--id", "new", "--key-file", newKeyPath).requireFailure(t, exitFailure, "wrong key")
	runCommand(t, "log", "copy", plainSet, set, "--from-id", "a", "--to-id", "new").requireFailure(t, exitFailure, "--key-file")
	assert.NoFileExists(t, filepath.Join(set, "new.jsonl"))
	runCommand(t, "log", "copy", set, single, "--from-id", "a").requireFailure(t, exitFailure, "--key-file")
	runCommand(t, "log", "copy", set, single, "--from-id", "a", "--from-key-file", oldKeyPath).requireFailure(t, exitUsage, "--allow-plaintext")
	assert.Equal(t, stored, readTestFile(t, filepath.Join(set, "a.jsonl")))
	assert.NoFileExists(t, single)

	runCommand(t, "log", "rotate-keys", set, "--key-file", createLogFile(t, "both", newKey+oldKey)).requireSuccess(t)
	runCommand(t, "log", "redact", set, "--id", "a", "--text", "confid", "--with", "ess", "-y", "--key-file", newKeyPath).requireSuccess(t)
	runCommand(t, "log", "copy", set, single, "--from-id", "a", "--from-key-file", newKeyPath, "--allow-plaintext").requireSuccess(t)
	assert.Equal(t, strings.Repeat(`{"text":"essential"}`+"\n", 2), readTestFile(t, single))
}

func TestKeyPrefix_AllowsKeyForEachUser(t *testing.T) {
	t.Parallel()
	plainSet, set := t.TempDir(), t.TempDir()
	createKeyFile := func(hexByte string) string { return createLogFile(t, "key", strings.Repeat(hexByte, 32)) }
	runWithStdin(t, "1", "log", "append", plainSet, "--id", "c/chat").requireSuccess(t)
	runWithStdin(t, "1", "log", "append", set, "--id", "a/chat", "--key-file", createKeyFile("1a")).requireSuccess(t)
	for prefix, args := range map[string][]string{
		"b/": {"log", "append", set, "--id", "b/chat", "--key-file", createKeyFile("2b")},
		"c/": {"log", "copy-set", plainSet, set, "--to-key-file", createKeyFile("3c")},
	} {
		runWithStdin(t, "1", args...).requireFailure(t, exitFailure, "wrong key")
		runWithStdin(t, "1", append(args, "--key-prefix", prefix)...).requireSuccess(t)
	}
}
