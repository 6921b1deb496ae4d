package logfile_test

import (
	"context"
	"iter"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
)

func TestLock_DirectoryBlocksOnlyWriters(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.writeFile(f.format("a"))
		require.NoError(f, os.Mkdir(f.path+".lock", 0o700))
		synctest.Test(f.T, func(t *testing.T) {
			f := fixture{t, f.backend, f.dir, f.path}
			log, err := f.open(f.path, time.Second)
			require.NoError(t, err)
			f.requireEntries(log, "a")
			err = log.Append(t.Context(), note{"refused"})
			require.ErrorIs(t, err, agentstorage.ErrLocked)
			require.ErrorContains(t, err, "lock directory")

			appended := make(chan error)
			go func() { appended <- log.Append(t.Context(), note{"b"}) }()
			synctest.Wait()
			f.requireEntries(f.openLog(), "a")
			require.NoError(t, os.Remove(f.path+".lock"))
			require.NoError(t, <-appended)
			f.requireEntries(log, "a", "b")
		})
	})
}

func TestAppend_RefusalLeavesNoLockFile(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.writeFile("id,text\n")
		require.ErrorIs(f, f.openLog().Append(f.Context(), note{"a"}), agentstorage.ErrCorrupt)
		require.Equal(f, []string{"log"}, f.listFiles())
	})
}

func TestCompact_KeepsForeignWriteDuringRewrite(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		log := f.openLog()
		f.appendTexts(log, "a")
		_, at, err := log.Snapshot(f.Context())
		require.NoError(f, err)
		writeOnce := sync.OnceFunc(func() { f.writeFile(f.format("a", "b")) })
		defer disk.Intercept(func(event disk.Event) error {
			if event.Op == disk.OpSync {
				writeOnce()
			}
			return nil
		})()
		require.ErrorIs(f, agentstorage.Compact(f.Context(), log, at, note{"summary"}), agentstorage.ErrConflict)
		f.requireEntries(log, "a", "b")
	})
}

func TestFollow_IgnoresTouchAndSeesForeignAppend(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.appendTexts(f.openLog(), "a")
		synctest.Test(f.T, func(t *testing.T) {
			log, err := f.open(f.path, time.Second)
			require.NoError(t, err)
			next, stop := iter.Pull2(agentstorage.Follow(t.Context(), log, agentstorage.Start))
			defer stop()
			_, err, _ = next()
			require.NoError(t, err)
			require.NoError(t, os.Chtimes(f.path, oldTime, oldTime))
			time.AfterFunc(time.Second+disk.PollInterval/2, func() { f.writeFile(f.format("a", "b")) })
			event, err, _ := next()
			require.NoError(t, err)
			require.Equal(t, note{"b"}, event.Item)

			time.AfterFunc(time.Second, func() { require.NoError(t, log.Close()) })
			_, err, _ = next()
			require.ErrorIs(t, err, agentstorage.ErrClosed)
		})
	})
}

func TestWait_BlocksWhileFileIsUnchanged(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.appendTexts(f.openLog(), "a")
		synctest.Test(f.T, func(t *testing.T) {
			log, err := f.open(f.path, time.Second)
			require.NoError(t, err)
			_, end, err := log.Snapshot(t.Context())
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			require.ErrorIs(t, log.Raw().Wait(ctx, end), context.DeadlineExceeded)
		})
	})
}
