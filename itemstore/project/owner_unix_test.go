//go:build unix

package project_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestStore_RootGivesFilesToProjectOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can create files for another user")
	}
	const ownerID = 4242
	forEachBackend(t, func(t *testing.T, backend, _ string) {
		root := createRoot(t)
		require.NoError(t, os.Mkdir(filepath.Join(root, ".git"), 0o700))
		require.NoError(t, os.Chown(root, ownerID, ownerID))
		for _, mode := range []project.Option{project.Agent("root"), project.Mock()} {
			store := openStore(t, openProject(t, root, project.Backend(backend), mode), "team/jobs")
			_, err := store.Create(t.Context(), itemstore.Draft{Key: "k"})
			require.NoError(t, err)
		}
		for path := range snapshotFiles(t, filepath.Join(root, ".agentuse")) {
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.EqualValues(t, ownerID, info.Sys().(*syscall.Stat_t).Uid, path)
		}
	})
}

func TestStore_OpensOnFullDisk(t *testing.T) {
	root := createRoot(t)
	store := openStore(t, openProject(t, root), "jobs")
	_, err := store.Create(t.Context(), itemstore.Draft{Title: "kept"})
	require.NoError(t, err)
	require.NoError(t, store.Close())
	restore := disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpWrite {
			return syscall.ENOSPC
		}
		return nil
	})
	defer restore()
	assert.Equal(t, []string{"kept"}, listTitles(t, openStore(t, openProject(t, root), "jobs")))
}
