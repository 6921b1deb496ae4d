package postgrestest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const pgBouncerConfig = `
[databases]
postgres = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
`

// StartPgBouncer returns the URL of a PgBouncer in transaction mode in front of
// s. It stops when the test ends.
func (s *Server) StartPgBouncer(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath("pgbouncer")
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian's, which is not on a user's PATH
	}
	if err != nil {
		skipUnlessRequired(t, "pgbouncer")
	}
	directory, address := makeServerDirectory(t), findFreeAddress(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	serverHost, serverPort, _ := net.SplitHostPort(s.Address)
	host, port, _ := net.SplitHostPort(address)
	configPath := filepath.Join(directory, "pgbouncer.ini")
	require.NoError(t, os.WriteFile(configPath, fmt.Appendf(nil, pgBouncerConfig, serverHost, serverPort, host, port), 0o600))
	require.NoError(t, chownToServerUser(configPath))
	process := startProcess(t, formatURL(address), path, configPath)
	t.Cleanup(func() { process.stop(os.Kill) })
	return formatURL(address)
}
