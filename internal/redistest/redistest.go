// Package redistest starts Redis servers for tests, on loopback.
//
// It runs the redis-server on PATH, or the binary that
// AGENTSTORAGE_TEST_REDIS_SERVER names. Without one, [Start] falls back to
// miniredis and the other constructors skip the test, unless
// AGENTSTORAGE_TEST_REDIS=required makes that a failure.
package redistest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// waitTimeout bounds each wait for a server.
const waitTimeout = 60 * time.Second

// A Server is a running Redis. It stops when its test ends.
type Server struct {
	Addr string // host:port
	URL  string // redis://host:port

	t           testing.TB
	directory   string
	commandLine []string
	kill        func()

	adminClientOnce sync.Once
	adminClient     *redis.Client
}

// Start returns an empty server, which is miniredis if there is no real one.
func Start(t testing.TB) *Server {
	t.Helper()
	if findBinary(t) != "" {
		return StartReal(t)
	}
	t.Log("redis-server is not installed: using miniredis")
	mock := miniredis.RunT(t)
	return &Server{Addr: mock.Addr(), URL: "redis://" + mock.Addr(), t: t, kill: mock.Close}
}

// StartReal returns an empty real server with extra arguments, such as
// "--appendonly", "no". By default it has an append-only file that it never
// fsyncs, which survives [Server.Restart] and costs little.
func StartReal(t testing.TB, args ...string) *Server {
	t.Helper()
	return startServer(t, func(_, port string) []string { return slices.Concat([]string{"--port", port}, defaultArgs, args) })
}

// defaultArgs make a server that rediskv accepts, and that replicates at once.
var defaultArgs = []string{"--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync", "no"}

var warnMissingBinary sync.Once

// findBinary returns the server's path, or "" if tests must do without one.
func findBinary(t testing.TB) string {
	t.Helper()
	if name := os.Getenv("AGENTSTORAGE_TEST_REDIS_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		require.NoError(t, err, "AGENTSTORAGE_TEST_REDIS_SERVER")
		return path
	}
	path, err := exec.LookPath("redis-server")
	if err == nil {
		return path
	}
	require.NotEqual(t, "required", os.Getenv("AGENTSTORAGE_TEST_REDIS"), "a real Redis is required: %v", err)
	warnMissingBinary.Do(func() {
		fmt.Fprintln(os.Stderr, "redis-server is not installed: using miniredis, and skipping the tests that need a real server")
	})
	return ""
}

func startServer(t testing.TB, getArgs func(directory, port string) []string) *Server {
	t.Helper()
	path := findBinary(t)
	if path == "" {
		t.Skip("this test needs a real redis-server on PATH")
	}
	s := &Server{t: t, directory: t.TempDir(), kill: func() {}}
	t.Cleanup(s.Kill)
	var err error
	for range 5 { // the port may be in use
		port := choosePort()
		s.Addr = net.JoinHostPort("127.0.0.1", port)
		s.URL = "redis://" + s.Addr
		s.commandLine = slices.Concat([]string{path}, getArgs(s.directory, port), []string{"--bind", "127.0.0.1", "--dir", s.directory, "--save", ""})
		err = s.startProcess(readyPattern)
		if err == nil {
			break
		}
	}
	require.NoError(t, err)
	return s
}

// choosePort keeps the port, and a Cluster's bus port 10,000 above it, below
// the ephemeral range, so that no connection takes them while a server restarts.
func choosePort() string { return strconv.Itoa(12_000 + rand.N(10_000)) }

// The output of a server that is ready, of a Sentinel, and of a server that is about to load its data.
const (
	readyPattern   = `(?i)ready to accept|\+monitor`
	loadingPattern = `Server initialized`
)

// startProcess returns once the server's own output matches pattern.
func (s *Server) startProcess(pattern string, extraArgs ...string) error {
	output, err := os.Create(filepath.Join(s.directory, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(s.commandLine[0], slices.Concat(s.commandLine[1:], extraArgs)...)
	cmd.Stdout, cmd.Stderr = output, output
	killWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.kill = func() {
		_ = cmd.Process.Kill()
		<-exited
	}
	expected := regexp.MustCompile(pattern)
	for timeout := time.After(waitTimeout); ; {
		text, _ := os.ReadFile(output.Name())
		if expected.Match(text) {
			return nil
		}
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-exited:
		case <-timeout:
			s.kill()
		}
		text, _ = os.ReadFile(output.Name())
		return fmt.Errorf("%v did not start:\n%s", s.commandLine, text)
	}
}

// Kill stops the server at once, as a crash would.
func (s *Server) Kill() { s.kill() }

// Restart kills a real server and starts it again on the same port and files,
// with any extra arguments.
func (s *Server) Restart(extraArgs ...string) {
	s.t.Helper()
	s.Kill()
	require.NoError(s.t, s.startProcess(readyPattern, extraArgs...))
}

// RestartWithoutWaiting is Restart, but returns before the data is loaded.
func (s *Server) RestartWithoutWaiting(extraArgs ...string) {
	s.t.Helper()
	s.Kill()
	require.NoError(s.t, s.startProcess(loadingPattern, extraArgs...))
}

// Client returns a client that is closed when the test ends.
func (s *Server) Client() *redis.Client { return newClient(s.t, s.Addr) }

func newClient(t testing.TB, address string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: address})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// send runs a command, and returns its reply as text.
func (s *Server) send(command ...any) (string, error) {
	s.adminClientOnce.Do(func() { s.adminClient = s.Client() })
	reply, err := s.adminClient.Do(context.Background(), command...).Result()
	return fmt.Sprint(reply), err
}

// Run runs a command that must succeed, and returns its reply as text.
func (s *Server) Run(command ...any) string {
	s.t.Helper()
	reply, err := s.send(command...)
	require.NoError(s.t, err, "%v", command)
	return reply
}

// WaitForReply repeats a command until its reply contains expected.
func (s *Server) WaitForReply(expected string, command ...any) {
	s.t.Helper()
	s.waitUntil(func(reply string) bool { return strings.Contains(reply, expected) }, command...)
}

func (s *Server) waitUntil(isExpected func(reply string) bool, command ...any) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(10 * time.Millisecond) {
		reply, err := s.send(command...)
		if err == nil && isExpected(reply) {
			return
		}
		require.True(s.t, time.Now().Before(deadline), "timed out on %v at %s; the last reply was %q, %v", command, s.Addr, reply, err)
	}
}

func splitAddress(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(address)
	return host, port
}
