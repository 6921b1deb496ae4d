package jsonl_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
)

func TestRepair_KeepsEveryEntry(t *testing.T) {
	for name, c := range map[string]struct {
		file, quarantined string
		moved             int
	}{
		"bad lines":          {"oops\n" + one + "{\"n\":\n" + two, "oops\n{\"n\":\n", 2},
		"NULs between lines": {one + lostBlock + two, lostBlock + two, 1},
		"a line of NULs":     {one + lostBlock + "\n" + two, lostBlock + "\n", 1},
		"spliced records": {`{"n":0,"s":"cut` + one + `{"n":0,"s":"cut` + strings.TrimSpace(two) + "{\"n\n",
			`{"n":0,"s":"cut` + one + `{"n":0,"s":"cut{"n":2}{"n` + "\n", 2},
		"no newline between":     {`{"n":1}` + two, `{"n":1}` + two, 1},
		"cut after a colon":      {one + `{"n":` + two, `{"n":` + two, 1},
		"a nested value is none": {one + "{\"n\":0,\"in\":{\"x\":1}\n" + two, "{\"n\":0,\"in\":{\"x\":1}\n", 1},
		"JSON in prose is none":  {one + "failed: {\"code\":1}\n" + two, "failed: {\"code\":1}\n", 1},
		"raw newlines":           {one + "{\"out\":\"rows:\n7\n[]\nok\nend\"}\n" + two, "{\"out\":\"rows:\n7\n[]\nok\nend\"}\n", 5},
		"not UTF-8":              {one + "\"caf\xe9\"\n" + two, "\"caf\xe9\"\n", 1},
		"a torn tail":            {one + two + `{"n":`, "{\"n\":\n", 1},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeTempLog(t, c.file)
			moved, err := jsonl.Repair(t.Context(), path)
			require.NoError(t, err)
			require.Equal(t, c.moved, moved)
			require.Equal(t, one+two, readFile(t, path))
			require.Equal(t, c.quarantined, readFile(t, path+".damaged"))
		})
	}
}

func TestRepair_DoesNotWriteValidLog(t *testing.T) {
	const file = "\ufeff" + one + "\r\n" + two
	path := writeTempLog(t, file)
	log := openRaw(t, path)
	_, at, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	moved, err := jsonl.Repair(t.Context(), path)
	require.NoError(t, err)
	require.Zero(t, moved)
	require.Equal(t, file, readFile(t, path))
	_, err = agentstorage.AppendIf(t.Context(), log, at, secondEntry)
	require.NoError(t, err)
}

func TestRepair_RefusesOtherFormats(t *testing.T) {
	for name, file := range map[string]string{
		"CSV":                  "id,text\n1,a\n",
		"CSV with a lone cell": "count\n1\n2\n",
		"an array":             "[\n  1,\n  2\n]\n",
		"an indented object":   "{\n  \"version\": 1,\n  \"items\": [\n    \"a\"\n  ]\n}\n",
		"CR for a newline":     "{}\r{}\r",
		"UTF-16":               "\xff\xfe{\x00}\x00\n\x00",
	} {
		t.Run(name, func(t *testing.T) {
			path := writeTempLog(t, file)
			_, err := jsonl.Repair(t.Context(), path)
			require.ErrorIs(t, err, agentstorage.ErrCorrupt)
			require.Equal(t, file, readFile(t, path))
			require.NoFileExists(t, path+".damaged")
		})
	}
}

func TestCompact_RefusesCorruptLog(t *testing.T) {
	path := writeTempLog(t, one+"oops\n"+one)
	log := openRaw(t, path)
	at, err := agentstorage.AppendIf(t.Context(), log, agentstorage.End, secondEntry)
	require.NoError(t, err)
	for _, err := range []error{agentstorage.Compact(t.Context(), log, at), agentstorage.Rewind(t.Context(), log, at, 1)} {
		require.ErrorIs(t, err, agentstorage.ErrCorrupt)
		require.ErrorContains(t, err, "line 2")
	}
	require.Equal(t, one+"oops\n"+one+two, readFile(t, path))
}

func TestRepair_AcceptsConcatenatedFiles(t *testing.T) {
	path := writeTempLog(t, "\ufeff"+one+"\ufeff"+two+"\ufeff")
	moved, err := jsonl.Repair(t.Context(), path)
	require.NoError(t, err)
	require.Zero(t, moved)
	log := openRaw(t, path)
	entries, at, err := log.Snapshot(t.Context())
	require.NoError(t, err)
	require.Len(t, entries, 2)
	require.Equal(t, two, string(entries[1])+"\n")
	_, err = agentstorage.AppendIf(t.Context(), log, at, secondEntry)
	require.NoError(t, err)
	entries, err = openRaw(t, path).Read(t.Context())
	require.NoError(t, err)
	require.Len(t, entries, 3)
}
