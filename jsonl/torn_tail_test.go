package jsonl_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
)

const (
	one = "{\"n\":1}\n"
	two = "{\"n\":2}\n"
)

var (
	lostBlock   = strings.Repeat("\x00", 512)
	oldTime     = time.Unix(1e9, 0)
	secondEntry = json.RawMessage(two)
)

func TestAppend_QuarantinesTornTail(t *testing.T) {
	for name, c := range map[string]struct{ whole, tornTail string }{
		"part of an object":     {one, `{"n":`},
		"part of a character":   {one, "{\"n\":\"\xe6\x9d"},
		"part of an array":      {one, `[1,`},
		"NULs":                  {one, lostBlock},
		"part, then NULs":       {one, `{"n":` + lostBlock},
		"only part":             {"", `{"n":`},
		"only NULs":             {"", lostBlock},
		"NULs for the new line": {strings.TrimSpace(one), lostBlock},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeTempLog(t, c.whole+c.tornTail)
			kept := ""
			if c.whole != "" {
				kept = one
			}
			require.Equal(t, kept, readLines(t, path))
			require.Equal(t, c.whole+c.tornTail, readFile(t, path))

			log := openRaw(t, path)
			require.NoError(t, log.Append(t.Context(), secondEntry))
			require.Equal(t, kept+two, readFile(t, path))
			require.Equal(t, c.tornTail+"\n", readFile(t, path+".damaged"))

			require.NoError(t, log.Clear(t.Context()))
			require.NoFileExists(t, path+".damaged")
		})
	}
}

func TestRead_OtherCorruptionIsErrCorrupt(t *testing.T) {
	for name, c := range map[string]struct{ file, line string }{
		"a terminated fragment": {one + "{\"n\":\n", "line 2"},
		"text at the end":       {one + "oops", "line 2"},
		"two values on a line":  {one + `{"n":2}{"n":3}`, "line 2"},
		"only part of a string": {`"abc`, "line 1"},
		"NULs between lines":    {one + "\n" + lostBlock + two, "line 3"},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeTempLog(t, c.file)
			log := openRaw(t, path)
			_, readErr := log.Read(t.Context())
			for _, err := range []error{readErr, log.Append(t.Context(), secondEntry)} {
				require.ErrorIs(t, err, agentstorage.ErrCorrupt)
				require.ErrorContains(t, err, path+", "+c.line)
				require.ErrorContains(t, err, "Repair")
			}
			require.Equal(t, c.file, readFile(t, path))
		})
	}
}

func TestCompact_QuarantinesTornTail(t *testing.T) {
	path := writeTempLog(t, one+`{"n":`)
	log := openRaw(t, path)
	_, at, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	require.NoError(t, agentstorage.Compact(t.Context(), log, at, secondEntry))
	require.Equal(t, two, readFile(t, path))
	require.Equal(t, "{\"n\":\n", readFile(t, path+".damaged"))
}

// FuzzFile checks that, whatever the log and its lock file contain, the ways
// to read agree, an append loses nothing, and a repaired log reads.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{one + two, one + `{"n":`, one + lostBlock + two, "\ufeff1\r\n\n[2", "a,b\n", "[\n  1\n]\n"} {
		f.Add(seed, []byte("asl1"))
	}
	f.Fuzz(func(t *testing.T, file string, lock []byte) {
		path := writeTempLog(t, file)
		require.NoError(t, os.WriteFile(path+".lock", lock, 0o600))
		log := openRaw(t, path, jsonl.NoSync())
		before, err := log.Read(t.Context())
		if err != nil {
			require.True(t, errors.Is(err, agentstorage.ErrCorrupt) || errors.Is(err, agentstorage.ErrTooLarge), err)
			if _, err := jsonl.Repair(t.Context(), path, jsonl.NoSync()); err != nil {
				require.Equal(t, file, readFile(t, path))
				return
			}
			before, err = log.Read(t.Context())
			require.NoError(t, err)
		}
		require.Equal(t, joinLines(before), readLines(t, path))
		require.NoError(t, log.Append(t.Context(), secondEntry))
		require.Equal(t, joinLines(before)+two, readLines(t, path))
	})
}

func FuzzCursor(f *testing.F) {
	path := newPath(f)
	log := openRaw(f, path)
	all := []json.RawMessage{[]byte("12"), []byte(`{"n":1}`), []byte(`"3"`)}
	for _, e := range all {
		at, err := agentstorage.AppendIf(f.Context(), log, agentstorage.End, e)
		require.NoError(f, err)
		f.Add(string(at))
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		page, err := log.Raw().Next(t.Context(), agentstorage.Cursor(cursor), 0)
		if err != nil {
			require.ErrorIs(t, err, agentstorage.ErrConflict)
			return
		}
		require.Equal(t, joinLines(all[len(all)-len(page.Entries):]), joinLines(page.Entries))
	})
}

func TestRead_DetectsEditThatEndsLastLine(t *testing.T) {
	path := writeTempLog(t, one+`{"n":3}`)
	log := openRaw(t, path)
	_, err := log.Read(t.Context())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(two+"{\"n\":3}\n"), 0o600))
	actual, err := log.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, readFile(t, path), joinLines(actual))
}
