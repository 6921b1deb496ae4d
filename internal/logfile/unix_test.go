//go:build unix

package logfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/testproc"
)

func init() {
	roles["unprivileged reader"] = runUnprivilegedReader
	roles["writer with a quota"] = runWriterWithQuota
}

func (f fixture) getMode(path string) fs.FileMode {
	f.Helper()
	info, err := os.Stat(path)
	require.NoError(f, err)
	return info.Mode().Perm()
}

func TestAppend_CreatesPrivateFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	runOnEachBackend(t, func(f fixture) {
		path := filepath.Join(f.dir, "a", "b", "log")
		f.appendTexts(f.openLogAt(path), "a")
		require.Equal(f, fs.FileMode(0o700), f.getMode(filepath.Join(f.dir, "a")))
		require.Equal(f, fs.FileMode(0o700), f.getMode(filepath.Dir(path)))
		require.Equal(f, fs.FileMode(0o600), f.getMode(path))
		require.Equal(f, fs.FileMode(0o600), f.getMode(path+".lock"))
	})
}

func TestAppend_CreatesPrivateSideFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	runOnEachBackend(t, func(f fixture) {
		written := map[string]fs.FileMode{}
		defer disk.Intercept(func(e disk.Event) error {
			if e.Op == disk.OpSync || e.Op == disk.OpWrite {
				written[filepath.Ext(e.Path)] |= f.getMode(e.Path)
			}
			return nil
		})()
		h, expected := f.openLog(), map[string]fs.FileMode{".lock": 0o600, ".rewrite": 0o600}
		if f.name == "jsonl" {
			f.writeFile(`{"text":`)
			require.NoError(f, os.Chtimes(f.path, oldTime, oldTime))
			expected[""], expected[".damaged"] = 0o600, 0o600
		}
		f.appendTexts(h, "a")
		require.NoError(f, h.Clear(f.Context()))
		require.Equal(f, expected, written)
	})
}

func TestClear_KeepsMode(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		f.appendTexts(h, "a")
		require.NoError(f, os.Chmod(f.path, 0o664))
		f.appendTexts(h, "b")
		require.NoError(f, h.Clear(f.Context()))
		require.Equal(f, fs.FileMode(0o664), f.getMode(f.path))
	})
}

func TestOpen_FollowsSymbolicLinks(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		link := filepath.Join(f.TempDir(), "link")
		require.NoError(f, os.Symlink(f.path, link))
		direct, linked := f.openLog(), f.openLogAt(link)
		f.appendTexts(linked, "a") // the target does not exist yet
		f.appendTexts(direct, "b")
		_, at, err := direct.Snapshot(f.Context())
		require.NoError(f, err)
		require.NoError(f, agentstorage.Compact(f.Context(), linked, at, note{"summary"}))
		f.requireEntries(direct, "summary")

		target, err := os.Readlink(link)
		require.NoError(f, err)
		require.Equal(f, f.path, target)
		require.NoFileExists(f, link+".lock")
	})
}

func TestRead_RefusesPipe(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		require.NoError(f, syscall.Mkfifo(f.path, 0o600))
		_, err := h.Read(f.Context())
		require.ErrorContains(f, err, "not a regular file")
		require.ErrorContains(f, h.Append(f.Context(), note{"a"}), "not a regular file")
	})
}

// runUnprivilegedReader gives up root, to whom no directory is read-only.
func runUnprivilegedReader(args []string) error {
	const nobody = 65534
	if err := os.Chdir(args[1]); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := syscall.Setuid(nobody); err != nil {
			return err
		}
	}
	h, ctx, err := openChildLog(args[0], filepath.Join(args[1], "log"))
	if err != nil {
		return err
	}
	all, err := h.Read(ctx)
	fmt.Println(all, errors.Is(h.Append(ctx, note{"x"}), fs.ErrPermission) && errors.Is(h.Clear(ctx), fs.ErrPermission))
	return err
}

func TestRead_WithoutWritePermission(t *testing.T) {
	for _, modes := range []struct{ dir, lock fs.FileMode }{{0o555, 0o444}, {0o555, 0}, {0o777, 0o666}} {
		runOnEachBackend(t, func(f fixture) {
			f.appendTexts(f.openLog(), "a", "b")
			for path, mode := range map[string]fs.FileMode{f.path: 0o444, f.path + ".lock": modes.lock, f.dir: modes.dir, filepath.Dir(f.dir): 0o755} {
				require.NoError(f, os.Chmod(path, mode))
			}
			f.Cleanup(func() { require.NoError(f, os.Chmod(f.dir, 0o700)) })
			require.Equal(f, []string{"[{a} {b}] true"}, testproc.Start(f, "unprivileged reader", f.name, f.dir).Wait())
		})
	}
}

// runWriterWithQuota meets a real refusal by the kernel in the middle of a write.
func runWriterWithQuota(args []string) error {
	h, ctx, err := openChildLog(args[0], args[1])
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGXFSZ)
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: limit.Max}); err != nil {
		return err
	}
	err = h.Append(ctx, note{"fits"}, note{strings.Repeat("x", 2000)})
	fmt.Println(errors.Is(err, syscall.EFBIG) && !errors.Is(err, agentstorage.ErrOutcomeUnknown))
	testproc.AwaitGo()
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	return h.Append(ctx, note{"later"})
}

func TestAppend_FullDisk(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.appendTexts(f.openLog(), "a")
		child := testproc.Start(f, "writer with a quota", f.name, f.path)
		require.Equal(f, "true", child.Line())
		require.Equal(f, f.format("a"), f.readFile())
		require.Equal(f, []string{"log", "log.lock"}, f.listFiles())
		child.Go()
		child.Wait()
		f.requireEntries(f.openLog(), "a", "later")
	})
}

func TestLock_TimedOutHandlesShareOneWaiter(t *testing.T) {
	countDescriptors := func() int {
		entries, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(entries)
	}
	runOnEachBackend(t, func(f fixture) {
		release := f.holdLock()
		descriptorCount, goroutineCount := countDescriptors(), runtime.NumGoroutine()
		for range 50 {
			log, err := f.open(f.path, time.Microsecond)
			require.NoError(f, err)
			require.ErrorIs(f, log.Append(f.Context(), note{"a"}), agentstorage.ErrLocked)
			require.NoError(f, log.Close())
		}
		require.LessOrEqual(f, countDescriptors(), descriptorCount+1)
		require.Less(f, runtime.NumGoroutine(), goroutineCount+5)
		release()
		f.appendTexts(f.openLog(), "b")
	})
}

func TestLock_SharedLogSharesItsMode(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.writeFile(f.format("a"))
		require.NoError(f, os.Chmod(f.path, 0o660))
		f.appendTexts(f.openLog(), "b")
		require.Equal(f, fs.FileMode(0o660), f.getMode(f.path+".lock"))
	})
}

func TestAppend_FollowsLogReplacedByLink(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		log, target := f.openLog(), filepath.Join(f.TempDir(), "moved")
		f.appendTexts(log, "a")
		require.NoError(f, errors.Join(os.Rename(f.path, target), os.Symlink(target, f.path)))
		f.appendTexts(log, "b")
		f.requireEntries(f.openLogAt(target), "a", "b")
		require.FileExists(f, target+".lock")
	})
}
