//go:build unix

package main

import (
	"bufio"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMockPassesOnStreamsAndStatus(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	o := runShell(t, dir, `echo in | agentstorage mock sh -c 'cat; echo "$AGENTSTORAGE_MOCK" "$1"; exit 42' sh --help`)
	o.requireFailure(t, 42)
	assert.Equal(t, "in\n"+parseMockRun(t, o.stderr)+" --help\n", o.stdout)

	runCommand(t, "mock", "-C", dir, "--", "no-such-command").requireFailure(t, exitNotFound, "no-such-command")
	runCommand(t, "mock", "-C", dir, "--", writeTestFile(t, filepath.Join(dir, "notes"), "")).requireFailure(t, exitCannotRun, "permission denied")
}

func TestMockPassesOnSignals(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		cmd := newProcess(t, newProject(t), "mock", "--", "sh", "-c", "echo ready; exec sleep 600")
		_, err := bufio.NewReader(startProcess(t, cmd)).ReadString('\n')
		require.NoError(t, err)
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
		assert.Equal(t, signal, cmd.ProcessState.Sys().(syscall.WaitStatus).Signal())
	}
}

func TestMockCoversEveryChild(t *testing.T) {
	t.Parallel()
	s, other := newCommandStore(t), newCommandStore(t)
	s.createItem()
	other.createItem()
	before, otherBefore := readRealStoreFiles(t, s.dir), readRealStoreFiles(t, other.dir)
	o := runShell(t, s.dir, `agentstorage mock -- sh -ec '
		agentstorage store create jobs
		env -i PATH="$PATH" agentstorage store create jobs
		agentstorage mock -- agentstorage store create jobs --mock
		agentstorage store create metrics
		agentstorage store reset jobs --yes -C "$0"' `+other.dir)
	o.requireSuccess(t)
	assert.Equal(t, before, readRealStoreFiles(t, s.dir))
	assert.Equal(t, otherBefore, readRealStoreFiles(t, other.dir))
	assert.Len(t, s.listIDs("--mock="+parseMockRun(t, o.stderr)), 4)
	s.runSubcommand("list", "--mock=1-1").requireFailure(t, exitFailure, "mock run 1-1")
}

func TestServerEndsCleanlyOnASignal(t *testing.T) {
	t.Parallel()
	a := startAgent(t, newProject(t), "--store", "s")
	require.NoError(t, a.server.Process.Signal(syscall.SIGTERM))
	_ = a.Wait() // how the session ended is no matter
	require.NoError(t, a.Close(), "the server's exit")
}
