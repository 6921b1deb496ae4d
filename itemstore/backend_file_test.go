package itemstore_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
)

const timestampFields = `"createdAt": "2026-03-01T09:30:00.000Z", "updatedAt": "2026-03-01T09:30:00.000Z"`

// formatDocument returns an items.json with one item of each title, which is also its ID.
func formatDocument(titles ...string) string {
	var items []string
	for _, title := range titles {
		items = append(items, fmt.Sprintf(`{"id": %q, %s, "title": %[1]q, "data": {}}`, title, timestampFields))
	}
	return "{\"version\": 1, \"items\": [\n" + strings.Join(items, ",\n") + "\n]}"
}

func writeFile(t testing.TB, path, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func newItemsPath(t testing.TB) string { return filepath.Join(t.TempDir(), "store", "items.json") }

func TestFile_PreservesUnknownFields(t *testing.T) {
	path := writeFile(t, newItemsPath(t), "\ufeff"+`{"note": {"n": 1.0}, "items": [{"id": "a", "Title": 1, "title": null, "tags": [],`+"\r\n"+
		timestampFields+`, "x": [ ]}], "version": 1}`+"\r\n\r\n")
	s := openFile(t, path, itemstore.Clock(func() time.Time { return time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC) }))
	_, err := s.Update(t.Context(), "a", patch{Status: "<done>", Data: raw(`{"k":[1]}`)})
	require.NoError(t, err)
	const item = `{
  "version": 1,
  "items": [
    {
      "id": "a",
      "createdAt": "2026-03-01T09:30:00.000Z",
      "updatedAt": "2026-03-02T00:00:00.000Z",
      "status": "<done>",
      "data": {
        "k": [
          1
        ]
      },
      "Title": 1,
      "x": []
    }
  ]`
	require.Equal(t, item+",\n  \"note\": {\n    \"n\": 1.0\n  },\n  \"agentstorage\": 1\n}\n", readFile(t, path))

	// An item's fields also survive a log.
	logPath := filepath.Join(t.TempDir(), "items.jsonl")
	_, err = openJSONL(t, logPath).Import(t.Context(), strings.NewReader(readFile(t, path)))
	require.NoError(t, err)
	var export strings.Builder
	require.NoError(t, openJSONL(t, logPath).Export(t.Context(), &export))
	require.Equal(t, item+"\n}\n", export.String())
}

func TestFile_CorruptIsNeverOverwritten(t *testing.T) {
	valid := formatDocument("a", "b")
	for cause, text := range map[string]string{
		"the file is empty":              "",
		"not a JSON object":              "id,title\n1,a\n",
		"line 3: corrupt data: not JSON": valid[:len(valid)-20],
		"text follows":                   valid + "{}",
		"not an item store":              `{"items": []}`,
		"not a JSON array":               `{"version": 1, "items": null}`,
		`"items" appears twice`:          valid[:len(valid)-1] + `, "items": []}`,
		"an item is a number":            `{"version": 1, "items": [1]}`,
		"UTF-16":                         "\xff\xfe{\x00}\x00",
		"save the file as UTF-8":         strings.Replace(valid, `"b"`, "\"\xe9\"", 1),
		`two items have the id "a"`:      formatDocument("a", "a"),
		"has no id":                      formatDocument(""),
		"data is an array":               strings.Replace(valid, "{}", "[]", 1),
		"title cannot be a JSON number":  strings.Replace(valid, `"title": "b"`, `"title": 7`, 1),
		`createdAt is "yesterday"`:       strings.Replace(valid, "2026-03-01T09:30:00.000Z", "yesterday", 1),
		"unknown format version 2":       `{"version": 2, "items": {}}`,
	} {
		t.Run(cause, func(t *testing.T) {
			expected := agentstorage.ErrCorrupt
			if strings.Contains(cause, "version") {
				expected = itemstore.ErrVersion
			}
			path := writeFile(t, newItemsPath(t), valid)
			running := openFile(t, path)
			writeFile(t, path, text)
			for _, err := range []error{
				getError(itemstore.OpenFile(t.Context(), path)), getError(running.Get(t.Context(), "a")), getError(running.Create(t.Context(), draft{})),
			} {
				require.ErrorIs(t, err, expected)
				require.ErrorContains(t, err, cause)
				require.ErrorContains(t, err, path)
			}
			require.Equal(t, text, readFile(t, path))
			require.NoError(t, openFile(t, path, itemstore.Lazy()).Reset(t.Context()))
			requireTitles(t, running)
		})
	}
}

func TestFile_SeesForeignWrites(t *testing.T) {
	path := newItemsPath(t)
	s := openFile(t, path)
	require.ErrorIs(t, getError(s.Claim(t.Context(), jobClaim)), itemstore.ErrNoMatch)
	require.ErrorIs(t, s.Delete(t.Context(), "a"), itemstore.ErrNotFound)
	require.NoDirExists(t, filepath.Dir(path))

	for _, title := range []string{"a", "b", "c"} { // alike in size and, as a rule, in time
		writeFile(t, path, formatDocument(title))
		requireTitles(t, s, title)
	}
	createTitled(t, s, "d")
	requireTitles(t, s, "d", "c")

	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	requireTitles(t, s)
	createTitled(t, s, "e")
	requireTitles(t, openFile(t, path), "e")
	files, err := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
	require.NoError(t, err)
	require.Equal(t, []string{path, path + ".lock"}, files)
	for _, name := range append(files, filepath.Dir(path)) {
		info, err := os.Stat(name)
		require.NoError(t, err)
		require.True(t, runtime.GOOS == "windows" || info.Mode().Perm()&0o077 == 0, name)
	}
}

// interceptFirstSync calls f once, when a store has written its staging file and is about to fsync it.
func interceptFirstSync(t *testing.T, f func()) {
	t.Cleanup(disk.Intercept(func(e disk.Event) error {
		if do := f; do != nil && e.Op == disk.OpSync {
			f = nil
			do()
		}
		return nil
	}))
}

func TestFile_ChangedDuringCommit(t *testing.T) {
	t.Run("AgentUse writes in spite of the lock", func(t *testing.T) {
		path := writeFile(t, newItemsPath(t), formatDocument("a"))
		s := openFile(t, path)
		interceptFirstSync(t, func() { writeFile(t, path, formatDocument("b")) })
		createTitled(t, s, "ours")
		requireTitles(t, openFile(t, path), "ours", "b")
	})
	t.Run("the directory is deleted", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("open files cannot be deleted")
		}
		path := writeFile(t, newItemsPath(t), formatDocument("a"))
		s := openFile(t, path)
		interceptFirstSync(t, func() { require.NoError(t, os.RemoveAll(filepath.Dir(path))) })
		createTitled(t, s, "ours")
		requireTitles(t, openFile(t, path), "ours")
	})
	t.Run("the lock shows its holder, and may be removed", func(t *testing.T) {
		path := newItemsPath(t)
		lock := filepath.Join(filepath.Dir(path), "lock")
		s, other := openFile(t, path, itemstore.Agent("writer")), openFile(t, path, itemstore.LockTimeout(time.Millisecond))
		interceptFirstSync(t, func() {
			var holder struct {
				PID       int
				Agent     string
				Timestamp time.Time
			}
			require.NoError(t, json.Unmarshal([]byte(readFile(t, lock)), &holder))
			require.Equal(t, []any{os.Getpid(), "writer", false}, []any{holder.PID, holder.Agent, holder.Timestamp.IsZero()})
			require.NoError(t, os.Remove(lock))
			require.ErrorIs(t, getError(other.Create(t.Context(), draft{})), agentstorage.ErrLocked)
		})
		createTitled(t, s, "ours")
		requireTitles(t, other, "ours")
	})
}

func TestFile_WaitsForForeignLockUnlessStale(t *testing.T) {
	child := testproc.Start(t, "idle")
	child.Kill()
	dead, now, old := child.PID(), time.Now(), time.Now().Add(-31*time.Second)
	formatLockFile := func(pid int, at time.Time) string {
		return fmt.Sprintf(`{"pid": %d, "agent": "x", "timestamp": %q}`, pid, itemstore.FormatTime(at))
	}
	owner := func(pid int) string { return fmt.Sprintf(`{"token": "t", "pid": %d, "acquiredAt": 0}`, pid) }
	for name, c := range map[string]struct {
		file, text string
		modified   time.Time
		stale      bool
	}{
		"held":                {"lock", formatLockFile(os.Getpid(), now), old, false},
		"half written":        {"lock", "", now, false},
		"directory held":      {"lock/owner.json", owner(os.Getpid()), now, false},
		"dead":                {"lock", formatLockFile(dead, now), now, true},
		"reused PID":          {"lock", formatLockFile(os.Getpid(), old), now, true},
		"from the future":     {"lock", formatLockFile(os.Getpid(), now.Add(time.Hour)), old, true},
		"never written":       {"lock", "", old, true},
		"directory dead":      {"lock/owner.json", owner(dead), now, true},
		"directory abandoned": {"lock/owner.json", owner(os.Getpid()), old, true},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeFile(t, newItemsPath(t), formatDocument("a"))
			dir := filepath.Dir(path)
			require.NoError(t, os.Chtimes(writeFile(t, filepath.Join(dir, c.file), c.text), c.modified, c.modified))
			s := openFile(t, path, itemstore.LockTimeout(20*time.Millisecond))
			requireTitles(t, s, "a")
			if !c.stale {
				require.ErrorIs(t, getError(s.Create(t.Context(), draft{})), agentstorage.ErrLocked)
				require.Equal(t, c.text, readFile(t, filepath.Join(dir, c.file)))
				require.NoError(t, os.RemoveAll(filepath.Join(dir, "lock")))
			}
			createTitled(t, s, "b")
			_, err := os.Lstat(filepath.Join(dir, "lock"))
			require.ErrorIs(t, err, os.ErrNotExist)
		})
	}
}

func TestFile_WithoutHardLinks(t *testing.T) {
	itemstore.WithoutHardLinks(t)
	t.Run("writes", TestFile_ChangedDuringCommit)
	t.Run("others' locks", TestFile_WaitsForForeignLockUnlessStale)
	t.Run("side files", TestFile_CommitSurvivesDeletedLockFiles)
	t.Run("a lock left by one of ours", func(t *testing.T) {
		path, lockContent := newItemsPath(t), fmt.Sprintf(`{"pid": %d}`, os.Getpid())
		writeFile(t, path+".owner", lockContent)
		writeFile(t, filepath.Join(filepath.Dir(path), "lock"), lockContent)
		createTitled(t, openFile(t, path, itemstore.LockTimeout(time.Second)), "a")
	})
}

func TestFile_UnchangedItemsKeepTheirText(t *testing.T) {
	const item = `    {
      "title": "cut \ud83d",
      "id": "a",
      "createdAt": "2026-03-01T10:30:00+01:00",
      "updatedAt": "2026-03-01T09:30:00Z",
      "status": "",
      "data": {},
      "tags": []
    },
`
	rest := `{"id": "b", ` + timestampFields + `, "data": {}, "title": null}, {"id": "c", ` + timestampFields + `}]}`
	for _, saved := range []string{item, strings.ReplaceAll(item, "\n", "\r\n\t"), strings.ReplaceAll(item, "\n", "")} {
		path := writeFile(t, newItemsPath(t), `{"version": 1, "items": [`+saved+rest)
		s := openFile(t, path)
		for range 2 {
			createTitled(t, s, "d")
			require.Contains(t, readFile(t, path), "[\n"+item)
			// AgentUse would reject the others as they were.
			require.NotContains(t, readFile(t, path), "null")
			require.Equal(t, strings.Count(readFile(t, path), `"id"`), strings.Count(readFile(t, path), `"data"`))
		}
	}
}

func TestFile_UpdateAtMaximumTimeReadsBack(t *testing.T) {
	path := writeFile(t, newItemsPath(t), strings.ReplaceAll(formatDocument("a"), "2026-03-01T09:30:00.000Z", "9999-12-31T23:59:59.9999999Z"))
	require.NoError(t, getError(openFile(t, path).Update(t.Context(), "a", patch{Title: "b"})))
	requireTitles(t, openFile(t, path), "b")
}
