package encrypt_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

func TestItemStore_NoFileHoldsPlaintext(t *testing.T) {
	ctx, directory := t.Context(), t.TempDir()
	log, err := jsonl.Open[itemstore.Record](filepath.Join(directory, "items.jsonl"))
	require.NoError(t, err)
	defer log.Close()
	openStore := func() *itemstore.Store {
		secure, err := agentstorage.WithTransform(log, newKeyring(t, newKey))
		require.NoError(t, err)
		store, err := itemstore.New(ctx, secure)
		require.NoError(t, err)
		return store
	}
	store := openStore()
	// A plain store of this size gets a checkpoint file.
	item, err := store.Create(ctx, itemstore.Draft{Title: "top secret", Data: map[string]any{"text": strings.Repeat("top secret ", 100_000)}})
	require.NoError(t, err)
	require.NoError(t, store.Compact(ctx))
	require.NoError(t, store.Close())

	files, err := os.ReadDir(directory)
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(directory, file.Name()))
		require.NoError(t, err)
		assert.False(t, strings.Contains(string(content), "top secret"), file.Name())
	}

	store = openStore()
	defer store.Close()
	item, err = store.Get(ctx, item.ID)
	require.NoError(t, err)
	assert.Equal(t, "top secret", item.Title)

	keyless, err := itemstore.New(ctx, log)
	if err == nil {
		defer keyless.Close()
		_, err = keyless.Get(ctx, item.ID)
	}
	assert.ErrorIs(t, err, agentstorage.ErrEncrypted)
}
