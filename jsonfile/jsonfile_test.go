package jsonfile_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/jsonfile"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "plan.json")

	plan, err := jsonfile.Open[string](path)
	if err != nil {
		log.Panic(err)
	}
	defer plan.Close()
	if err := plan.Append(ctx, "research", "write"); err != nil {
		log.Panic(err)
	}

	file, _ := os.ReadFile(path)
	fmt.Print(string(file))
	// Output:
	// [
	//   "research",
	//   "write"
	// ]
}

type opener = conformance.Opener[agentstorage.Entry]

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "log.json") }

func newOpener(path string) opener {
	return func() (agentstorage.Storage[agentstorage.Entry], error) {
		return jsonfile.Open[agentstorage.Entry](path)
	}
}

func corruptWith(change func([]byte) []byte) conformance.Option {
	return conformance.Damage(func(t *testing.T) (opener, func() error) {
		path := newPath(t)
		return newOpener(path), func() error {
			b, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, change(b), 0o600))
		}
	})
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) opener { return newOpener(newPath(t)) },
		conformance.RequireLog(), conformance.RequireExtensions(), conformance.WholeLog(), conformance.LargeEntries(),
		corruptWith(func(b []byte) []byte { clear(b[len(b)/2:][:512]); return b }),
		corruptWith(func(b []byte) []byte { return b[:len(b)/2] }),
		corruptWith(func(b []byte) []byte { return append(b, b...) }),
	)
}

func Benchmark(b *testing.B) {
	conformance.Benchmark(b, func(b *testing.B) opener { return newOpener(newPath(b)) })
}

func writeTempLog(t *testing.T, content string, opts ...jsonfile.Option) (*agentstorage.Handle[json.RawMessage], string) {
	t.Helper()
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	h, err := jsonfile.Open[json.RawMessage](path, opts...)
	require.NoError(t, err)
	return h, path
}

func TestAppend_KeepsDigitsOrderAndEscapes(t *testing.T) {
	h, path := writeTempLog(t, `[{"z":1.50,"a":"\ud83d\u00e9","e":[],"o":{}}]`)
	require.NoError(t, h.Append(t.Context(), json.RawMessage("9007199254740995")))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, `[
  {
    "z": 1.50,
    "a": "\ud83d\u00e9",
    "e": [],
    "o": {}
  },
  9007199254740995
]
`, string(file))
}

func TestRead_EnforcesLimits(t *testing.T) {
	for _, entry := range []string{
		`"` + strings.Repeat("x", 4000) + `"`,
		strings.Repeat("[", 1001) + strings.Repeat("]", 1001),
		strings.Repeat("[", 1<<20),
	} {
		h, _ := writeTempLog(t, "[1,\n"+entry+"]", jsonfile.MaxEntrySize(4000))
		_, err := h.Read(t.Context())
		require.ErrorIs(t, err, agentstorage.ErrTooLarge)
		require.ErrorContains(t, err, "line 2")
	}
}

func TestRead_RefusesHugeFileWithoutLoading(t *testing.T) {
	const limit = 1 << 20
	for name, c := range map[string]struct {
		start, message string
		expected       error
	}{
		"another format": {"id,text\n", "line 1: corrupt data: not a JSON array", agentstorage.ErrCorrupt},
		"JSON Lines":     {"{}\n{}\n", "jsonl", agentstorage.ErrCorrupt},
		"an array":       {"\ufeff[1,\n2,\n", "over the limit of 1073741824", agentstorage.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			h, path := writeTempLog(t, c.start, jsonfile.MaxEntrySize(limit))
			require.NoError(t, os.Truncate(path, 1<<30+1))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := h.Read(t.Context())
			runtime.ReadMemStats(&after)
			require.ErrorIs(t, err, c.expected)
			require.ErrorContains(t, err, c.message)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32*limit))
		})
	}
}

func TestRead_EntriesAtLimits(t *testing.T) {
	for _, entry := range []string{`"abc"`, `[]`, `{"a":[1,{},[]],"b":null}`, strings.Repeat("[", 1000) + strings.Repeat("]", 1000)} {
		h, _ := writeTempLog(t, "\ufeff[\n  "+entry+" ,\n  "+entry+"\n]\n", jsonfile.MaxEntrySize(len(entry)))
		actual, err := h.Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, []json.RawMessage{[]byte(entry), []byte(entry)}, actual)
	}
}

func TestAppend_DoesNotIndentDeepEntry(t *testing.T) {
	entry := strings.Repeat("[", 999) + strings.Repeat("0,", 10000) + "0" + strings.Repeat("]", 999)
	h, path := writeTempLog(t, "")
	require.NoError(t, h.Append(t.Context(), json.RawMessage(entry), json.RawMessage("[1]")))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, string(file) == "[\n  "+entry+",\n  [\n    1\n  ]\n]\n")
}

// FuzzFile checks a handle that has read an earlier version of the file, and so
// parses only what is new, against encoding/json.
func FuzzFile(f *testing.F) {
	const start = "[\n  1,\n  {}"
	for _, rest := range []string{"\n]\n", ",\n  2\n]\n", ",]", ",2]]", "3]", ", [1, 2]]"} {
		f.Add(start + rest)
	}
	f.Fuzz(func(t *testing.T, file string) {
		h, path := writeTempLog(t, start+"]")
		_, err := h.Read(t.Context())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
		actual, err := h.Read(t.Context())
		if err != nil {
			require.True(t, errors.Is(err, agentstorage.ErrCorrupt) || errors.Is(err, agentstorage.ErrTooLarge), err)
			return
		}
		expected := []json.RawMessage{}
		if file = strings.Trim(strings.TrimPrefix(file, "\ufeff"), " \t\r\n"); file != "" {
			require.NoError(t, json.Unmarshal([]byte(file), &expected))
		}
		actualText, actualErr := json.Marshal(append([]json.RawMessage{}, actual...))
		expectedText, expectedErr := json.Marshal(expected)
		require.NoError(t, errors.Join(actualErr, expectedErr))
		require.Equal(t, string(expectedText), string(actualText))
	})
}
