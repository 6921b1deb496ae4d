package logfile_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
)

func TestRead_CreatesNothing(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLogAt(filepath.Join(f.dir, "not", "yet", "log"))
		f.requireEntries(h)
		require.NoError(f, h.Append(f.Context()))
		require.NoError(f, h.Clear(f.Context()))
		require.Empty(f, f.listFiles())

		f.writeFile(f.format("a"))
		f.requireEntries(f.openLog(), "a")
		require.Equal(f, []string{"log"}, f.listFiles())
	})
}

func TestOpen_RefusesInvalidArguments(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		_, err := f.open("", time.Second)
		require.ErrorIs(f, err, fs.ErrInvalid)
		_, err = f.open(f.path, 0)
		require.ErrorIs(f, err, fs.ErrInvalid)
		for _, dir := range []string{f.dir, f.path + "/"} {
			_, err = f.open(dir, time.Second)
			require.ErrorContains(f, err, "not a regular file")
		}
	})
}

func TestOpen_RelativePathSurvivesChdir(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.Chdir(f.dir)
		h := f.openLogAt("log")
		f.Chdir(f.TempDir())
		f.appendTexts(h, "a")
		require.Equal(f, f.format("a"), f.readFile())
	})
}

// holdLock holds the log's lock as another process would: a second spelling of the
// path gets a descriptor of its own.
func (f fixture) holdLock() (release func()) {
	f.Helper()
	lock, err := disk.NewLocker(time.Minute).Exclusive(f.Context(), f.dir+"/./log.lock")
	require.NoError(f, err)
	release = sync.OnceFunc(lock.Unlock)
	f.Cleanup(release)
	return release
}

func TestLock_TimesOut(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.appendTexts(f.openLog(), "a")
		release := f.holdLock()
		shortTimeout, err := f.open(f.path, time.Millisecond)
		require.NoError(f, err)
		err = shortTimeout.Append(f.Context(), note{"refused"})
		require.ErrorIs(f, err, agentstorage.ErrLocked)
		require.ErrorContains(f, err, f.path+".lock")
		_, err = shortTimeout.Read(f.Context())
		require.ErrorIs(f, err, agentstorage.ErrLocked)

		h := f.openLog()
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		require.ErrorIs(f, h.Append(ctx, note{"withdrawn"}), context.DeadlineExceeded)

		release()
		f.appendTexts(h, "b")
		f.requireEntries(h, "a", "b")
	})
}

func TestLock_IgnoresForeignContent(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.appendTexts(f.openLog(), "a", "b")
		require.NoError(f, os.WriteFile(f.path+".lock", []byte("pid 1, from some other tool, and longer than our header"), 0o600))
		h := f.openLog()
		f.requireEntries(h, "a", "b")
		f.appendTexts(h, "c")
		f.requireEntries(f.openLog(), "a", "b", "c")
	})
}

func TestClear_ReplacesOldStagingFile(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		f.appendTexts(h, "a")
		require.NoError(f, os.WriteFile(f.path+".rewrite", []byte("old content"), 0o600))
		require.NoError(f, h.Clear(f.Context()))
		require.Equal(f, []string{"log", "log.lock"}, f.listFiles())
	})
}
