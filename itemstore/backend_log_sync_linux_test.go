package itemstore_test

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

func openWithLockTimeout(t *testing.T, path string, timeout time.Duration, opts ...itemstore.Option) *itemstore.Store {
	return mustOpen(t, itemsuite.OnLog(t, func() (storage, error) {
		return jsonl.Open[itemstore.Record](path, jsonl.LockTimeout(timeout), jsonl.Logger(slog.New(slog.DiscardHandler)))
	}), opts...)
}

// newSharedLogPath returns the path of a log with the item "a".
func newSharedLogPath(t *testing.T) string {
	path := newLogPath(t)
	createTitled(t, openJSONL(t, path), "a")
	file, err := disk.Open(path, os.O_RDONLY)
	require.NoError(t, err)
	defer file.Close()
	if !file.SupportsUnlockedSync() {
		t.Skip("the temporary directory's file system has no unlocked fsync")
	}
	return path
}

// pauseCreate starts to create the item "b", and returns when that is at its fsync. The
// caller gives finish the fsync's result, and gets the call's.
func pauseCreate(t *testing.T, path string) (finish func(error) error) {
	writer := openJSONL(t, path)
	require.NoError(t, getError(openJSONL(t, path).UpdateMany(t.Context(), filter{Status: "ready"}, patch{Type: "job"})))
	var isTaken atomic.Bool
	isPaused, syncResult, result := make(chan struct{}), make(chan error, 1), make(chan error, 1)
	t.Cleanup(disk.Intercept(func(event disk.Event) error {
		if event.Op != disk.OpSync || event.Path != path || isTaken.Swap(true) {
			return nil
		}
		close(isPaused)
		return <-syncResult
	}))
	go func() { result <- getError(writer.Create(t.Context(), draft{Title: "b"})) }()
	<-isPaused
	t.Cleanup(func() { close(syncResult) })
	return func(err error) error {
		syncResult <- err
		return <-result
	}
}

func TestUnlockedSync_ResultsWaitForEarlierWriter(t *testing.T) {
	path := newSharedLogPath(t)
	reader, writer := openWithLockTimeout(t, path, time.Millisecond), openWithLockTimeout(t, path, time.Millisecond)
	finish := pauseCreate(t, path)

	noJob := itemstore.ClaimRequest{Filter: filter{Status: "absent"}, Patch: patch{Status: "running"}}
	require.ErrorIs(t, getError(reader.Claim(t.Context(), noJob)), agentstorage.ErrLocked)
	require.ErrorIs(t, getError(reader.Count(t.Context(), filter{})), agentstorage.ErrLocked, "the claim has replayed the record")
	err := getError(writer.Create(t.Context(), draft{Title: "c"}))
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, agentstorage.ErrLocked)

	require.NoError(t, finish(nil))
	requireTitles(t, reader, "c", "b", "a")
	requireTitles(t, writer, "c", "b", "a")
}

func TestUnlockedSync_SplitCommitWaitsBeforeWriting(t *testing.T) {
	path := newSharedLogPath(t)
	writer := openWithLockTimeout(t, path, time.Millisecond)
	finish := pauseCreate(t, path)
	large := itemstore.CreateOp(draft{Data: object{"text": strings.Repeat("x", 40<<10)}})
	require.ErrorIs(t, getError(writer.Batch(t.Context(), large, large)), agentstorage.ErrLocked)
	require.NoError(t, finish(nil))
	requireTitles(t, writer, "b", "a")
}

func TestUnlockedSync_FailureStopsCallsUntilRecovery(t *testing.T) {
	for name, recoverLog := range map[string]func(t *testing.T, path string, writable *itemstore.Store) error{
		"read": func(t *testing.T, _ string, s *itemstore.Store) error {
			return getError(s.Count(t.Context(), filter{}))
		},
		"write": func(t *testing.T, _ string, s *itemstore.Store) error {
			return getError(s.UpdateMany(t.Context(), filter{Status: "ready"}, patch{Type: "task"}))
		},
		"Repair": func(t *testing.T, path string, _ *itemstore.Store) error {
			return getError(jsonl.Repair(t.Context(), path, jsonl.Logger(slog.New(slog.DiscardHandler))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newSharedLogPath(t)
			writable, readOnly := openWithLockTimeout(t, path, time.Minute), openJSONL(t, path, itemstore.ReadOnly())
			err := pauseCreate(t, path)(syscall.EIO)
			require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
			require.ErrorIs(t, err, syscall.EIO)
			failed, err := os.Stat(path)
			require.NoError(t, err)
			require.ErrorContains(t, getError(readOnly.Count(t.Context(), filter{})), "an fsync of the file has failed")

			require.NoError(t, recoverLog(t, path, writable))
			recovered, err := os.Stat(path)
			require.NoError(t, err)
			require.False(t, os.SameFile(failed, recovered))
			require.Equal(t, os.FileMode(0o600), recovered.Mode())
			require.NoFileExists(t, path+".damaged")
			requireTitles(t, readOnly, "b", "a")
		})
	}
}

// A hole in those bytes counts as a torn tail, so they must not include older commits.
func TestUnlockedSync_IdleHandleStatesOnlyTheLastRecord(t *testing.T) {
	path := newSharedLogPath(t)
	idle, busy := openJSONL(t, path), openJSONL(t, path)
	for _, title := range []string{"b", "c", "d"} {
		createTitled(t, busy, title)
	}
	createTitled(t, idle, "e")
	lines := slices.Collect(strings.Lines(readFile(t, path)))
	require.Equal(t, 1, strings.Count(readFile(t, path), `"unsynced"`))
	require.Contains(t, lines[4], fmt.Sprintf(`{"itemstore":3,"unsynced":%d,`, len(lines[3])))
}

func TestUnlockedSync_IgnoresAnotherProgramsRecordLock(t *testing.T) {
	path := newSharedLogPath(t)
	first, second := openJSONL(t, path), openJSONL(t, path)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	createTitled(t, first, "b")
	createTitled(t, second, "c")
	requireTitles(t, first, "c", "b", "a")
}

// The record stays in the page cache, and a later fsync would succeed without writing it.
func TestUnlockedSync_FailedRollbackStopsCallsUntilRecovery(t *testing.T) {
	path := newSharedLogPath(t)
	writer, readOnly := openWithLockTimeout(t, path, time.Minute), openJSONL(t, path, itemstore.ReadOnly())
	restore := disk.Intercept(func(event disk.Event) error {
		if event.Path == path && (event.Op == disk.OpSync || event.Op == disk.OpTruncate) {
			return syscall.EIO
		}
		return nil
	})
	err := getError(writer.Create(t.Context(), draft{Title: "b"}))
	restore()
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.NotContains(t, readFile(t, path), `"unsynced"`, "a lone writer fsyncs under the lock")
	require.ErrorIs(t, getError(readOnly.Count(t.Context(), filter{})), disk.ErrSyncFailed)

	createTitled(t, writer, "c")
	requireTitles(t, readOnly, "c", "b", "a")
}

func TestUnlockedSync_WrapperWithoutCapabilitiesWaitsToo(t *testing.T) {
	path := newSharedLogPath(t)
	reader := mustOpen(t, itemsuite.OnLog(t, func() (storage, error) {
		log, err := jsonl.Open[itemstore.Record](path, jsonl.LockTimeout(time.Millisecond))
		require.NoError(t, err)
		return wrappedLog{log, struct{ agentstorage.RawLog }{log.Raw()}}, nil
	}))
	finish := pauseCreate(t, path)

	noJob := itemstore.ClaimRequest{Filter: filter{Status: "absent"}, Patch: patch{Status: "running"}}
	require.ErrorIs(t, getError(reader.Claim(t.Context(), noJob)), agentstorage.ErrLocked)
	require.ErrorIs(t, getError(reader.Count(t.Context(), filter{})), agentstorage.ErrLocked, "the claim has replayed the record")
	require.NoError(t, finish(nil))
	requireTitles(t, reader, "b", "a")
}
