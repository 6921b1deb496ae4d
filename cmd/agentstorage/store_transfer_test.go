package main

import (
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A fillerReader is 3 GB of the letter x.
type fillerReader struct{ readSize atomic.Int64 }

func (r *fillerReader) Read(buffer []byte) (int, error) {
	if r.readSize.Add(int64(len(buffer))) > 3<<30 {
		return 0, io.EOF
	}
	return copy(buffer, strings.Repeat("x", len(buffer))), nil
}

func TestStoreImport_RejectsLargeNonJSONEarly(t *testing.T) {
	t.Parallel()
	s, stdin := newCommandStore(t), &fillerReader{}
	runApp(t.Context(), &app{stdin: stdin}, s.buildArgs("import")).requireFailure(t, exitFailure, "stdin", "nothing was imported")
	assert.Less(t, stdin.readSize.Load(), int64(4<<20))
	assert.NoFileExists(t, getStoreFilePath(s.dir, s.name, "items.json"))
}

func TestStoreImport_JSONLinesErrorHasWorkingMapping(t *testing.T) {
	t.Parallel()
	const lines = `{"id":"bug-1","title":"Crash","status":"open","issue_type":"bug","description":"On start","created_at":"2026-03-01T09:30:00Z"}
{"id":2,"title":"Typo"}
`
	s := newCommandStore(t)
	result := runWithStdin(t, lines, s.buildArgs("import")...)
	result.requireFailure(t, exitFailure, "JSON Lines")
	mapping := regexp.MustCompile(`jq -s '(.*)'`).FindStringSubmatch(result.stderr)
	require.NotNil(t, mapping, result.stderr)
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("jq is not installed")
	}
	jq := exec.CommandContext(t.Context(), "jq", "-s", mapping[1])
	jq.Stdin = strings.NewReader(lines)
	result = runWithStdin(t, runProcess(t, jq).requireSuccess(t), s.buildArgs("import")...)
	assert.Equal(t, "Imported 2 new items.\n", result.requireSuccess(t))
	assert.Empty(t, result.stderr)
	assert.Equal(t, []string{"bug-1"}, s.listIDs("--type", "bug", "--status", "open", "--where", "description=On start"))
}

func TestStoreImport_NamesUnknownFields(t *testing.T) {
	t.Parallel()
	const document = `{"version":1,"items":[{"id":"a","createdAt":"2026-03-01 09:30:00Z","updatedAt":"2026-03-01T09:30:00+0000","owner":"x","estimate":3}]}`
	s := newCommandStore(t)
	result := runWithStdin(t, document, s.buildArgs("import", "--json")...)
	assert.JSONEq(t, `{"imported":1}`, result.requireSuccess(t))
	assert.Contains(t, result.stderr, "estimate, owner")
}
