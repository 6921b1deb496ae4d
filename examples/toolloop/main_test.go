package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestRunAgent_ItemsPersistAcrossRuns(t *testing.T) {
	t.Setenv(project.EnvBackend, "")
	t.Setenv(project.EnvMock, "")
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".agentuse"), 0o700))
	for runs := 1; runs <= 2; runs++ {
		var out strings.Builder
		require.NoError(t, runAgent(t.Context(), dir, &out))
		assert.Equal(t, 1, strings.Count(out.String(), `"success":false`), out.String())
		assert.Contains(t, out.String(), `"data":{"words":800}`)
		assert.Contains(t, out.String(), fmt.Sprintf("Topics written so far: %d.", runs))
	}
}

func TestRunAgent_MockRunMarksResults(t *testing.T) {
	t.Setenv(project.EnvBackend, "")
	t.Setenv(project.EnvMock, "1-1")
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".agentuse"), 0o700))
	var out strings.Builder
	require.NoError(t, runAgent(t.Context(), dir, &out))
	assert.Equal(t, len(script), strings.Count(out.String(), `"mock":true`))
	assert.NoDirExists(t, filepath.Join(dir, ".agentuse", "store"))
}
