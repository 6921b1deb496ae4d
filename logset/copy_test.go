package logset_test

import (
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
)

func requireCopied[T any](t *testing.T, expected int, destination, source *logset.Set[T], opts ...logset.BulkOption) {
	t.Helper()
	copied, err := logset.Copy(t.Context(), destination, source, opts...)
	require.NoError(t, err)
	require.Equal(t, expected, copied)
}

func assertSameLogs[T any](t *testing.T, destination, source *logset.Set[T], ids ...string) {
	t.Helper()
	for _, id := range ids {
		expected, actual := getInfo(t, source, id), getInfo(t, destination, id)
		assert.WithinDuration(t, expected.Modified, actual.Modified, time.Microsecond, id)
		assert.Equal(t, expected.Metadata, actual.Metadata, id)
		assert.Equal(t, readItems(t, source, id), readItems(t, destination, id), id)
	}
}

func TestCopy_IsIncremental(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		source, destination := openSet[string](t, t.TempDir()), openSet[string](t, location.url)
		appendItems(t, source, "u/a", "1", "2")
		appendItems(t, source, "u/b", "1")
		appendItems(t, source, "other", "1")
		setTitle(t, source, "u/a", "A")
		setTitle(t, source, "u/empty", "E")
		requireCopied(t, 3, destination, source, logset.Prefix("u/"))
		requireCopied(t, 1, destination, source)
		requireCopied(t, 0, destination, source)
		_, end, err := getLog(t, destination, "u/a").Snapshot(t.Context())
		require.NoError(t, err)

		appendItems(t, source, "u/a", slices.Repeat([]string{strings.Repeat("x", 600<<10)}, 3)...)
		setTitle(t, source, "u/b", "B")
		require.NoError(t, source.Remove(t.Context(), "other"))
		requireCopied(t, 2, destination, source)
		assertSameLogs(t, destination, source, "u/a", "u/b", "u/empty")
		assert.Equal(t, []string{"1"}, readItems(t, destination, "other"), "a copy never deletes")
		_, err = agentstorage.ReadBefore(t.Context(), getLog(t, destination, "u/a"), end, 1)
		assert.NoError(t, err, "the destination was appended to, not replaced")

		restored := openSet[string](t, "mem:")
		requireCopied(t, 4, restored, destination)
		assertSameLogs(t, restored, source, "u/a", "u/b", "u/empty")
	})
}

func TestCopy_DivergedLogNeedsOverwrite(t *testing.T) {
	ctx, source, destination := t.Context(), openSet[string](t, "mem:"), openSet[string](t, "mem:")
	ids := []string{"cleared", "extended", "rewritten", "unchanged"}
	for _, id := range ids {
		appendItems(t, source, id, "secret", "last")
	}
	requireCopied(t, 4, destination, source)
	waitForClockTick()
	require.NoError(t, getLog(t, source, "cleared").Clear(ctx))
	appendItems(t, destination, "extended", "only here")
	_, err := agentstorage.Rewrite(ctx, getLog(t, source, "rewritten"), dropEntry(`"secret"`))
	require.NoError(t, err)
	appendItems(t, source, "new", "1")

	copied, err := logset.Copy(ctx, destination, source)
	assert.Equal(t, 1, copied)
	assert.ErrorIs(t, err, agentstorage.ErrConflict)
	assert.ErrorContains(t, err, "skipped 3 of the logs")
	assert.Equal(t, []string{"secret", "last", "only here"}, readItems(t, destination, "extended"))

	requireCopied(t, 3, destination, source, logset.Overwrite())
	assertSameLogs(t, destination, source, ids...)
}

func TestCopy_BesideWriter(t *testing.T) {
	source, destination := openSet[int](t, "mem:"), openSet[int](t, "mem:")
	log, done := getLog(t, source, "a"), make(chan struct{})
	go func() {
		defer close(done)
		for i := range 2000 {
			assert.NoError(t, log.Append(t.Context(), i))
		}
	}()
	for isDone := false; !isDone; {
		select {
		case <-done:
			isDone = true
		default:
		}
		_, err := logset.Copy(t.Context(), destination, source)
		require.NoError(t, err)
	}
	assertSameLogs(t, destination, source, "a")
}

func TestCopy_ForeignAndCorruptFiles(t *testing.T) {
	directory := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(directory, "corrupt.jsonl"), []byte("1\nnot JSON\n2\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(directory, "spaced.jsonl"), []byte("[1, 2]\n[3, 4]\n"), 0o600))
	source, destination := openSet[any](t, directory), openSet[any](t, "mem:")
	for range 2 {
		copied, err := logset.Copy(t.Context(), destination, source)
		assert.ErrorIs(t, err, agentstorage.ErrCorrupt)
		assert.NotErrorIs(t, err, agentstorage.ErrConflict)
		assert.Equal(t, 1, copied)
		assert.Equal(t, []string{"spaced"}, listIDs(t, destination, ""))
		appendItems[any](t, source, "spaced", 5)
	}
}

func TestCopy_ToPlainSetNeedsOption(t *testing.T) {
	plain, decrypted := openSet[string](t, "mem:"), openSet[string](t, "mem:")
	first, second := openSet[string](t, "mem:", withKeys(t, encrypt.GenerateKey())), openSet[string](t, "mem:", withKeys(t, encrypt.GenerateKey()))
	appendItems(t, plain, "a", "secret")
	setTitle(t, plain, "a", "title")
	requireCopied(t, 1, first, plain)
	requireCopied(t, 1, second, first)
	requireCopied(t, 0, second, first)

	_, err := logset.Copy(t.Context(), decrypted, second)
	assert.ErrorIs(t, err, fs.ErrInvalid)
	assert.ErrorIs(t, agentstorage.Copy(t.Context(), getLog(t, decrypted, "a"), getLog(t, second, "a")), fs.ErrInvalid)
	assert.Empty(t, listIDs(t, decrypted, ""))
	requireCopied(t, 1, decrypted, second, logset.AllowPlaintext())
	assertSameLogs(t, decrypted, plain, "a")
}
