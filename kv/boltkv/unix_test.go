//go:build unix

package boltkv_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func TestOpen_CreatesPrivateFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	dir := t.TempDir()
	log := kvtest.Strings(t, openBackend(t, filepath.Join(dir, "a", "b", "logs.db")))
	require.NoError(t, log.Append(t.Context(), "a"))
	for name, expected := range map[string]fs.FileMode{"a": 0o700, "a/b": 0o700, "a/b/logs.db": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, expected, info.Mode().Perm(), name)
	}
}
