package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/transcript"
)

// newTranscriptDirectory returns a directory that has one Codex session in a subdirectory.
func newTranscriptDirectory(t *testing.T) (root, path string) {
	t.Helper()
	root = t.TempDir()
	path = filepath.Join(root, "2026", "rollout-T12.jsonl")
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(`{"timestamp":"t","type":"session_meta","payload":{}}
{"type":"response_item","payload":{"role":"user","content":"Why did the\tbackup\nfail?\u001b[2J"}}
{"type":"response_item","payload":{"role":"assistant","content":"Checking."}}
{"type":"response_item","payload":{"type":"function_call","call_id":"a","name":"shell","arguments":"{\"command\":[\"df\",\"-h\"]}"}}
{"type":"response_item","payload":{"type":"function_call_output","call_id":"a","output":"Exit code: 1`+strings.Repeat(`\nfull`, 20)+`"}}
{"sensor":7}
`), 0o600))
	return root, path
}

func TestLogSearch_NestedDirectory(t *testing.T) {
	root, _ := newTranscriptDirectory(t)
	output := runCommand(t, "log", "search", root, "BACKUP").requireSuccess(t)
	assert.Regexp(t, `^2026/rollout-T12.jsonl  #1  user  score \S+\n  Why did the backup fail\?\\x1b\[2J\n$`, output)

	var matches []transcript.Match
	require.NoError(t, json.Unmarshal([]byte(runCommand(t, "log", "search", root, "df", "--json").requireSuccess(t)), &matches))
	require.Len(t, matches, 1)
	assert.Equal(t, 3, matches[0].Index)
	assert.Equal(t, "[]\n", runCommand(t, "log", "search", root, "backup", "--prefix", "2025/", "--json").requireSuccess(t))
}

func TestLogSearch_Errors(t *testing.T) {
	root, _ := newTranscriptDirectory(t)
	runCommand(t, "log", "search", root, "?").requireFailure(t, exitUsage, "no letter or digit")
	runCommand(t, "log", "search", root, "a", "--limit", "0").requireFailure(t, exitUsage, "--limit")
	runCommand(t, "log", "search", "mem:", "a").requireFailure(t, exitUsage, "memory")
	runCommand(t, "log", "search", filepath.Join(root, "typo"), "a").requireFailure(t, exitFailure, "typo")

	require.NoError(t, os.WriteFile(filepath.Join(root, "corrupt.jsonl"), []byte("{\n{}\n"), 0o600))
	result := runCommand(t, "log", "search", root, "backup")
	result.requireFailure(t, exitFailure, `log "corrupt"`)
	assert.Contains(t, result.stdout, "Why did the backup")
}

func TestLogCat_ChatFormat(t *testing.T) {
	_, path := newTranscriptDirectory(t)
	expected := `user
  Why did the    backup
  fail?\x1b[2J

assistant
  Checking.
  → shell df -h
  ← [error] Exit code: 1
` + strings.Repeat("    full\n", 7) + `    … 8 of 21 lines shown
{"sensor":7}
`
	assert.Equal(t, expected, runCommand(t, "log", "cat", path, "--format", "chat").requireSuccess(t))
}
