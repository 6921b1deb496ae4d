package jsonl_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
)

func ExampleOpenCatalog() {
	ctx := context.Background()
	directory, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(directory)

	catalog, err := jsonl.OpenCatalog(directory, jsonl.NoSync())
	if err != nil {
		log.Panic(err)
	}
	set, err := logset.New[string](catalog)
	if err != nil {
		log.Panic(err)
	}
	defer set.Close()
	if err := set.SetMetadata(ctx, "user-7/trip", map[string]any{"title": "Trip"}); err != nil {
		log.Panic(err)
	}

	metadata, _ := os.ReadFile(filepath.Join(directory, "user-7%2Ftrip.jsonl.meta"))
	fmt.Println(string(metadata))
	// Output: {"title":"Trip"}
}

func TestCatalog_Conformance(t *testing.T) {
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		directory := t.TempDir()
		return func() (driver.Catalog, error) { return jsonl.OpenCatalog(directory) }
	})
}

func openSet(t *testing.T, directory string, opts ...logset.Option) *logset.Set[int] {
	t.Helper()
	set, err := logset.Open[int](t.Context(), directory, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func getLog(t *testing.T, set *logset.Set[int], id string) agentstorage.Log[int] {
	t.Helper()
	log, err := set.Log(id)
	require.NoError(t, err)
	return log
}

func listIDs(t *testing.T, set *logset.Set[int], prefix string) (ids []string) {
	t.Helper()
	for info, err := range set.List(t.Context(), prefix) {
		require.NoError(t, err)
		ids = append(ids, info.ID)
	}
	return ids
}

func listFiles(t *testing.T, directory string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(directory, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths[1:]
}

func writeOldFiles(t *testing.T, directory, content string, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(directory, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.NoError(t, os.Chtimes(path, oldTime, oldTime))
	}
}

func createOldLogs(t *testing.T, directory string, ids ...string) {
	t.Helper()
	set := openSet(t, directory)
	for _, id := range ids {
		require.NoError(t, getLog(t, set, id).Append(t.Context(), 1))
		require.NoError(t, os.Chtimes(filepath.Join(directory, id+".jsonl"), oldTime, oldTime))
	}
}

func holdLock(t *testing.T, path string) {
	t.Helper()
	lock, err := disk.NewLocker(time.Minute).Exclusive(t.Context(), path+".lock")
	require.NoError(t, err)
	t.Cleanup(lock.Unlock)
}

func TestOpenCatalog_RefusesFile(t *testing.T) {
	_, err := jsonl.OpenCatalog(writeTempLog(t, ""))
	require.ErrorIs(t, err, fs.ErrInvalid)
	require.ErrorContains(t, err, "bolt:")
}

func TestOpen_RefusesUnexpandedTilde(t *testing.T) {
	t.Chdir(t.TempDir())
	_, expected := logset.Open[int](t.Context(), "~/chats")
	require.ErrorIs(t, expected, fs.ErrInvalid)
	_, openErr := jsonl.Open[int]("~/x.jsonl")
	_, catalogErr := jsonl.OpenCatalog("~")
	_, repairErr := jsonl.Repair(t.Context(), "~/x.jsonl")
	for _, err := range []error{expected, openErr, catalogErr, repairErr} {
		require.ErrorIs(t, err, fs.ErrInvalid)
		require.ErrorContains(t, err, "~ was not expanded")
	}
}

func TestOpenLog_ArrayNeedsScheme(t *testing.T) {
	path := writeTempLog(t, `[1,2]`)
	_, err := logset.OpenLog[json.RawMessage](t.Context(), path)
	require.ErrorContains(t, err, "is one JSON array")
	for scheme, expectedCount := range map[string]int{"jsonl:": 1, "json:": 2} {
		log, err := logset.OpenLog[json.RawMessage](t.Context(), scheme+path)
		require.NoError(t, err)
		entries, err := log.Read(t.Context())
		require.NoError(t, err)
		require.Len(t, entries, expectedCount)
	}
	for _, location := range []string{"jsonl:", "x.jsonl?mode=ro", "jsonl:redis://host/x", "json:~/x"} {
		_, err := driver.Parse(location, driver.KindLog)
		require.ErrorIs(t, err, fs.ErrInvalid, location)
	}
}

func TestCatalog_ListsForeignFiles(t *testing.T) {
	directory := t.TempDir()
	writeOldFiles(t, directory, "1\r\n2", "b.jsonl", "notes.txt", "Run-T03.jsonl", "old.jsonl.zst", "b.jsonl.checkpoint/x.jsonl")
	require.NoError(t, os.Chtimes(directory, oldTime, oldTime)) // so that the listing is cached
	set := openSet(t, directory)
	require.Equal(t, []string{"b"}, listIDs(t, set, ""))
	writeOldFiles(t, directory, "not,JSON\n", "a.jsonl")
	require.Equal(t, []string{"a", "b"}, listIDs(t, set, ""))
	require.Error(t, getLog(t, set, "a").Append(t.Context(), 3))
	require.NoError(t, getLog(t, set, "b").Append(t.Context(), 3))
	require.Equal(t, "1\n2\n3\n", readLines(t, filepath.Join(directory, "b.jsonl")))

	catalog, err := jsonl.OpenCatalog(directory)
	require.NoError(t, err)
	skipped, err := catalog.ListSkippedFiles(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"Run-T03.jsonl", "old.jsonl.zst"}, skipped)
}

func TestCatalog_ListCostIgnoresOtherPrefixes(t *testing.T) {
	measureAllocations := func(otherCount int) float64 {
		directory := t.TempDir()
		writeOldFiles(t, directory, "1\n", "mine-1.jsonl", "mine-2.jsonl")
		for i := range otherCount {
			writeOldFiles(t, directory, "", fmt.Sprint("other-", i, ".jsonl"))
		}
		require.NoError(t, os.Chtimes(directory, oldTime, oldTime))
		catalog, err := jsonl.OpenCatalog(directory)
		require.NoError(t, err)
		return testing.AllocsPerRun(5, func() {
			infos, err := catalog.List(t.Context(), driver.Query{Prefix: "mine", NewestFirst: true})
			require.NoError(t, err)
			require.Len(t, infos, 2)
		})
	}
	require.Less(t, measureAllocations(300), 2*measureAllocations(0))
}

func TestCatalog_NewLogDoesNotInheritMetadata(t *testing.T) {
	directory := t.TempDir()
	set := openSet(t, directory)
	require.NoError(t, set.SetMetadata(t.Context(), "a", map[string]any{"title": "old"}))
	require.NoError(t, os.Remove(filepath.Join(directory, "a.jsonl")))
	require.NoError(t, getLog(t, set, "a").Append(t.Context(), 1))
	info, err := set.Stat(t.Context(), "a")
	require.NoError(t, err)
	require.NotContains(t, string(info.Metadata), "old")
}

func TestCatalog_OpensGoldenMetadata(t *testing.T) {
	info, err := openSet(t, "testdata/golden/catalog-v1").Stat(t.Context(), "user-7/trip")
	require.NoError(t, err)
	require.JSONEq(t, `{"title":"Trip"}`, string(info.Metadata))
}

func TestCatalog_RemoveDeletesEverySideFile(t *testing.T) {
	directory := t.TempDir()
	for _, suffix := range []string{"", ".lock", ".damaged", ".rewrite", ".meta", ".meta.rewrite", ".checkpoint/manifest"} {
		writeOldFiles(t, directory, "not,JSON\n", "a.jsonl"+suffix)
	}
	require.NoError(t, openSet(t, directory).Remove(t.Context(), "a"))
	require.Empty(t, listFiles(t, directory))
}

func TestCatalog_RemoveCanBeRetried(t *testing.T) {
	id := strings.Repeat("long", 100)
	for failingChange := 1; ; failingChange++ {
		directory := t.TempDir()
		set := openSet(t, directory)
		require.NoError(t, getLog(t, set, id).Append(t.Context(), 1))
		changeCount := 0
		restore := disk.Intercept(func(disk.Event) error {
			changeCount++
			if changeCount == failingChange {
				return syscall.EIO
			}
			return nil
		})
		err := set.Remove(t.Context(), id)
		restore()
		if changeCount < failingChange {
			require.NoError(t, err)
			require.Greater(t, failingChange, 3)
			return
		}
		require.ErrorIs(t, err, syscall.EIO)
		require.NoError(t, set.Remove(t.Context(), id))
		require.Empty(t, listFiles(t, directory))
	}
}

func TestPrune_KeepsAndReportsForeignFiles(t *testing.T) {
	directory := t.TempDir()
	writeOldFiles(t, directory, "1\n", "notes.txt", "My chat.jsonl", "sub/a.jsonl", "x.jsonl/a.jsonl", "yarn.lock",
		"train.jsonl", "test.jsonl", "busy.jsonl", "busy.jsonl.lock/owner", "kept.jsonl.damaged")
	writeOldFiles(t, directory, "", "test.jsonl.lock") // as Python's filelock leaves it
	require.NoError(t, os.WriteFile(filepath.Join(directory, "recent.jsonl.lock"), nil, 0o600))
	expected := listFiles(t, directory)
	writeOldFiles(t, directory, "1\n", "refused.jsonl.lock", "crashed.jsonl.lock", "crashed.jsonl.rewrite", "crashed.jsonl.meta")
	createOldLogs(t, directory, "idle")

	removedCount, err := openSet(t, directory).Prune(t.Context(), time.Hour)
	require.ErrorIs(t, err, driver.ErrForeignLog)
	require.Equal(t, 1, removedCount)
	require.Equal(t, expected, listFiles(t, directory))
}

func TestPrune_RemovesLogHoweverWritten(t *testing.T) {
	directory := t.TempDir()
	writeOldFiles(t, directory, "1\n", "adopted.jsonl", "cleared.jsonl")
	set := openSet(t, directory)
	require.NoError(t, getLog(t, set, "adopted").Append(t.Context(), 2))
	require.NoError(t, getLog(t, set, "cleared").Clear(t.Context()))
	require.NoError(t, agentstorage.Copy(t.Context(), getLog(t, set, "fork"), getLog(t, set, "adopted")))
	require.NoError(t, set.SetMetadata(t.Context(), "titled", map[string]any{"title": "x"}))
	for _, id := range listIDs(t, set, "") {
		require.NoError(t, os.Chtimes(filepath.Join(directory, id+".jsonl"), oldTime, oldTime))
	}
	removedCount, err := set.Prune(t.Context(), time.Hour)
	require.NoError(t, err)
	require.Equal(t, 4, removedCount)
	require.Empty(t, listFiles(t, directory))
}

func TestPrune_ContinuesPastLockedLog(t *testing.T) {
	directory := t.TempDir()
	createOldLogs(t, directory, "a", "b", "c")
	holdLock(t, filepath.Join(directory, "b.jsonl"))
	set := openSet(t, directory, logset.LockTimeout(10*time.Millisecond))
	removedCount, err := set.Prune(t.Context(), time.Hour)
	require.ErrorIs(t, err, agentstorage.ErrLocked)
	require.ErrorContains(t, err, "b.jsonl")
	require.Equal(t, 2, removedCount)
	require.Equal(t, []string{"b"}, listIDs(t, set, ""))
}

func TestCatalog_StuckLogBlocksNoOther(t *testing.T) {
	directory := t.TempDir()
	holdLock(t, filepath.Join(directory, "stuck.jsonl"))
	synctest.Test(t, func(t *testing.T) {
		catalog, err := jsonl.OpenCatalog(directory)
		require.NoError(t, err)
		set, err := logset.New[int](catalog)
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for range 200 {
			stuck, err := catalog.OpenLog("stuck")
			require.NoError(t, err)
			callers.Go(func() { assert.ErrorIs(t, stuck.Replace(ctx, agentstorage.Edit{Clear: true}), context.Canceled) })
			callers.Go(func() {
				_, err := catalog.Remove(ctx, "stuck", time.Time{})
				assert.ErrorIs(t, err, context.Canceled)
			})
			callers.Go(func() {
				_, err := stuck.Last(ctx, 1)
				assert.ErrorIs(t, err, context.Canceled)
			})
		}
		synctest.Wait()
		require.NoError(t, getLog(t, set, "other").Append(t.Context(), 1))
		entries, err := getLog(t, set, "other").Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, []int{1}, entries)
		cancel()
		callers.Wait()
	})
}
