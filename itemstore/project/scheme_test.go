package project_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/jsonl"
)

func init() {
	registerDirectoryScheme("shared", driver.MultiProcess)
	registerDirectoryScheme("owned", driver.SingleProcess)
	registerDirectoryScheme("volatile", driver.InMemory)
}

// registerDirectoryScheme registers "scheme:token@directory". Its opener refuses
// a location without a token, and so refuses the location's own Name.
func registerDirectoryScheme(scheme string, sharing driver.Sharing) {
	driver.Register(scheme, func(text string, _ driver.Kind) (driver.Location, error) {
		_, directory, hasToken := strings.Cut(text, "@")
		if !hasToken {
			return driver.Location{}, fs.ErrPermission
		}
		openCatalog := func(context.Context, driver.Options) (driver.Catalog, error) { return jsonl.OpenCatalog(directory) }
		return driver.Location{Name: scheme + ":" + directory, Path: directory, Sharing: sharing, OpenCatalog: openCatalog}, nil
	})
}

func TestBackend_RegisteredScheme(t *testing.T) {
	root, directory := createRoot(t), createTempDirectory(t)
	backend := "shared:secret@" + directory
	seedStore(t, root, backend, "team/jobs", "a")
	marker, err := os.ReadFile(getStorePath(root, "team", "jobs", "items.location"))
	require.NoError(t, err)
	assert.Equal(t, "shared:"+directory+"\n", string(marker))

	for _, hostRoot := range []string{root, createRoot(t)} {
		p := openProject(t, hostRoot, project.Backend(backend))
		infos, err := p.Stores(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []project.Info{{Name: "team/jobs", Backend: "shared", Location: "shared:" + directory}}, infos)
		assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, p, "team/jobs")))
	}
	mock := openProject(t, root, project.Backend(backend), project.Mock())
	assert.Equal(t, []string{"a"}, listTitles(t, openStore(t, mock, "team/jobs")))

	for _, other := range []string{"json", "shared:secret@" + createTempDirectory(t)} {
		_, err = openProject(t, root, project.Backend(other)).Store(t.Context(), "team/jobs")
		require.ErrorIs(t, err, project.ErrBackend)
	}
}

func TestBackend_RefusesUnsharedLocations(t *testing.T) {
	directory := createTempDirectory(t)
	for backend, reason := range map[string]string{
		"owned:t@" + directory:    "one process at a time",
		"volatile:t@" + directory: "ends with the process",
		"shared:t@data":           "must be absolute",
		"postgres://db?prefix=p":  `import _ "github.com/agentstorage/agentstorage/postgres"`,
	} {
		_, err := project.Open(createRoot(t), project.Backend(backend))
		require.ErrorIs(t, err, itemstore.ErrInvalid)
		assert.ErrorContains(t, err, reason)
	}
}

func TestMarker_UnregisteredScheme(t *testing.T) {
	root := createRoot(t)
	markerPath := getStorePath(root, "jobs", "items.location")
	writeFile(t, markerPath, "postgres://db:5432/app?prefix=news\n")
	p := openProject(t, root)
	_, err := p.Store(t.Context(), "jobs")
	require.ErrorIs(t, err, project.ErrBackend)
	assert.ErrorContains(t, err, markerPath)
	assert.ErrorContains(t, err, "agentstorage/postgres")
	assert.NoFileExists(t, filepath.Join(filepath.Dir(markerPath), "items.json"))

	infos, err := p.Stores(t.Context())
	require.NoError(t, err)
	require.Len(t, infos, 1)
	assert.ErrorIs(t, infos[0].Err, project.ErrBackend)
}
