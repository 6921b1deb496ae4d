package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore/project"
)

// binaryDirectory holds the built command while the tests run.
var binaryDirectory string

func TestMain(m *testing.M) {
	var err error
	binaryDirectory, err = os.MkdirTemp("", "agentstorage-bin-")
	err = errors.Join(err, os.Unsetenv(project.EnvBackend), os.Unsetenv(project.EnvMock), os.Unsetenv(project.EnvWorktree))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDirectory)
	m.Run()
}

// A commandResult is the output and exit status of one invocation.
type commandResult struct {
	stdout, stderr string
	exitCode       int
}

// requireSuccess requires exit status 0 and returns stdout.
func (o commandResult) requireSuccess(t testing.TB) string {
	t.Helper()
	require.Zero(t, o.exitCode, "stderr: %s", o.stderr)
	return o.stdout
}

// requireFailure requires the given exit status, and each of texts on stderr.
func (o commandResult) requireFailure(t testing.TB, code int, texts ...string) {
	t.Helper()
	require.Equal(t, code, o.exitCode, "stdout: %s\nstderr: %s", o.stdout, o.stderr)
	for _, text := range texts {
		require.Contains(t, o.stderr, text)
	}
}

// runCommand runs the command in this process, with nothing on stdin.
func runCommand(t testing.TB, args ...string) commandResult { return runWithStdin(t, "", args...) }

// runWithStdin is runCommand with stdin from a pipe.
func runWithStdin(t testing.TB, stdin string, args ...string) commandResult {
	return runApp(t.Context(), &app{stdin: strings.NewReader(stdin)}, args)
}

// runInteractive is runCommand with a terminal on stdin that supplies answer.
func runInteractive(t testing.TB, answer string, args ...string) commandResult {
	return runApp(t.Context(), &app{stdin: strings.NewReader(answer + "\n"), interactive: true}, args)
}

// runApp runs a until it ends or ctx does. It captures stdout, unless a has one.
func runApp(ctx context.Context, a *app, args []string) commandResult {
	var stdout, stderr lockedBuffer
	a.stderr = &stderr
	if a.stdout == nil {
		a.stdout = &stdout
	}
	code := a.runCommandLine(ctx, args)
	return commandResult{stdout.String(), stderr.String(), code}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// binaryPathVariable tells a child that runs a test where its parent built the command.
const binaryPathVariable = "AGENTSTORAGE_TEST_BINARY"

var buildOnce = sync.OnceValue(func() error {
	// Without symbols it links much faster.
	out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binaryDirectory, ".").CombinedOutput()
	if err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
})

// buildBinary builds the command once and returns its path.
func buildBinary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(binaryPathVariable); path != "" {
		return path
	}
	require.NoError(t, buildOnce())
	path, err := exec.LookPath(filepath.Join(binaryDirectory, "agentstorage"))
	require.NoError(t, err)
	return path
}

// newProcess returns the built command, not yet started, to run in dir. It is
// killed at the end of the test.
func newProcess(t testing.TB, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), buildBinary(t), args...)
	cmd.Dir = dir
	return cmd
}

// runProcess runs cmd and waits for it to exit.
func runProcess(t testing.TB, cmd *exec.Cmd) commandResult {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return commandResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// startProcess starts a process and returns its stdout.
func startProcess(t testing.TB, cmd *exec.Cmd) io.Reader {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test may have waited already
	return stdout
}

// newProject returns the root of an empty project.
func newProject(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".agentuse"), 0o700))
	return dir
}
