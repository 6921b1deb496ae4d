package logset_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/mem"
)

func TestTransform_StoresNoPlaintextAndNeedsTheKey(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		ctx, key := t.Context(), encrypt.GenerateKey()
		set := openSet[string](t, location.url, withKeys(t, key))
		appendItems(t, set, "titled", "top secret")
		appendItems(t, set, "untitled", "top secret")
		setTitle(t, set, "titled", "top secret")
		setTitle(t, set, "empty", "top secret")
		require.NoError(t, agentstorage.CopyN(ctx, getLog(t, set, "fork"), getLog(t, set, "titled"), 1))
		require.NoError(t, set.Close())
		assert.Empty(t, location.findStored("top secret"))

		for expected, opts := range map[error][]logset.Option{agentstorage.ErrEncrypted: nil, encrypt.ErrWrongKey: {withKeys(t, encrypt.GenerateKey())}} {
			set := openSet[string](t, location.url, opts...)
			log := getLog(t, set, "untitled")
			_, readErr := log.Read(ctx)
			_, tailErr := agentstorage.Tail(ctx, log, 1)
			_, appendIfErr := agentstorage.AppendIf(ctx, log, agentstorage.End, "lost")
			_, statErr := set.Stat(ctx, "titled")
			_, listErr := set.ListPage(ctx, logset.Query{})
			metadataErr := set.SetMetadata(ctx, "untitled", map[string]any{"title": "lost"})
			emptyErr := getLog(t, set, "empty").Append(ctx, "lost")
			for i, err := range []error{readErr, tailErr, appendIfErr, statErr, listErr, metadataErr, emptyErr, log.Append(ctx, "lost")} {
				assert.ErrorIs(t, err, expected, "call %d", i)
			}
			require.NoError(t, set.Close())
		}

		set = openSet[string](t, location.url, withKeys(t, key))
		assert.Equal(t, []string{"top secret"}, readItems(t, set, "untitled"))
		assert.Equal(t, []string{"top secret"}, readItems(t, set, "fork"))
		assert.Equal(t, `{"title":"top secret"}`, string(getInfo(t, set, "titled").Metadata))
		assert.Nil(t, getInfo(t, set, "untitled").Metadata)
	})
}

func TestTransform_BindsEntriesToLogID(t *testing.T) {
	directory := t.TempDir()
	keys, err := encrypt.NewKeyring(encrypt.GenerateKey())
	require.NoError(t, err)
	set := openSet[string](t, directory, logset.Transform(keys))
	appendItems(t, set, "a", "secret")
	require.NoError(t, os.WriteFile(filepath.Join(directory, "b.jsonl"), readFiles(t, directory)[filepath.Join(directory, "a.jsonl")], 0o600))
	_, err = getLog(t, set, "b").Read(t.Context())
	assert.ErrorIs(t, err, agentstorage.ErrCorrupt)

	// A transform over one log of a plain set binds entries in the same way.
	plainLog := getLog(t, openSet[string](t, directory), "a")
	view, err := agentstorage.WithTransform(plainLog, keys)
	require.NoError(t, err)
	require.NoError(t, view.Append(t.Context(), "second"))
	assert.ErrorIs(t, plainLog.Append(t.Context(), "lost"), agentstorage.ErrEncrypted)
	assert.Equal(t, []string{"secret", "second"}, readItems(t, set, "a"))
}

func TestRotateKeys_RetiresOldKey(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		oldKey, newKey := encrypt.GenerateKey(), encrypt.GenerateKey()
		set := openSet[string](t, location.url, withKeys(t, oldKey))
		appendItems(t, set, "mixed", "old")
		setTitle(t, set, "empty", "title")
		require.NoError(t, set.Close())

		set = openSet[string](t, location.url, withKeys(t, newKey, oldKey))
		appendItems(t, set, "mixed", "new")
		appendItems(t, set, "current", "new")
		for _, step := range []struct {
			prefix   string
			expected int
		}{{"m", 1}, {"", 1}, {"", 0}} {
			rotated, err := set.RotateKeys(t.Context(), logset.Prefix(step.prefix))
			require.NoError(t, err)
			assert.Equal(t, step.expected, rotated)
		}
		require.NoError(t, set.Close())

		set = openSet[string](t, location.url, withKeys(t, newKey))
		assert.Equal(t, []string{"old", "new"}, readItems(t, set, "mixed"))
		assert.Equal(t, `{"title":"title"}`, string(getInfo(t, set, "empty").Metadata))
	})
}

func TestRotateKeys_KeepsAgeOfLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catalog, oldKey := mem.NewCatalog(), encrypt.GenerateKey()
		set, err := logset.New[int](catalog, withKeys(t, oldKey))
		require.NoError(t, err)
		appendItems(t, set, "a", 1)
		written := time.Now()
		time.Sleep(24 * time.Hour)

		set, err = logset.New[int](catalog, withKeys(t, encrypt.GenerateKey(), oldKey))
		require.NoError(t, err)
		_, err = set.RotateKeys(t.Context())
		require.NoError(t, err)
		assert.Equal(t, time.Second, getInfo(t, set, "a").Modified.Sub(written))
	})
}

func TestRotateKeys_NeedsCipher(t *testing.T) {
	_, err := openSet[int](t, "mem:").RotateKeys(t.Context())
	assert.ErrorIs(t, err, fs.ErrInvalid)
}

func TestSet_WithoutKeyCreatesNoLogInEncryptedSet(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		ctx, keys := t.Context(), withKeys(t, encrypt.GenerateKey())
		encrypted := openSet[string](t, location.url, keys)
		appendItems(t, encrypted, "cleared", "secret")
		require.NoError(t, getLog(t, encrypted, "cleared").Clear(ctx))
		appendItems(t, encrypted, "full", "secret")
		source := openSet[string](t, "mem:")
		appendItems(t, source, "copied", "plaintext")

		set := openSet[string](t, location.url)
		_, appendIfErr := agentstorage.AppendIf(ctx, getLog(t, set, "new"), agentstorage.Start, "plaintext")
		_, copyErr := logset.Copy(ctx, set, source)
		for i, err := range []error{
			appendIfErr, copyErr,
			getLog(t, set, "new").Append(ctx, "plaintext"),
			getLog(t, set, "cleared").Append(ctx, "plaintext"),
			agentstorage.Copy(ctx, getLog(t, set, "new"), getLog(t, source, "copied")),
			set.SetMetadata(ctx, "new", map[string]any{"title": "plaintext"}),
		} {
			assert.ErrorIs(t, err, agentstorage.ErrEncrypted, "call %d", i)
		}
		assert.Empty(t, location.findStored("plaintext"))
		assert.Equal(t, []string{"cleared", "full"}, listIDs(t, encrypted, ""))

		require.NoError(t, set.Remove(ctx, "full"))
		appendItems(t, set, "new", "plaintext")
	})
}

func TestSet_WithWrongKeyCreatesNoLog(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		ctx, key := t.Context(), encrypt.GenerateKey()
		encrypted := openSet[string](t, location.url, withKeys(t, key))
		appendItems(t, encrypted, "first", "secret")
		source := openSet[string](t, "mem:")
		appendItems(t, source, "copied", "lost")

		set := openSet[string](t, location.url, withKeys(t, encrypt.GenerateKey()))
		_, copyErr := logset.Copy(ctx, set, source)
		for i, err := range []error{
			copyErr,
			getLog(t, set, "new").Append(ctx, "lost"),
			set.SetMetadata(ctx, "titled", map[string]any{"title": "lost"}),
		} {
			assert.ErrorIs(t, err, encrypt.ErrWrongKey, "call %d", i)
		}
		assert.Equal(t, []string{"first"}, listIDs(t, encrypted, ""))
		appendItems(t, openSet[string](t, location.url, withKeys(t, encrypt.GenerateKey(), key)), "new", "secret")
	})
}

func TestKeyPrefix_AllowsKeyForEachUser(t *testing.T) {
	ctx, directory, key := t.Context(), t.TempDir(), encrypt.GenerateKey()
	for i := range 10 { // more than the key check samples
		appendItems(t, openSet[int](t, directory, withKeys(t, encrypt.GenerateKey()), logset.KeyPrefix(fmt.Sprint(i, "/"))), fmt.Sprint(i, "/chat"), i)
	}
	set := openSet[int](t, directory, withKeys(t, key), logset.KeyPrefix("user/"))
	require.ErrorIs(t, getLog(t, set, "other/chat").Append(ctx, 1), fs.ErrInvalid)
	appendItems(t, set, "user/chat", 1)
	setTitle(t, set, "user/titled", "title")
	require.ErrorIs(t, getLog(t, set, "other/chat").Append(ctx, 1), fs.ErrInvalid)

	wrongKeySet := openSet[int](t, directory, withKeys(t, encrypt.GenerateKey()), logset.KeyPrefix("user/"))
	require.ErrorIs(t, getLog(t, wrongKeySet, "user/new").Append(ctx, 1), encrypt.ErrWrongKey)
	for _, existingID := range []string{"user/chat", "user/titled"} { // these need no KeyPrefix
		appendItems(t, openSet[int](t, directory, withKeys(t, key)), existingID, 2)
	}
}

func TestSet_WithoutKeyWritesBesidePlainLog(t *testing.T) {
	directory := t.TempDir()
	appendItems(t, openSet[int](t, directory), "plain", 1)
	appendItems(t, openSet[int](t, directory, withKeys(t, encrypt.GenerateKey())), "encrypted", 1)
	appendItems(t, openSet[int](t, directory), "new", 1)
	assert.Equal(t, []int{1}, readItems(t, openSet[int](t, directory), "new"))
}

func TestRotateKeys_ReportsWriterWithOlderKey(t *testing.T) {
	for name, write := range map[string]func(*testing.T, *logset.Set[int]){
		"rotated log": func(t *testing.T, set *logset.Set[int]) { appendItems(t, set, "a", 2) },
		"new log":     func(t *testing.T, set *logset.Set[int]) { appendItems(t, set, "new", 2) },
		"metadata":    func(t *testing.T, set *logset.Set[int]) { setTitle(t, set, "a", "title") },
	} {
		for _, isWriterUpdated := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				catalog, oldKey, newKey := mem.NewCatalog(), encrypt.GenerateKey(), encrypt.GenerateKey()
				writer, err := logset.New[int](catalog, withKeys(t, oldKey, newKey))
				require.NoError(t, err)
				set, err := logset.New[int](catalog, withKeys(t, newKey, oldKey))
				require.NoError(t, err)
				appendItems(t, writer, "a", 1)
				time.Sleep(time.Hour)
				expected := agentstorage.ErrConflict
				if isWriterUpdated {
					writer, expected = set, nil
				}

				_, err = set.RotateKeys(t.Context(), logset.OnLog(func(logset.Info) { write(t, writer) }))
				assert.ErrorIs(t, err, expected, name)
				_, err = set.RotateKeys(t.Context())
				assert.NoError(t, err, name)
			})
		}
	}
}

// A callbackCipher calls beforeReencrypt for each value that is rotated.
type callbackCipher struct {
	agentstorage.Cipher
	beforeReencrypt func()
}

func (c callbackCipher) Reencrypt(scope agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	c.beforeReencrypt()
	return c.Cipher.Reencrypt(scope, stored)
}

func TestRotateKeys_RepeatedEntryKeepsLogActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catalog, oldKey := mem.NewCatalog(), encrypt.GenerateKey()
		writer, err := logset.New[int](catalog, withKeys(t, oldKey))
		require.NoError(t, err)
		appendItems(t, writer, "a", 1)
		time.Sleep(24 * time.Hour)

		keys, err := encrypt.NewKeyring(encrypt.GenerateKey(), oldKey)
		require.NoError(t, err)
		writer, err = logset.New[int](catalog, logset.Transform(keys))
		require.NoError(t, err)
		set, err := logset.New[int](catalog, logset.Transform(callbackCipher{keys, sync.OnceFunc(func() { appendItems(t, writer, "a", 1) })}))
		require.NoError(t, err)
		_, err = set.RotateKeys(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{1, 1}, readItems(t, set, "a"))
		assert.Zero(t, time.Since(getInfo(t, set, "a").Modified))
	})
}
