// Package postgrestest starts PostgreSQL servers for tests, on loopback.
//
// It uses the binaries in the directory that AGENTSTORAGE_TEST_POSTGRES_BIN
// names, or else those on PATH, or else Debian's newest. Without any it skips
// the test, unless AGENTSTORAGE_TEST_POSTGRES=required makes that a failure.
package postgrestest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// A Server is a running PostgreSQL. Its superuser is postgres and needs no
// password. Every other role must give one.
type Server struct {
	Address string // host:port
	URL     string // of the database postgres, as the superuser

	binDirectory  string
	dataDirectory string
	settings      []string
	process       *process
}

// Start returns a new server, which stops when the test ends. settings are of
// the form "name=value". By default it does not fsync, which loses nothing
// unless the machine stops.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	server := newServer(t, settings)
	t.Cleanup(server.stopAndRemove)
	server.initialize(t)
	return server
}

var shared struct {
	sync.Mutex
	server *Server
}

// Shared returns the one server that the tests of a package share, and must
// not stop. The package's TestMain calls [StopShared].
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.server = newServer(t, nil)
		shared.server.initialize(t)
	}
	return shared.server
}

// StopShared stops the server of [Shared], if there is one, and deletes its files.
func StopShared() {
	shared.Lock()
	defer shared.Unlock()
	if shared.server != nil {
		shared.server.stopAndRemove()
		shared.server = nil
	}
}

func findBinDirectory(t testing.TB) string {
	t.Helper()
	if directory := os.Getenv("AGENTSTORAGE_TEST_POSTGRES_BIN"); directory != "" {
		return directory
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		require.NoError(t, err)
		return filepath.Dir(path)
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb") // the pattern is valid
	if len(paths) == 0 {
		skipUnlessRequired(t, "PostgreSQL")
	}
	return filepath.Dir(slices.Max(paths))
}

func skipUnlessRequired(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("AGENTSTORAGE_TEST_POSTGRES") == "required" {
		t.Fatalf("AGENTSTORAGE_TEST_POSTGRES=required, but %s is not installed", program)
	}
	t.Skipf("%s is not installed", program)
}

func newServer(t testing.TB, settings []string) *Server {
	t.Helper()
	server := &Server{binDirectory: findBinDirectory(t), settings: settings, Address: findFreeAddress(t)}
	server.URL = formatURL(server.Address)
	server.dataDirectory = makeServerDirectory(t)
	return server
}

func formatURL(address string) string {
	return "postgres://postgres@" + address + "/postgres?sslmode=disable"
}

func findFreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// makeServerDirectory avoids t.TempDir, whose parent an unprivileged server cannot enter.
func makeServerDirectory(t testing.TB) string {
	t.Helper()
	directory, err := os.MkdirTemp("", "postgrestest") //nolint:usetesting // see above
	require.NoError(t, err)
	require.NoError(t, chownToServerUser(directory))
	return directory
}

const hostBasedAuthentication = `
host all         postgres 127.0.0.1/32 trust
host replication postgres 127.0.0.1/32 trust
host all         all      127.0.0.1/32 scram-sha-256
`

func (s *Server) initialize(t testing.TB) {
	t.Helper()
	s.runTool(t, "initdb", "--username=postgres", "--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync")
	require.NoError(t, os.WriteFile(filepath.Join(s.dataDirectory, "pg_hba.conf"), []byte(hostBasedAuthentication), 0o600))
	s.Restart(t)
}

func (s *Server) runTool(t testing.TB, name string, arguments ...string) {
	t.Helper()
	output, err := newCommand(filepath.Join(s.binDirectory, name), append(arguments, "--pgdata", s.dataDirectory)...).CombinedOutput()
	require.NoError(t, err, "%s: %s", name, output)
}

// Restart kills the server if it is running, and starts it on the same files and address.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	host, port, _ := net.SplitHostPort(s.Address)
	arguments := []string{"-D", s.dataDirectory, "-h", host, "-p", port}
	for _, setting := range slices.Concat([]string{"unix_socket_directories=", "fsync=off", "dynamic_shared_memory_type=mmap"}, s.settings) {
		arguments = append(arguments, "-c", setting)
	}
	s.process = startProcess(t, s.URL, filepath.Join(s.binDirectory, "postgres"), arguments...)
}

// Kill ends the server as kill -9 does.
func (s *Server) Kill() { s.process.stop(os.Kill) }

func (s *Server) stopAndRemove() {
	s.process.stop(immediateShutdownSignal)
	_ = os.RemoveAll(s.dataDirectory) // a file left in the temporary directory fails no test
}

// StartStandby returns a streaming replica of s, which stops when the test ends.
func (s *Server) StartStandby(t testing.TB) *Server {
	t.Helper()
	standby := newServer(t, s.settings)
	t.Cleanup(standby.stopAndRemove)
	standby.runTool(t, "pg_basebackup", "--dbname", s.URL, "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	standby.Restart(t)
	return standby
}

// Exec runs SQL statements as the superuser.
func (s *Server) Exec(t testing.TB, sql string) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context()) // so that it works in a cleanup
	conn, err := pgx.Connect(ctx, s.URL)
	require.NoError(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	require.NoError(t, err)
}

var nameCount atomic.Int64

// NewName returns an SQL identifier that no other test of the process has.
func NewName() string { return "test" + strconv.FormatInt(nameCount.Add(1), 10) }

// NewLocation returns the server's URL with a new prefix.
func (s *Server) NewLocation() string { return fmt.Sprintf("%s&prefix=%s", s.URL, NewName()) }
