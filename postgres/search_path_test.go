package postgres_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/logset"
)

func TestOpen_RefusesTablesOfLaterSchema(t *testing.T) {
	sharedURL, sharedSchema := createEmptySchema(t)
	tenantURL, _ := createEmptySchema(t)
	missingURL := postgrestest.Shared(t).URL + "&search_path=missing," + sharedSchema
	requireOpenError(t, missingURL, fs.ErrInvalid, `"missing"`)
	require.NoError(t, getSetLog(t, openSet(t, sharedURL), "chat").Append(t.Context(), "shared"))

	bothURL := tenantURL + "," + sharedSchema
	for _, url := range []string{bothURL, missingURL} {
		requireOpenError(t, url, fs.ErrInvalid, sharedSchema)
		_, err := logset.Open[string](t.Context(), url, logset.ReadOnly())
		require.ErrorIs(t, err, fs.ErrInvalid)
	}

	require.NoError(t, getSetLog(t, openSet(t, tenantURL), "chat").Append(t.Context(), "tenant"))
	requireEntries(t, getSetLog(t, openSet(t, bothURL), "chat"), "tenant")
	requireEntries(t, getSetLog(t, openSet(t, sharedURL), "chat"), "shared")
}

func TestOpen_SearchPathSyntax(t *testing.T) {
	server, name := postgrestest.Shared(t), postgrestest.NewName()
	longName := name + strings.Repeat("x", 70)
	for searchPath, schema := range map[string]string{
		"%22$user%22,%20" + name:           name,
		strings.ToUpper(name) + "-É,other": name + "-É",
		"%22A,%20%22%22" + name + "%22":    `A, ""` + name,
		longName:                           longName,
	} {
		server.Exec(t, `CREATE SCHEMA "`+schema+`"`)
		openSet(t, server.URL+"&search_path="+searchPath)
		server.Exec(t, `SELECT FROM "`+schema+`".agentstorage_logs`)
	}
}

func openProjectStore(t *testing.T, root, url string, opts ...project.Option) (*itemstore.Store, error) {
	t.Helper()
	p, err := project.Open(root, append(opts, project.Backend(url+"&prefix=p"))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p.Store(t.Context(), "jobs")
}

func createProjectRoot(t *testing.T) string {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, ".agentuse"), 0o700))
	return root
}

func TestProject_RefusesAgentInAnotherSchema(t *testing.T) {
	server := postgrestest.Shared(t)
	for name, selectSchema := range map[string]func(t *testing.T, schema string) (url string){
		"options": func(_ *testing.T, schema string) string { return server.URL + "&options=-csearch_path%3D" + schema },
		"PGOPTIONS": func(t *testing.T, schema string) string {
			t.Setenv("PGOPTIONS", "-csearch_path="+schema)
			return server.URL
		},
		"role": func(t *testing.T, schema string) string {
			url, role := createRole(t, server.URL, schema)
			server.Exec(t, fmt.Sprintf(`ALTER ROLE %[1]s SUPERUSER; ALTER ROLE %[1]s SET search_path = %[2]s`, role, schema))
			return url
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := createProjectRoot(t)
			_, schema := createEmptySchema(t)
			_, otherSchema := createEmptySchema(t)
			requireRefusal := func(opts ...project.Option) {
				_, err := openProjectStore(t, root, selectSchema(t, otherSchema), opts...)
				require.ErrorIs(t, err, project.ErrBackend)
				require.ErrorContains(t, err, schema)
				require.ErrorContains(t, err, otherSchema)
			}
			store, err := openProjectStore(t, root, selectSchema(t, schema))
			require.NoError(t, err)
			requireRefusal() // by the pin, since there is no marker yet
			_, err = store.Create(t.Context(), itemstore.Draft{Title: "a"})
			require.NoError(t, err)
			require.NoError(t, store.Close())
			requireRefusal()
			requireRefusal(project.ReadOnly())
			requireRefusal(project.Mock())
			_, err = openProjectStore(t, root, selectSchema(t, schema))
			require.NoError(t, err)
		})
	}
}

func TestProject_AddsSchemaToMarkerWithoutOne(t *testing.T) {
	server, root := postgrestest.Shared(t), createProjectRoot(t)
	_, schema := createEmptySchema(t)
	_, otherSchema := createEmptySchema(t)
	url := server.URL + "&options=-csearch_path%3D"
	store, err := openProjectStore(t, root, url+schema)
	require.NoError(t, err)
	item, err := store.Create(t.Context(), itemstore.Draft{Title: "a"})
	require.NoError(t, err)
	require.NoError(t, store.Close())
	markerPath := filepath.Join(root, ".agentuse", "store", "jobs", "items.location")
	firstLine := "postgres://" + server.Address + "/postgres?prefix=p\n"
	require.NoError(t, os.WriteFile(markerPath, []byte(firstLine), 0o600))

	// A schema that lacks the store is not recorded.
	store, err = openProjectStore(t, root, url+otherSchema)
	require.NoError(t, err)
	require.NoError(t, store.Close())
	for _, opts := range [][]project.Option{{project.ReadOnly()}, nil, nil} {
		store, err = openProjectStore(t, root, url+schema, opts...)
		require.NoError(t, err)
		_, err = store.Get(t.Context(), item.ID)
		require.NoError(t, err)
	}
	marker, err := os.ReadFile(markerPath)
	require.NoError(t, err)
	require.Equal(t, firstLine+"schema "+schema+"\n", string(marker))
}
