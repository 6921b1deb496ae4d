package logset_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/mem"
)

func TestSet_InvalidID(t *testing.T) {
	set := openSet[int](t, "mem:")
	for id, expected := range map[string]string{"": "empty", strings.Repeat("x", 513): "513 bytes long, and the limit is 512", "\xff": "not UTF-8"} {
		_, logErr := set.Log(id)
		_, statErr := set.Stat(t.Context(), id)
		for _, err := range []error{logErr, statErr, set.Remove(t.Context(), id), set.SetMetadata(t.Context(), id, nil)} {
			assert.ErrorIs(t, err, fs.ErrInvalid)
			assert.ErrorContains(t, err, expected)
		}
	}
}

func TestOpen_InvalidArguments(t *testing.T) {
	keys := withKeys(t, encrypt.GenerateKey())
	for expected, opts := range map[string][]logset.Option{
		"CacheBudget must be >= 0, got -1": {logset.CacheBudget(-1)},
		"MaxEntrySize must be > 0, got 0":  {logset.MaxEntrySize(0)},
		"LockTimeout must be > 0, got 0s":  {logset.LockTimeout(0)},
		"Logger must not be nil":           {logset.Logger(nil)},
		"Transform must not be nil":        {logset.Transform(nil)},
		"at most once":                     {keys, keys},
	} {
		_, openErr := logset.Open[int](t.Context(), "mem:", opts...)
		_, logErr := logset.OpenLog[int](t.Context(), "mem:", opts...)
		_, newErr := logset.New[int](mem.NewCatalog(), opts...)
		for _, err := range []error{openErr, logErr, newErr} {
			assert.ErrorIs(t, err, fs.ErrInvalid)
			assert.ErrorContains(t, err, expected)
		}
	}
	for url, expected := range map[string]string{"mem:name": "no name", "postgres://db/app": "import _", "bolt:x.db?prefx=p": "prefx"} {
		_, err := logset.Open[int](t.Context(), url)
		assert.ErrorIs(t, err, fs.ErrInvalid)
		assert.ErrorContains(t, err, expected)
	}
	_, err := logset.New[int](nil)
	assert.ErrorIs(t, err, fs.ErrInvalid)
}

func TestNew_BorrowsCatalog(t *testing.T) {
	catalog := mem.NewCatalog()
	for _, expected := range [][]int{{1}, {1, 1}} {
		set, err := logset.New[int](catalog)
		require.NoError(t, err)
		appendItems(t, set, "a", 1)
		assert.Equal(t, expected, readItems(t, set, "a"))
		require.NoError(t, set.Close())
	}
}

func TestOpenLog_EveryBackend(t *testing.T) {
	directory := t.TempDir()
	for _, url := range []string{
		filepath.Join(directory, "a.jsonl"), filepath.Join(directory, "a.json"), boltBackend.start(t)(t).url, redisBackend.start(t)(t).url,
	} {
		ctx, keys := t.Context(), withKeys(t, encrypt.GenerateKey())
		_, err := logset.OpenLog[string](ctx, url, logset.MustExist())
		require.ErrorIs(t, err, fs.ErrNotExist, url)

		log, err := logset.OpenLog[string](ctx, url, keys)
		require.NoError(t, err)
		require.NoError(t, log.Append(ctx, "secret"))
		require.NoError(t, log.Close())
		assert.ErrorIs(t, log.Append(ctx, "late"), agentstorage.ErrClosed)

		log, err = logset.OpenLog[string](ctx, url)
		require.NoError(t, err)
		assert.ErrorIs(t, log.Append(ctx, "plaintext"), agentstorage.ErrEncrypted)
		require.NoError(t, log.Close())

		log, err = logset.OpenLog[string](ctx, url, keys, logset.MustExist(), logset.ReadOnly())
		require.NoError(t, err)
		assert.ErrorIs(t, log.Clear(ctx), fs.ErrPermission)
		items, err := log.Read(ctx)
		require.NoError(t, err)
		assert.Equal(t, []string{"secret"}, items)
		require.NoError(t, log.Close())
	}
}

func TestSet_ReadOnlyRefusesWrites(t *testing.T) {
	ctx, directory := t.Context(), t.TempDir()
	appendItems(t, openSet[int](t, directory), "a", 1)
	before := readFiles(t, directory)
	set := openSet[int](t, directory, logset.ReadOnly())
	log := getLog(t, set, "a")
	_, appendErr := agentstorage.AppendIf(ctx, log, agentstorage.End, 2)
	_, pruneErr := set.Prune(ctx, time.Nanosecond)
	for _, err := range []error{appendErr, pruneErr, log.Append(ctx, 2), log.Clear(ctx), set.Remove(ctx, "a"), set.SetMetadata(ctx, "a", nil)} {
		assert.ErrorIs(t, err, fs.ErrPermission)
	}
	assert.Equal(t, []int{1}, readItems(t, set, "a"))
	assert.Equal(t, before, readFiles(t, directory))
}

func TestSet_RemoveLeavesNothingStored(t *testing.T) {
	runOnBackends(t, multiProcessBackends, func(t *testing.T, location testLocation) {
		set, other := openSet[int](t, location.url), openSet[int](t, location.url)
		for _, id := range []string{"a", strings.Repeat("a", 512)} {
			assert.Empty(t, readItems(t, set, id))
			require.NoError(t, getLog(t, set, id).Clear(t.Context()))
			assert.Empty(t, location.readStored(), "reading and clearing create nothing")

			appendItems(t, set, id, make([]int, 250)...)
			setTitle(t, set, id, "title")
			assert.Len(t, readItems(t, set, id), 250)
			require.NoError(t, other.Remove(t.Context(), id))
			assert.Empty(t, location.readStored())
			assert.Empty(t, readItems(t, set, id), "the removal reaches another set's cache")
		}
	})
}

func TestSet_CancelAndClose(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		set := openSet[int](t, location.url)
		log := getLog(t, set, "a")
		require.NoError(t, log.Append(t.Context(), 1))
		callEveryMethod := func(ctx context.Context) []error {
			_, readErr := log.Read(ctx)
			_, pruneErr := set.Prune(ctx, time.Nanosecond)
			_, statErr := set.Stat(ctx, "a")
			_, pageErr := set.ListPage(ctx, logset.Query{})
			_, copyErr := logset.Copy(ctx, openSet[int](t, "mem:"), set)
			var listErr error
			for _, err := range set.List(ctx, "") {
				listErr = err
			}
			return []error{
				readErr, pruneErr, statErr, pageErr, copyErr, listErr,
				log.Append(ctx, 2), log.Clear(ctx), set.Remove(ctx, "a"), set.SetMetadata(ctx, "a", nil),
			}
		}
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		for _, err := range callEveryMethod(canceled) {
			assert.ErrorIs(t, err, context.Canceled)
		}

		events := make(chan error)
		go func() {
			for _, err := range agentstorage.Follow(t.Context(), log, agentstorage.Start) {
				events <- err
			}
		}()
		require.NoError(t, <-events)
		require.NoError(t, set.Close())
		_, logErr := set.Log("a")
		for _, err := range append(callEveryMethod(t.Context()), logErr, <-events) {
			assert.ErrorIs(t, err, agentstorage.ErrClosed)
		}
	})
}

// A marshalCounter shows whether an oversized value was encoded before it was refused.
type marshalCounter struct{ count *int }

func (m marshalCounter) MarshalJSON() ([]byte, error) {
	*m.count++
	return []byte("0"), nil
}

func TestLog_RefusesOversizedValueBeforeEncodingIt(t *testing.T) {
	log := getLog(t, openSet[[]any](t, "mem:", logset.MaxEntrySize(100)), "a")
	marshalCount := 0
	_, err := agentstorage.AppendIf(t.Context(), log, agentstorage.Start, []any{strings.Repeat("x", 200), marshalCounter{&marshalCount}})
	assert.ErrorIs(t, err, agentstorage.ErrTooLarge)
	assert.Zero(t, marshalCount)
}

func TestRewrite_ErasesOldBytes(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		set := openSet[string](t, location.url)
		// The log outgrows the rewrite's buffer, so the second secret is streamed.
		items := slices.Concat([]string{"kept", "hunter2"}, slices.Repeat([]string{strings.Repeat("x", 512<<10)}, 22), []string{"hunter2", "last"})
		appendItems(t, set, "a", items...)
		require.NotEmpty(t, location.findStored("hunter2"))
		changed, err := agentstorage.Rewrite(t.Context(), getLog(t, set, "a"), dropEntry(`"hunter2"`))
		require.NoError(t, err)
		assert.Equal(t, 2, changed)
		assert.True(t, slices.Equal(slices.DeleteFunc(items, func(item string) bool { return item == "hunter2" }), readItems(t, set, "a")))
		require.NoError(t, set.Close())
		assert.Empty(t, location.findStored("hunter2"))
	})
}

func TestRewrite_KeepsSpacingAndErasesQuarantine(t *testing.T) {
	directory := t.TempDir()
	path := filepath.Join(directory, "a.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(`{"a": 1}`+"\n"+`"hunter2"`+"\n"+`{"b": [1, 2]}`+"\n"), 0o600))
	require.NoError(t, os.WriteFile(path+".damaged", []byte(`"hunter2`), 0o600))
	_, err := agentstorage.Rewrite(t.Context(), getLog(t, openSet[any](t, directory), "a"), dropEntry(`"hunter2"`))
	require.NoError(t, err)
	files := readFiles(t, directory)
	assert.Equal(t, `{"a": 1}`+"\n"+`{"b": [1, 2]}`+"\n", string(files[path]))
	assert.NotContains(t, files, path+".damaged")
}

func dropEntry(text string) func(json.RawMessage) (json.RawMessage, error) {
	return func(stored json.RawMessage) (json.RawMessage, error) {
		if string(stored) == text {
			return nil, nil
		}
		return stored, nil
	}
}
