package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/redistest"
)

const threeEntries = `{"z":1,"a":9007199254740995}` + "\n" + `{"text":"<é> \ud83d"}` + "\n" + "[1.0]\n"

func createLogFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// forEachBackend runs test in parallel for each kind, with a function that returns
// a location by name. A kind that needs a server is skipped without one.
func forEachBackend(t *testing.T, kinds []string, test func(t *testing.T, getLocation func(name string) string)) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			directory := t.TempDir() + string(filepath.Separator)
			var before, after string
			switch kind {
			case "bolt":
				before = "bolt:" + directory + "logs.db?prefix="
			case "redis":
				before = redistest.Start(t).URL + "/0?prefix="
			case "postgres":
				before = postgrestest.Start(t).NewLocation()
			case "directory":
				before = directory
			default:
				before, after = directory, "."+kind
			}
			test(t, func(name string) string { return before + name + after })
		})
	}
}

func TestLog_CommandsOnEveryBackend(t *testing.T) {
	t.Parallel()
	forEachBackend(t, []string{"jsonl", "json", "bolt", "redis", "postgres"}, func(t *testing.T, getLocation func(string) string) {
		log, fork, typo := getLocation("log"), getLocation("fork"), getLocation("typo")
		assert.Contains(t, runWithStdin(t, threeEntries, "log", "append", log).requireSuccess(t), "Appended 3 entries")
		assert.Equal(t, threeEntries, runCommand(t, "log", "cat", log).requireSuccess(t))
		assert.Equal(t, threeEntries, runCommand(t, "log", "tail", log).requireSuccess(t))
		assert.Equal(t, "[1.0]\n", runCommand(t, "log", "tail", "-n", "1", log).requireSuccess(t))
		assert.Empty(t, runCommand(t, "log", "tail", "-n", "0", log).requireSuccess(t))
		assert.Contains(t, runCommand(t, "log", "verify", log).requireSuccess(t), "is valid: 3 entries")

		assert.JSONEq(t, `{"copied":3}`, runCommand(t, "log", "copy", "--json", log, fork).requireSuccess(t))
		runCommand(t, "log", "copy", log, fork).requireFailure(t, exitFailure, "not empty")
		runCommand(t, "log", "copy", log, log).requireFailure(t, exitFailure, "not empty")
		file := filepath.Join(t.TempDir(), "new", "out.jsonl")
		runCommand(t, "log", "copy", fork, file).requireSuccess(t)
		assert.Equal(t, threeEntries, readTestFile(t, file))

		assert.JSONEq(t, `{"changed":1}`, runCommand(t, "log", "drop", fork, "--entry", "2", "--yes", "--json").requireSuccess(t))
		assert.Equal(t, `{"z":1,"a":9007199254740995}`+"\n[1.0]\n", runCommand(t, "log", "cat", fork).requireSuccess(t))

		runCommand(t, "log", "clear", log).requireFailure(t, exitFailure, "--yes")
		runInteractive(t, "n", "log", "clear", log).requireFailure(t, exitFailure, "delete every entry", "nothing was changed")
		assert.Equal(t, threeEntries, runCommand(t, "log", "cat", log).requireSuccess(t))
		runInteractive(t, "y", "log", "clear", log).requireSuccess(t)
		assert.Empty(t, runCommand(t, "log", "cat", log).requireSuccess(t), "empty, but not missing")
		runWithStdin(t, "1", "log", "append", log).requireSuccess(t)
		assert.Equal(t, "1\n", runCommand(t, "log", "cat", log).requireSuccess(t))

		for _, args := range [][]string{{"cat"}, {"tail"}, {"tail", "-f"}, {"verify"}, {"repair"}, {"clear", "--yes"}} {
			runCommand(t, append(append([]string{"log"}, args...), typo)...).requireFailure(t, exitFailure, "does not exist")
		}
		runCommand(t, "log", "copy", typo, getLocation("other")).requireFailure(t, exitFailure, "does not exist")
	})
}

func TestLog_MissingLogCreatesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, log := range []string{filepath.Join(dir, "x.jsonl"), "bolt:" + filepath.Join(dir, "x.db")} {
		runCommand(t, "log", "cat", log).requireFailure(t, exitFailure, "does not exist")
		runCommand(t, "log", "copy", log, filepath.Join(dir, "y.jsonl")).requireFailure(t, exitFailure, "does not exist")
	}
	runCommand(t, "log", "ls", "bolt:"+filepath.Join(dir, "x.db")).requireFailure(t, exitFailure, "no set")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestLog_ShowsNoPassword(t *testing.T) {
	t.Parallel()
	server := redistest.StartReal(t, "--requirepass", "sesame")
	log := "redis://:sesame@" + server.Addr + "?prefix=p"
	for _, c := range []struct {
		commandResult
		expectedText string
	}{
		{runCommand(t, "log", "cat", log), "does not exist"},
		{runCommand(t, "log", "ls", log), "no set"},
		{runWithStdin(t, "1", "log", "append", log), server.URL + "?prefix=p"},
		{runCommand(t, "log", "clear", log), "--yes"},
		{runCommand(t, "log", "cat", log+"&prefx=q"), "prefx"},
		{runCommand(t, "log", "cat", strings.Replace(log, "sesame", "sesame2", 1)), "WRONGPASS"},
		{runCommand(t, "log", "cat", strings.Replace(log, "sesame", "sesame/2", 1)), "percent-encode"},
		{runCommand(t, "log", "cat", "x.jsonl", log), "unexpected argument"},
	} {
		assert.Contains(t, c.stdout+c.stderr, c.expectedText)
		assert.NotContains(t, c.stdout+c.stderr, "sesame")
	}
}

func TestLog_UsageErrors(t *testing.T) {
	t.Parallel()
	runCommand(t, "log", "cat").requireFailure(t, exitUsage, "missing LOCATION")
	runCommand(t, "log", "copy", "a.jsonl").requireFailure(t, exitUsage, "missing TO")
	runCommand(t, "log", "tail", "-n", "-1", "a.jsonl").requireFailure(t, exitUsage, "negative")
	runCommand(t, "log", "cat", "bolt:x.db?prefx=p").requireFailure(t, exitUsage, `unknown parameter "prefx"`)
	runCommand(t, "log", "cat", t.TempDir()).requireFailure(t, exitUsage, "add --id")
	runCommand(t, "log", "cat", t.TempDir(), "--id", "").requireFailure(t, exitUsage, "ID is empty")
	runCommand(t, "log", "ls", "mem:").requireFailure(t, exitUsage, "mem:")
	for _, cmd := range (&app{}).logCommand().Commands() {
		assert.Contains(t, runCommand(t, "log", cmd.Name(), "--help").requireSuccess(t), "Examples:\n  ")
	}
}

func TestLogCat_CompactsAndEscapes(t *testing.T) {
	t.Parallel()
	stored := "{ \"a\":\t\"\u009b2J \x7f \u202e \\u001b\" ,\r\"b\": [ 1.50 ] }"
	path := createLogFile(t, "x.jsonl", stored+"\r\n")
	for _, command := range []string{"cat", "tail"} {
		out := runCommand(t, "log", command, path).requireSuccess(t)
		assert.Equal(t, `{"a":"\u009b2J \u007f \u202e \u001b","b":[1.50]}`+"\n", out)
		assert.JSONEq(t, stored, out)
	}
	corrupt := runCommand(t, "log", "cat", createLogFile(t, "\u009b.jsonl", "\x1b[2J\n"))
	corrupt.requireFailure(t, exitFailure, "line 1")
	assert.False(t, strings.ContainsAny(corrupt.stderr, "\x1b\u009b"))
}

func TestLogRepair_QuarantinesCorruptLines(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "{}\ncorrupt\n[2]\n")
	runCommand(t, "log", "verify", path).requireFailure(t, exitFailure, "line 2", "agentstorage log repair")
	runCommand(t, "log", "cat", path).requireFailure(t, exitFailure, "line 2")
	assert.Equal(t, "Moved 1 corrupt line to "+path+".damaged\n", runCommand(t, "log", "repair", path).requireSuccess(t))
	assert.Equal(t, "corrupt\n", readTestFile(t, path+".damaged"))
	assert.JSONEq(t, `{"entries":2,"bytes":5}`, runCommand(t, "log", "verify", "--json", path).requireSuccess(t))
	assert.JSONEq(t, `{"moved":0}`, runCommand(t, "log", "repair", "--json", path).requireSuccess(t))

	half := createLogFile(t, "x.json", "[{},")
	runCommand(t, "log", "verify", half).requireFailure(t, exitFailure, "x.json")
	runCommand(t, "log", "repair", half).requireFailure(t, exitFailure, "only a JSON Lines file")
	runCommand(t, "log", "clear", "-y", half).requireSuccess(t)
	assert.Empty(t, runCommand(t, "log", "cat", half).requireSuccess(t))
}

func TestLogVerify_ReportsTornTail(t *testing.T) {
	t.Parallel()
	long := `"` + strings.Repeat("x", 10_000) + `"`
	for content, hasTornTail := range map[string]bool{
		"{}\n{\"n\":": true, "{}\n\x00\x00": true, `{"n":`: true, long + "\n{": true,
		"": false, "\xef\xbb\xbf": false, "{}": false, "{} \r\n\r\n": false, long + "\n": false, "{}" + strings.Repeat("\n", 10_000): false,
	} {
		o := runCommand(t, "log", "verify", createLogFile(t, "x.jsonl", content))
		o.requireSuccess(t)
		assert.Equal(t, hasTornTail, strings.Contains(o.stderr, "unfinished write"), "%.20q", content)
	}
}

func TestLogTail_Follows(t *testing.T) {
	t.Parallel()
	boltLog := "bolt:" + filepath.Join(t.TempDir(), "x.db")
	runWithStdin(t, "1", "log", "append", boltLog).requireSuccess(t)
	runCommand(t, "log", "tail", "-f", boltLog).requireFailure(t, exitUsage, "cannot be followed")
	forEachBackend(t, []string{"jsonl", "json", "redis"}, func(t *testing.T, getLocation func(string) string) {
		log := getLocation("log")
		runWithStdin(t, "1\n2\n", "log", "append", log).requireSuccess(t)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		r, w := io.Pipe()
		ended := make(chan commandResult, 1)
		go func() {
			defer w.Close()
			ended <- runApp(ctx, &app{stdout: w}, []string{"log", "tail", "-n", "1", "-f", log})
		}()
		lines := bufio.NewScanner(r)
		readLine := func() string { lines.Scan(); return lines.Text() }

		assert.Equal(t, "2", readLine())
		runWithStdin(t, "3", "log", "append", log).requireSuccess(t)
		assert.Equal(t, "3", readLine())
		runCommand(t, "log", "clear", "-y", log).requireSuccess(t)
		runWithStdin(t, "4", "log", "append", log).requireSuccess(t)
		assert.Equal(t, "4", readLine())
		interrupt()
		(<-ended).requireFailure(t, exitInterrupted, "was replaced")
	})
}

func TestLogTail_ReadsOnlyTheEnd(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", "corrupt\n"+strings.Repeat("{}\n", 100_000))
	assert.Equal(t, "{}\n{}\n", runCommand(t, "log", "tail", "-n", "2", path).requireSuccess(t))
}

func TestLog_SingleArrayIsAmbiguous(t *testing.T) {
	t.Parallel()
	const array = `[{"a":1},{"b":2}]` + "\n"
	path := createLogFile(t, "x.jsonl", array)
	runCommand(t, "log", "verify", path).requireFailure(t, exitFailure, "one JSON array", "json:")
	runCommand(t, "log", "repair", "jsonl:"+path).requireSuccess(t)
	runWithStdin(t, "{}\n", "log", "append", path).requireFailure(t, exitFailure, "one JSON array")
	assert.Equal(t, array, runCommand(t, "log", "cat", "jsonl:"+path).requireSuccess(t))
	assert.Equal(t, `{"a":1}`+"\n"+`{"b":2}`+"\n", runCommand(t, "log", "cat", "json:"+path).requireSuccess(t))

	ours := filepath.Join(t.TempDir(), "x.jsonl")
	runWithStdin(t, array, "log", "append", "--arrays", ours).requireSuccess(t)
	assert.Equal(t, array, runCommand(t, "log", "cat", ours).requireSuccess(t))
}

func TestLog_MaxEntrySize(t *testing.T) {
	t.Parallel()
	const entry = `"ten bytes"` + "\n"
	dir := t.TempDir()
	for _, where := range []string{filepath.Join(dir, "x.jsonl"), filepath.Join(dir, "x.json"), "bolt:" + filepath.Join(dir, "x.db")} {
		runWithStdin(t, entry, "log", "append", where, "--max-entry-size", "10").requireFailure(t, exitFailure, "limit of 10 bytes")
		runWithStdin(t, entry, "log", "append", where, "--max-entry-size", "11").requireSuccess(t)
		runCommand(t, "log", "cat", where, "--max-entry-size", "10").requireFailure(t, exitFailure, "limit of 10 bytes")
		runCommand(t, "log", "cat", where, "--max-entry-size", "0").requireFailure(t, exitUsage, "positive")
	}
	runCommand(t, "log", "repair", filepath.Join(dir, "x.jsonl"), "--max-entry-size", "10").requireFailure(t, exitFailure, "limit of 10 bytes")
}

func TestLog_SkipCorrupt(t *testing.T) {
	t.Parallel()
	const content, valid = "{\"n\":1}\n{\"n\":\n{\"n\":3}\nnot JSON\n{\"n\":5}\n", "{\"n\":1}\n{\"n\":3}\n{\"n\":5}\n"
	path := createLogFile(t, "x.jsonl", content)
	destination := filepath.Join(t.TempDir(), "copy.jsonl")
	runCommand(t, "log", "cat", path).requireFailure(t, exitFailure, "line 2", "--skip-corrupt")
	runWithStdin(t, content, "log", "cat", "-").requireFailure(t, exitFailure, "stdin, line 2")

	for _, args := range [][]string{{"cat", path}, {"cat", filepath.Dir(path), "--id", "x"}, {"cat", "-"}, {"tail", "-n", "3", path}, {"copy", path, destination}} {
		result := runWithStdin(t, content, append([]string{"log", args[0], "--skip-corrupt"}, args[1:]...)...)
		actual := result.requireSuccess(t)
		if args[0] == "copy" {
			assert.Contains(t, actual, "Copied 3 entries")
			actual = readTestFile(t, destination)
		}
		assert.Equal(t, valid, actual, args)
		assert.Equal(t, 2, strings.Count(result.stderr, "Skipped"), result.stderr)
		assert.Contains(t, result.stderr, "line 2")
		assert.Contains(t, result.stderr, "line 4")
	}
	assert.Equal(t, content, readTestFile(t, path))
}

func TestLog_ForeignFileGetsNoLockFile(t *testing.T) {
	t.Parallel()
	path := createLogFile(t, "x.jsonl", threeEntries)
	directory := filepath.Dir(path)
	for _, args := range [][]string{
		{"cat", path}, {"tail", path}, {"verify", path}, {"repair", path}, {"ls", directory}, {"cat", directory, "--id", "x"},
		{"copy", path, filepath.Join(t.TempDir(), "y.jsonl")}, {"copy-set", directory, t.TempDir()},
		{"redact", path, "--text", "absent"}, {"drop", path, "--entry", "1", "--dry-run"},
	} {
		runCommand(t, append([]string{"log"}, args...)...).requireSuccess(t)
		entries, err := os.ReadDir(directory)
		require.NoError(t, err)
		require.Len(t, entries, 1, args)
	}
}

func TestLog_NamesOtherFormats(t *testing.T) {
	t.Parallel()
	const zstdFrame = "\x28\xb5\x2f\xfd\x04\x58"
	for _, name := range []string{"x.jsonl.zst", "x.jsonl"} {
		result := runCommand(t, "log", "cat", createLogFile(t, name, zstdFrame))
		result.requireFailure(t, exitFailure, "compressed", "zstd -dc", "log cat -")
		assert.NotContains(t, strings.ToLower(result.stderr), "repair")
	}
	runWithStdin(t, zstdFrame, "log", "cat", "-").requireFailure(t, exitFailure, "compressed")
	session := createLogFile(t, "session.json", "{\n  \"id\": \"s\",\n  \"turns\": [{\"n\": 1}]\n}\n")
	runCommand(t, "log", "cat", session).requireFailure(t, exitFailure, "one JSON object", "jq -c '.turns[]'")
}

func TestLogCat_ReadsStdin(t *testing.T) {
	t.Parallel()
	assert.Equal(t, threeEntries, runWithStdin(t, "\ufeff"+strings.ReplaceAll(threeEntries, "\n", "\r\n"), "log", "cat", "-").requireSuccess(t))
	runCommand(t, "log", "tail", "-").requireFailure(t, exitUsage, "only log cat")
}

func TestLog_RefusesUnexpandedTilde(t *testing.T) {
	t.Chdir(t.TempDir())
	runWithStdin(t, "1", "log", "append", "~/x.jsonl").requireFailure(t, exitUsage, "~")
	runWithStdin(t, "1", "log", "append", "~/chats", "--id", "a").requireFailure(t, exitUsage, "~")
	assert.NoDirExists(t, "~")
}

func TestLogAppend_NonDurableRedisNamesTheRemedy(t *testing.T) {
	t.Parallel()
	log := redistest.StartReal(t, "--appendonly", "no").URL + "/0?prefix=p"
	runWithStdin(t, "1", "log", "append", log).requireFailure(t, exitFailure, "config set appendonly yes", "durability=none")
	runWithStdin(t, "1", "log", "append", log+"&durability=none").requireSuccess(t)
	assert.Equal(t, "1\n", runCommand(t, "log", "cat", log).requireSuccess(t))
}
