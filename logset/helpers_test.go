package logset_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/logset"
)

type entry = agentstorage.Entry

// A testBackend creates locations for sets.
type testBackend struct {
	name string
	// start returns a function that gives a new, empty location each time.
	start func(t testing.TB) func(t testing.TB) testLocation
}

type testLocation struct {
	url string
	// readStored returns every file or key with its content. It is nil in memory.
	readStored func() map[string][]byte
}

var (
	memBackend = testBackend{"mem", func(testing.TB) func(testing.TB) testLocation {
		return func(testing.TB) testLocation { return testLocation{url: "mem:"} }
	}}
	directoryBackend = testBackend{"directory", func(testing.TB) func(testing.TB) testLocation {
		return func(t testing.TB) testLocation {
			parent := t.TempDir()
			return testLocation{filepath.Join(parent, "chats"), func() map[string][]byte { return readFiles(t, parent) }}
		}
	}}
	boltBackend = testBackend{"bolt", func(testing.TB) func(testing.TB) testLocation {
		return func(t testing.TB) testLocation {
			parent := t.TempDir()
			return testLocation{"bolt:" + filepath.Join(parent, "chats.db"), func() map[string][]byte { return readFiles(t, parent) }}
		}
	}}
	redisBackend = testBackend{"redis", startRedis}

	allBackends          = []testBackend{memBackend, directoryBackend, boltBackend, redisBackend}
	persistentBackends   = allBackends[1:]
	multiProcessBackends = []testBackend{directoryBackend, redisBackend}
)

// startRedis gives each location a prefix of its own.
func startRedis(t testing.TB) func(testing.TB) testLocation {
	server := redistest.Start(t)
	client, locationCount := server.Client(), 0
	return func(t testing.TB) testLocation {
		locationCount++
		prefix := fmt.Sprintf("set-%d-", locationCount)
		return testLocation{server.URL + "?prefix=" + prefix, func() map[string][]byte {
			keys, err := client.Keys(t.Context(), "*"+prefix+"*").Result()
			require.NoError(t, err)
			stored := map[string][]byte{}
			for _, key := range keys {
				// Each command fails, and so adds nothing, on a key of another type.
				stored[key] = fmt.Append(nil, client.Get(t.Context(), key).Val(), client.HGetAll(t.Context(), key).Val())
			}
			return stored
		}}
	}
}

func readFiles(t testing.TB, directory string) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(directory, func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

// findStored returns the files or keys that contain text.
func (l testLocation) findStored(text string) (names []string) {
	for name, content := range l.readStored() {
		if bytes.Contains(content, []byte(text)) {
			names = append(names, name)
		}
	}
	return names
}

func runOnBackends(t *testing.T, backends []testBackend, test func(t *testing.T, location testLocation)) {
	t.Parallel()
	for _, backend := range backends {
		t.Run(backend.name, func(t *testing.T) {
			t.Parallel()
			test(t, backend.start(t)(t))
		})
	}
}

func openSet[T any](t testing.TB, url string, opts ...logset.Option) *logset.Set[T] {
	t.Helper()
	set, err := logset.Open[T](t.Context(), url, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func withKeys(t testing.TB, currentKey []byte, olderKeys ...[]byte) logset.Option {
	keys, err := encrypt.NewKeyring(currentKey, olderKeys...)
	require.NoError(t, err)
	return logset.Transform(keys)
}

func getLog[T any](t testing.TB, set *logset.Set[T], id string) agentstorage.Log[T] {
	t.Helper()
	log, err := set.Log(id)
	require.NoError(t, err)
	return log
}

func appendItems[T any](t testing.TB, set *logset.Set[T], id string, items ...T) {
	t.Helper()
	require.NoError(t, getLog(t, set, id).Append(t.Context(), items...))
}

func readItems[T any](t testing.TB, set *logset.Set[T], id string) []T {
	t.Helper()
	items, err := getLog(t, set, id).Read(t.Context())
	require.NoError(t, err)
	return items
}

func setTitle[T any](t testing.TB, set *logset.Set[T], id, title string) {
	t.Helper()
	require.NoError(t, set.SetMetadata(t.Context(), id, map[string]any{"title": title}))
}

func getInfo[T any](t testing.TB, set *logset.Set[T], id string) logset.Info {
	t.Helper()
	info, err := set.Stat(t.Context(), id)
	require.NoError(t, err)
	return info
}

func listIDs[T any](t testing.TB, set *logset.Set[T], prefix string) (ids []string) {
	t.Helper()
	for info, err := range set.List(t.Context(), prefix) {
		require.NoError(t, err)
		ids = append(ids, info.ID)
	}
	return ids
}

// waitForClockTick returns once what has been written is older than the current
// time, even on a backend that keeps milliseconds.
func waitForClockTick() {
	for start := time.Now(); time.Since(start) < 3*time.Millisecond; {
		runtime.Gosched()
	}
}
