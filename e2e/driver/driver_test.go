package driver_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/logset"
)

func newGobLocation(t *testing.T) string { return "gob:" + filepath.Join(t.TempDir(), "logs.gob") }

func TestCatalog_PassesSuite(t *testing.T) {
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		catalog := gobCatalog{path: filepath.Join(t.TempDir(), "logs.gob")}
		return func() (driver.Catalog, error) { return catalog, nil }
	})
}

func TestScheme_OpensSetAndLog(t *testing.T) {
	ctx, location := t.Context(), newGobLocation(t)
	single, err := logset.OpenLog[string](ctx, location)
	require.NoError(t, err)
	require.NoError(t, single.Append(ctx, "hello"))
	require.NoError(t, single.Close())

	set, err := logset.Open[string](ctx, location)
	require.NoError(t, err)
	defer set.Close()
	log, err := set.Log(driver.DefaultLogID)
	require.NoError(t, err)
	require.NoError(t, log.Append(ctx, "world"))
	entries, err := log.Read(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"hello", "world"}, entries)

	require.NoError(t, set.SetMetadata(ctx, driver.DefaultLogID, map[string]any{"title": "Greeting"}))
	page, err := set.ListPage(ctx, logset.Query{NewestFirst: true, Limit: 10})
	require.NoError(t, err)
	require.Len(t, page.Logs, 1)
	require.JSONEq(t, `{"title":"Greeting"}`, string(page.Logs[0].Metadata))
}

func TestScheme_OpensProjectStore(t *testing.T) {
	ctx, location := t.Context(), newGobLocation(t)
	openProject := func(directory, backend string) *project.Project {
		opened, err := project.Open(directory, project.Backend(backend))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, opened.Close()) })
		return opened
	}
	plannerDirectory := t.TempDir()
	planner, err := openProject(plannerDirectory, location).Store(ctx, "team/work")
	require.NoError(t, err)
	created, err := planner.Create(ctx, itemstore.Draft{Status: "ready"})
	require.NoError(t, err)

	otherHost := openProject(t.TempDir(), location)
	infos, err := otherHost.Stores(ctx)
	require.NoError(t, err)
	require.Equal(t, []project.Info{{Name: "team/work", Backend: "gob", Location: location}}, infos)
	worker, err := otherHost.Store(ctx, "team/work")
	require.NoError(t, err)
	claimed, err := worker.Claim(ctx, itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "ready"}, Patch: itemstore.Patch{Status: "working"}})
	require.NoError(t, err)
	require.Equal(t, created.ID, claimed.ID)

	_, err = openProject(plannerDirectory, "jsonl").Store(ctx, "team/work")
	require.ErrorIs(t, err, project.ErrBackend)
}
