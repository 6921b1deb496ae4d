package main

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStore_PruneAndResetPrompt(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem("--status", "done")
	kept := s.createItem("--status", "ready")
	for _, args := range [][]string{s.buildArgs("prune", "--status", "done"), s.buildArgs("reset")} {
		runWithStdin(t, "y\n", args...).requireFailure(t, exitFailure, "--yes")
		runInteractive(t, "", args...).requireFailure(t, exitFailure, "[y/N]", "nothing was changed")
		require.Len(t, s.listIDs(), 2)
	}
	assert.Equal(t, "Deleted 0 items.\n", s.runSubcommand("prune", "--status", "done", "--older-than", "7d").requireSuccess(t))
	assert.Equal(t, "Deleted 1 item.\n", runInteractive(t, "y", s.buildArgs("prune", "--status", "done")...).requireSuccess(t))
	assert.Equal(t, []string{kept}, s.listIDs())
	runInteractive(t, "YES", s.buildArgs("reset")...).requireSuccess(t)
	assert.Empty(t, s.listIDs())
}

func TestStorePrune_KeepsItemsThatMatchAfterPrompt(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem("--status", "done")
	late := s.createItem("--status", "ready")
	stdin := callbackReader{strings.NewReader("y\n"), sync.OnceFunc(func() { s.runSubcommand("update", late, "--status", "done") })}
	runApp(t.Context(), &app{stdin: stdin, interactive: true}, s.buildArgs("prune", "--status", "done")).requireSuccess(t)
	assert.Equal(t, []string{late}, s.listIDs("--status", "done"))
}

func TestStore_ExportAndImport(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem("--title", "Caffè", "--data", `{"n":9007199254740995}`)
	s.createItem()
	export := s.runSubcommand("export").requireSuccess(t)
	assert.Equal(t, readTestFile(t, getStoreFilePath(s.dir, s.name, "items.json")), export)

	moved := commandStore{t, s.dir, "archive"}
	assert.Equal(t, "Imported 2 new items.\n", runWithStdin(t, export, moved.buildArgs("import", "--backend", "jsonl")...).requireSuccess(t))
	assert.Equal(t, export, moved.runSubcommand("export").requireSuccess(t))
	file := writeTestFile(t, filepath.Join(s.dir, "saved.json"), "\ufeff"+strings.ReplaceAll(export, "\n", "\r\n"))
	assert.JSONEq(t, `{"imported":0}`, moved.runSubcommand("import", file, "--json").requireSuccess(t))

	moved.runSubcommand("update", id, "--title", "Tea").requireSuccess(t)
	moved.runSubcommand("import", file).requireFailure(t, exitFailure, "saved.json", id)
	runWithStdin(t, "id,title\n", moved.buildArgs("import")...).requireFailure(t, exitFailure, "stdin", "nothing was imported")
	runWithStdin(t, `{"version":"1","items":[]}`, moved.buildArgs("import")...).requireFailure(t, exitFailure, "a number with no quotes")
}

func TestStore_CorruptStore(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	assert.Contains(t, runCommand(t, "store", "ls", "-C", s.dir).stderr, "No stores in")
	assert.Equal(t, "[]\n", runCommand(t, "store", "ls", "-C", s.dir, "--json").requireSuccess(t))

	commandStore{t, s.dir, "team/notes"}.createItem("--status", "ready", "--backend", "jsonl")
	const csv = "id,title\n1,One\n"
	file := writeTestFile(t, getStoreFilePath(s.dir, s.name, "items.json"), csv)
	s.runSubcommand("create").requireFailure(t, exitFailure, "items.json")
	assert.Equal(t, csv, readTestFile(t, file))

	listed := runCommand(t, "store", "ls", "-C", s.dir)
	listed.requireFailure(t, exitFailure, "items.json")
	assert.Regexp(t, `\njobs +json +error\nteam/notes +jsonl +1 +.* 1 ready\n$`, listed.stdout)
	rows := decodeJSON[[]storeRow](t, runCommand(t, "store", "ls", "-C", s.dir, "--json").stdout)
	require.Len(t, rows, 2)
	assert.Contains(t, rows[0].Error, "items.json")
	assert.Equal(t, new(1), rows[1].Items)

	assert.Contains(t, runInteractive(t, "y", s.buildArgs("reset")...).stderr, "cannot be read")
	assert.Empty(t, s.listIDs())
}
