package jsonl_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/jsonl"
)

func appendText(t testing.TB, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	_, err = file.WriteString(text)
	require.NoError(t, errors.Join(err, file.Close()))
}

func overwriteAt(t testing.TB, path string, offset int, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte(text), int64(offset))
	require.NoError(t, errors.Join(err, file.Close()))
}

// longLog spans several digest blocks.
var longLog = strings.Repeat(one, 50_000)

func TestRead_NeverServesOverwrittenBytes(t *testing.T) {
	edits := map[string]func(t *testing.T, path string){
		"recreated": func(t *testing.T, path string) {
			content := readFile(t, path)
			require.NoError(t, os.Remove(path))
			require.NoError(t, os.WriteFile(path, []byte(two+content[len(two):]), 0o600))
		},
		"in place": func(t *testing.T, path string) { overwriteAt(t, path, 0, two) },
		"mtime restored": func(t *testing.T, path string) {
			before, err := disk.Stat(path)
			require.NoError(t, err)
			// A restore is told from a mark by a later ctime.
			for version := before; version == before || version.Marked(); version, _ = disk.Stat(path) {
				overwriteAt(t, path, 0, two)
				require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(0, before.Modified)))
			}
		},
	}
	appends := map[string]func(t *testing.T, path string){
		"no append":      func(*testing.T, string) {},
		"foreign append": func(t *testing.T, path string) { appendText(t, path, one) },
		"our appends": func(t *testing.T, path string) {
			writer := openRaw(t, path, jsonl.NoSync())
			require.NoError(t, writer.Append(t.Context(), secondEntry))
			require.NoError(t, writer.Append(t.Context(), secondEntry, secondEntry))
		},
	}
	for editName, edit := range edits {
		for appendName, appendMore := range appends {
			t.Run(editName+"/"+appendName, func(t *testing.T) {
				path := writeTempLog(t, one+`"`+strings.Repeat("x", 300<<10)+"\"\n")
				log := openRaw(t, path, jsonl.NoSync())
				require.NoError(t, log.Append(t.Context(), secondEntry))
				_, err := log.Read(t.Context())
				require.NoError(t, err)
				edit(t, path)
				appendMore(t, path)
				entries, err := log.Read(t.Context())
				require.NoError(t, err)
				require.True(t, readFile(t, path) == joinLines(entries), "first entry: %s", entries[0])
			})
		}
	}
}

func TestRead_DetectsEditDuringFsync(t *testing.T) {
	path := newPath(t)
	log := openRaw(t, path)
	require.NoError(t, log.Append(t.Context(), json.RawMessage(one), secondEntry))
	_, err := log.Read(t.Context())
	require.NoError(t, err)
	restore := disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpSync && event.Path == path {
			overwriteAt(t, path, 0, two)
		}
		return nil
	})
	require.NoError(t, log.Append(t.Context(), secondEntry))
	restore()
	entries, err := log.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, two+two+two, joinLines(entries))
}

func TestCursor_SurvivesTouchAndForeignAppend(t *testing.T) {
	path := writeTempLog(t, longLog)
	log := openRaw(t, path)
	page, err := log.Raw().Next(t.Context(), agentstorage.Start, 0)
	require.NoError(t, err)
	last, err := log.Raw().Last(t.Context(), 3)
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(path, time.Now(), time.Now()))
	for _, added := range []string{"", two} {
		appendText(t, path, added)
		for cursor, expected := range map[agentstorage.Cursor]string{
			page.End: added, last.End: added, last.After(1): one + added, page.After(len(page.Entries) - 3): one + one + added,
		} {
			for _, ctx := range []context.Context{t.Context(), base.MarkStreaming(t.Context())} {
				next, err := log.Raw().Next(ctx, cursor, 0)
				require.NoError(t, err)
				require.Equal(t, expected, joinLines(next.Entries))
			}
		}
	}
}

func TestNext_StreamingVerifiesOnlyLastBlocks(t *testing.T) {
	for distance, isDetected := range map[int]bool{16: true, 64 << 10: true, 128<<10 + 16: false} {
		path := writeTempLog(t, longLog)
		raw, ctx := openRaw(t, path).Raw(), base.MarkStreaming(t.Context())
		fromStart, err := raw.Next(ctx, agentstorage.Start, 0)
		require.NoError(t, err)
		fromEnd, err := raw.Last(ctx, 0)
		require.NoError(t, err)
		overwriteAt(t, path, len(longLog)-distance, two)
		appendText(t, path, one)
		for _, cursor := range []agentstorage.Cursor{fromStart.End, fromEnd.End} {
			_, err = raw.Next(ctx, cursor, 0)
			require.Equal(t, isDetected, errors.Is(err, agentstorage.ErrConflict), "an edit %d bytes from the end: %v", distance, err)
		}
	}
}

func TestAppend_WaitsForForeignLineInProgress(t *testing.T) {
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, []byte(one+`{"n":`), 0o600))
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, os.Chtimes(path, time.Now(), time.Now()))
		appended := make(chan error)
		go func() { appended <- openRaw(t, path).Append(t.Context(), secondEntry) }()
		synctest.Wait()
		require.Equal(t, one, readLines(t, path), "the wait must not block readers")
		appendText(t, path, "3}\n")
		require.NoError(t, <-appended)
	})
	require.Equal(t, one+"{\"n\":3}\n"+two, readFile(t, path))
	require.NoFileExists(t, path+".damaged")
}

func TestAppend_QuarantinesLineThatStoppedGrowing(t *testing.T) {
	path := writeTempLog(t, one+`{"n":`)
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, os.Chtimes(path, time.Now(), time.Now()))
		err := openRaw(t, path, jsonl.LockTimeout(time.Second)).Append(t.Context(), secondEntry)
		require.ErrorIs(t, err, agentstorage.ErrLocked)
		var messages strings.Builder
		log := openRaw(t, path, jsonl.Logger(slog.New(slog.NewTextHandler(&messages, nil))))
		require.NoError(t, log.Append(t.Context(), secondEntry))
		require.Contains(t, messages.String(), "quarantined a torn tail")
	})
	require.Equal(t, one+two, readFile(t, path))
}

// tearBatch leaves what a writer does that is killed after two entries of three.
func tearBatch(t *testing.T, path string, opts ...jsonl.Option) {
	isKilled := false
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpWrite && event.Path == path {
			_, err := event.File.WriteString(two + two)
			assert.NoError(t, err)
			isKilled = true
		}
		if isKilled {
			return syscall.EIO
		}
		return nil
	})()
	err := openRaw(t, path, opts...).Append(t.Context(), secondEntry, secondEntry, secondEntry)
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
}

func TestRead_CopiedDirectoryHidesTornBatch(t *testing.T) {
	for _, opts := range [][]jsonl.Option{nil, {jsonl.NoSync()}} {
		path, copyPath := writeTempLog(t, one), newPath(t)
		tearBatch(t, path, opts...)
		require.NoError(t, os.CopyFS(filepath.Dir(copyPath), os.DirFS(filepath.Dir(path))))
		require.Equal(t, one+two+two, readFile(t, copyPath))
		require.Equal(t, one, readLines(t, copyPath))
		require.NoError(t, openRaw(t, copyPath).Append(t.Context(), secondEntry))
		require.Equal(t, one+two, readFile(t, copyPath))
	}
}

func TestCompact_TornBatchDoesNotHideNewFile(t *testing.T) {
	path := writeTempLog(t, one)
	tearBatch(t, path)
	log := openRaw(t, path)
	_, at, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	require.NoError(t, agentstorage.Compact(t.Context(), log, at, json.RawMessage(one), secondEntry))
	require.Equal(t, one+two, readLines(t, path))
}

func TestRepair_LeavesNoLockBesideForeignLog(t *testing.T) {
	for _, content := range []string{one, one + "oops\n", "id,text\n"} {
		path := writeTempLog(t, content)
		_, _ = jsonl.Repair(t.Context(), path)
		require.NoFileExists(t, path+".lock", content)
	}
}

func openInspector(t *testing.T, path string) (agentstorage.RawLog, logfile.Inspector) {
	t.Helper()
	location, err := driver.Parse(path, driver.KindLog)
	require.NoError(t, err)
	raw, _, err := location.OpenLog(t.Context(), driver.DefaultOptions())
	require.NoError(t, err)
	return raw, raw.(logfile.Inspector)
}

func TestSkipCorrupt_ReportsEachLineOnce(t *testing.T) {
	raw, inspector := openInspector(t, writeTempLog(t, "oops\n"+one+"{\"n\":\n\n"+two+"]\n{\"n"))
	var lines []int
	inspector.SkipCorrupt(func(err error) {
		located, _ := errors.AsType[*agentstorage.Error](err)
		lines = append(lines, located.Line)
	})
	last, err := raw.Last(t.Context(), 2)
	require.NoError(t, err)
	require.Equal(t, one+two, joinLines(last.Entries))
	all, err := raw.Next(t.Context(), agentstorage.Start, 0)
	require.NoError(t, err)
	require.Equal(t, one+two, joinLines(all.Entries))
	require.Equal(t, []int{3, 6, 1}, lines)
	hasTornTail, err := inspector.HasTornTail(t.Context())
	require.NoError(t, err)
	require.True(t, hasTornTail)
}

func TestRead_NamesOtherFormatWithRemedy(t *testing.T) {
	for content, remedy := range map[string]string{
		"\x28\xb5\x2f\xfd\x04\x58data":                         "compressed with zstd; read it with: zstd -dc %s | agentstorage log cat -",
		"{\n \"id\": 1,\n \"turns\": [\n  {\"n\": 1}\n ]\n}\n": "one JSON object, not JSON Lines; convert it to JSON Lines with: jq -c '.turns[]' %s",
	} {
		t.Chdir(filepath.Dir(writeTempLog(t, content)))
		_, err := openRaw(t, "log.jsonl").Read(t.Context())
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
		require.ErrorContains(t, err, fmt.Sprintf(remedy, "log.jsonl"))
	}
}
