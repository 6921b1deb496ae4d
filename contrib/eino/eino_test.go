package eino_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/contrib/eino"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
	"github.com/agentstorage/agentstorage/logset"
)

var _ adk.CheckPointDeleter = (*eino.CheckPointStore)(nil)

func openSet(t *testing.T, location string, options ...logset.Option) *logset.Set[eino.CheckPoint] {
	set, err := logset.Open[eino.CheckPoint](t.Context(), location, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set
}

func openItemTools(t *testing.T, directory string) (*itemstore.Store, *tools.Set) {
	store, err := itemstore.OpenFile(t.Context(), filepath.Join(directory, "items.json"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	set, err := tools.New(store, "jobs")
	require.NoError(t, err)
	return store, set
}

// requireCheckPoint takes a nil expected for a checkpoint that does not exist.
func requireCheckPoint(t *testing.T, store *eino.CheckPointStore, id string, expected []byte) {
	t.Helper()
	actual, exists, err := store.Get(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, expected != nil, exists)
	require.Equal(t, expected, actual)
}

func TestCheckPointStore_SetGetDelete(t *testing.T) {
	for _, location := range []string{"mem:", t.TempDir(), "bolt:" + filepath.Join(t.TempDir(), "checkpoints.db")} {
		set := openSet(t, location)
		store := eino.NewCheckPointStore(set)
		requireCheckPoint(t, store, "run", nil)
		for _, data := range [][]byte{[]byte("first"), {}, {0, 0xff, '\n'}} {
			require.NoError(t, store.Set(t.Context(), "run", data))
			requireCheckPoint(t, store, "run", data)
		}
		for logID, expectedCount := range map[string]int{eino.LogPrefix + "run": 1, "run": 0} {
			log, err := set.Log(logID)
			require.NoError(t, err)
			entries, err := log.Read(t.Context())
			require.NoError(t, err)
			assert.Len(t, entries, expectedCount)
		}
		require.NoError(t, store.Delete(t.Context(), "run"))
		requireCheckPoint(t, store, "run", nil)
	}
}

func TestCheckPointStore_OversizedCheckPointKeepsPrevious(t *testing.T) {
	store := eino.NewCheckPointStore(openSet(t, t.TempDir(), logset.MaxEntrySize(1<<10)))
	require.NoError(t, store.Set(t.Context(), "run", []byte("small")))
	require.ErrorIs(t, store.Set(t.Context(), "run", make([]byte, 1<<10)), agentstorage.ErrTooLarge)
	requireCheckPoint(t, store, "run", []byte("small"))
}

func TestNewTools_SchemasAreUnchanged(t *testing.T) {
	_, set := openItemTools(t, t.TempDir())
	adapters := eino.NewTools(set)
	for index, expected := range set.Tools() {
		info, err := adapters[index].Info(t.Context())
		require.NoError(t, err)
		parameters, err := info.ToJSONSchema()
		require.NoError(t, err)
		actual, err := json.Marshal(parameters)
		require.NoError(t, err)
		assert.Equal(t, expected.Name, info.Name)
		assert.JSONEq(t, string(expected.Schema), string(actual))
	}
}

func TestNewTools_OnlyCancellationIsAnError(t *testing.T) {
	_, set := openItemTools(t, t.TempDir())
	create := eino.NewTools(set)[0].(tool.InvokableTool)
	result, err := create.InvokableRun(t.Context(), `{"titel":"x"}`)
	require.NoError(t, err)
	assert.Contains(t, result, `"success":false`)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = create.InvokableRun(ctx, `{"title":"x"}`)
	require.ErrorIs(t, err, context.Canceled)
}
