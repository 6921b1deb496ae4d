// Package testproc runs parts of a test in real child processes, by starting
// the test binary again.
package testproc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

const roleVariable = "AGENTSTORAGE_TEST_ROLE"

// A Role is a child's main function. What it prints, the parent can read.
type Role func(args []string) error

// Main is for TestMain. It runs the tests or, in a child, one of the roles.
func Main(m interface{ Run() int }, roles map[string]Role) {
	name := os.Getenv(roleVariable)
	if name == "" {
		os.Exit(m.Run())
	}
	err := fmt.Errorf("no role %q", name)
	if role, ok := roles[name]; ok {
		err = role(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// AwaitGo blocks a child until its parent calls Go, or dies.
func AwaitGo() { _, _ = io.Copy(io.Discard, os.Stdin) }

// A Child is a running role.
type Child struct {
	t           testing.TB
	cmd         *exec.Cmd
	stdin       io.Closer
	stdout      *bufio.Reader
	stderr      strings.Builder
	waitForExit func() ([]string, error)
}

// Start starts a role, which is killed at the end of the test if still running.
func Start(t testing.TB, role string, args ...string) *Child {
	t.Helper()
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("start %s: %v", role, err)
		}
	}
	self, err := os.Executable()
	requireNoError(err)
	c := &Child{t: t, cmd: exec.Command(self, args...)}
	// The race detector otherwise delays every exit by a second.
	c.cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	c.cmd.Stderr = &c.stderr
	c.stdin, err = c.cmd.StdinPipe()
	requireNoError(err)
	stdout, err := c.cmd.StdoutPipe()
	requireNoError(err)
	c.stdout = bufio.NewReader(stdout)
	requireNoError(c.cmd.Start())
	c.waitForExit = sync.OnceValues(func() ([]string, error) {
		var lines []string
		for line, ok := c.readLine(); ok; line, ok = c.readLine() {
			lines = append(lines, line)
		}
		return lines, c.cmd.Wait()
	})
	t.Cleanup(func() { c.Kill() })
	return c
}

// readLine returns the next whole line.
func (c *Child) readLine() (string, bool) {
	line, err := c.stdout.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), err == nil
}

// PID returns the child's process ID.
func (c *Child) PID() int { return c.cmd.Process.Pid }

// Go releases the child from AwaitGo.
func (c *Child) Go() { _ = c.stdin.Close() }

// Line waits for the next line that the child prints.
func (c *Child) Line() string {
	c.t.Helper()
	line, ok := c.readLine()
	if !ok {
		_, err := c.waitForExit()
		c.t.Fatalf("the child ended early (%v): %s", err, &c.stderr)
	}
	return line
}

// Wait waits for the child to succeed, and returns the lines not yet read.
func (c *Child) Wait() []string {
	c.t.Helper()
	lines, err := c.waitForExit()
	if err != nil {
		c.t.Fatalf("the child failed (%v): %s", err, &c.stderr)
	}
	return lines
}

// Kill ends the child as kill -9 does, and returns the whole lines not yet read.
func (c *Child) Kill() []string {
	_ = c.cmd.Process.Kill() // it may have ended already
	lines, _ := c.waitForExit()
	return lines
}
