//go:build linux

package jsonl_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
)

func init() { roles["many conversations"] = runManyConversations }

const conversationCount = 600

// runManyConversations uses more logs at once than it may have files open.
func runManyConversations(args []string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 512, Max: 512}); err != nil {
		return err
	}
	// A slow disk makes the calls accumulate with their files open.
	disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpWrite {
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	ctx := context.Background()
	catalog, err := jsonl.OpenCatalog(args[0], jsonl.NoSync(), jsonl.LockTimeout(5*time.Minute))
	if err != nil {
		return err
	}
	set, err := logset.New[int](catalog)
	if err != nil {
		return err
	}
	var callers sync.WaitGroup
	errs := make([]error, conversationCount)
	for i := range conversationCount {
		callers.Go(func() {
			log, _ := set.Log(fmt.Sprint("chat-", i))
			fork, _ := set.Log(fmt.Sprint("fork-", i))
			errs[i] = errors.Join(log.Append(ctx, i), agentstorage.Copy(ctx, fork, log))
		})
	}
	callers.Wait()
	return errors.Join(errs...)
}

func TestCatalog_StaysUnderDescriptorLimit(t *testing.T) {
	directory := t.TempDir()
	testproc.Start(t, "many conversations", directory).Wait()
	require.Len(t, listIDs(t, openSet(t, directory), "fork-"), conversationCount)
}

func getBytesRead(t *testing.T) (count int) {
	t.Helper()
	counters, err := os.ReadFile("/proc/self/io")
	if err != nil {
		t.Skip("the kernel has no I/O accounting:", err)
	}
	_, err = fmt.Sscanf(string(counters), "rchar: %d", &count)
	require.NoError(t, err)
	return count
}

func TestRead_CostsOnlyNewBytes(t *testing.T) {
	const size = 4 << 20
	line := `"` + strings.Repeat("x", 1021) + "\"\n"
	path := writeTempLog(t, strings.Repeat(line, size/len(line)))
	t.Run("Follow after another program's append", func(t *testing.T) {
		remainingCount, before := size/len(line), 0
		for _, err := range agentstorage.Follow(t.Context(), openRaw(t, path), agentstorage.Start) {
			require.NoError(t, err)
			remainingCount--
			if remainingCount == 0 {
				before = getBytesRead(t)
				appendText(t, path, one)
			} else if remainingCount < 0 {
				break
			}
		}
		require.Less(t, getBytesRead(t)-before, size/16)
	})
	for _, hasBackup := range []bool{false, true} {
		t.Run(fmt.Sprint("Read after our append, hard-linked backup ", hasBackup), func(t *testing.T) {
			if hasBackup {
				require.NoError(t, os.Link(path, path+".backup"))
			}
			reader := openRaw(t, path)
			var bytesRead int
			for range 2 {
				require.NoError(t, openRaw(t, path).Append(t.Context(), secondEntry, secondEntry))
				before := getBytesRead(t)
				_, err := reader.Read(t.Context())
				require.NoError(t, err)
				bytesRead = getBytesRead(t) - before
			}
			require.Less(t, bytesRead, 16<<10)
		})
	}
}

func TestAppend_HardLinksExcludeEachOther(t *testing.T) {
	path := writeTempLog(t, one)
	link := newPath(t)
	require.NoError(t, os.Link(path, link))
	log, linked := openRaw(t, path), openRaw(t, link, jsonl.LockTimeout(10*time.Millisecond))
	_, err := log.Raw().Append(t.Context(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
		require.ErrorIs(t, linked.Append(t.Context(), secondEntry), agentstorage.ErrLocked)
		return []json.RawMessage{[]byte("1")}, nil
	})
	require.NoError(t, err)

	require.NoError(t, openRaw(t, link).Append(t.Context(), json.RawMessage("2")))
	require.NoError(t, log.Append(t.Context(), json.RawMessage("3")))
	require.ErrorContains(t, log.Clear(t.Context()), "hard links")
	require.Equal(t, one+"1\n2\n3\n", readLines(t, link))
}

func TestClear_LeavesHardLinkedBackup(t *testing.T) {
	path, backup := newPath(t), newPath(t)
	log := openRaw(t, path)
	require.NoError(t, log.Append(t.Context(), secondEntry))
	require.NoError(t, os.Link(path, backup))
	require.NoError(t, log.Append(t.Context(), secondEntry))
	require.NoError(t, log.Clear(t.Context()))
	require.Empty(t, readFile(t, path))
	require.Equal(t, two+two, readFile(t, backup))
}

func TestRoot_NewFilesTakeExistingOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	const owner = 65534
	// The log's owner counts, even in root's directory.
	path := writeTempLog(t, one+"oops\n"+one)
	require.NoError(t, os.Chown(path, owner, owner))
	_, err := jsonl.Repair(t.Context(), path)
	require.NoError(t, err)
	set := openSet(t, filepath.Dir(path))
	require.NoError(t, set.SetMetadata(t.Context(), "log", map[string]any{"title": "x"}))
	require.NoError(t, openRaw(t, path).Append(t.Context(), secondEntry))

	home := t.TempDir()
	require.NoError(t, os.Chown(home, owner, owner))
	set = openSet(t, filepath.Join(home, "new", "chats"))
	require.NoError(t, getLog(t, set, "a").Append(t.Context(), 1))
	require.NoError(t, set.SetMetadata(t.Context(), "b", map[string]any{"title": "x"}))

	created := append(listFiles(t, filepath.Dir(path)), listFiles(t, home)...)
	require.Len(t, created, 11)
	for _, path := range created {
		var info syscall.Stat_t
		require.NoError(t, syscall.Stat(path, &info))
		require.EqualValues(t, owner, info.Uid, path)
	}
}

func listOpenFiles(t *testing.T, directory string) (paths []string) {
	t.Helper()
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		path, _ := os.Readlink(descriptor) // Glob's own descriptor is closed
		if strings.HasPrefix(path, directory) {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestClose_ReleasesPooledDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := t.TempDir()
		set := openSet(t, directory)
		for i := range 4 {
			require.NoError(t, getLog(t, set, fmt.Sprint(i%2)).Append(t.Context(), i))
		}
		require.NotEmpty(t, listOpenFiles(t, directory))
		require.NoError(t, set.Close())
		require.Empty(t, listOpenFiles(t, directory))

		path := filepath.Join(directory, "0.jsonl")
		require.NoError(t, os.Link(path, filepath.Join(directory, "backup")))
		log := openRaw(t, path)
		require.NoError(t, log.Append(t.Context(), secondEntry))
		require.NoError(t, log.Close())
		require.Empty(t, listOpenFiles(t, directory))
	})
}

func TestClear_OutlastsPooledDescriptorOfOtherProcess(t *testing.T) {
	path := writeTempLog(t, one) // another program's write makes Clear look for open descriptors
	synctest.Test(t, func(t *testing.T) {
		// Another spelling of the path has its own slot in the pool, as another process has.
		writer := openRaw(t, filepath.Dir(path)+"/./"+filepath.Base(path))
		for range 2 {
			require.NoError(t, writer.Append(t.Context(), secondEntry))
		}
		require.True(t, disk.IsOpenForWriting(path))
		require.NoError(t, openRaw(t, path).Clear(t.Context()))
		require.NoError(t, writer.Append(t.Context(), secondEntry))
	})
	require.Equal(t, two, readFile(t, path))
}

// Freeing a large file takes long, so a rewrite keeps it open until it has released the lock.
func TestClear_FreesLargeFileAfterRename(t *testing.T) {
	path := writeTempLog(t, strings.Repeat(one, 1<<20))
	var openAtRename []string
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpRename {
			openAtRename = listOpenFiles(t, filepath.Dir(path))
		}
		return nil
	})()
	log := openRaw(t, path)
	require.NoError(t, log.Clear(t.Context()))
	require.NoError(t, log.Close())
	require.Contains(t, openAtRename, path)
	require.Empty(t, listOpenFiles(t, filepath.Dir(path)))
}
