package jsonl_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/jsonl"
)

type opener = conformance.Opener[agentstorage.Entry]

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testproc.Main(m, roles)
}

var roles = map[string]testproc.Role{}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "log.jsonl") }

func newOpener(path string, opts ...jsonl.Option) opener {
	return func() (agentstorage.Storage[agentstorage.Entry], error) {
		return jsonl.Open[agentstorage.Entry](path, opts...)
	}
}

func corruptWith(change func([]byte) []byte) conformance.Option {
	return conformance.Damage(func(t *testing.T) (opener, func() error) {
		path := newPath(t)
		return newOpener(path), func() error { return os.WriteFile(path, change([]byte(readFile(t, path))), 0o600) }
	})
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) opener { return newOpener(newPath(t)) },
		conformance.RequireLog(), conformance.RequireExtensions(), conformance.LargeEntries(),
		corruptWith(func(b []byte) []byte { clear(b[len(b)/2:][:512]); return b }),
		corruptWith(func(b []byte) []byte { return b[1:] }),
		corruptWith(func(b []byte) []byte { return append(b, "{\"id\":\n"...) }),
	)
}

func TestConformance_NoSync(t *testing.T) {
	conformance.Run(t, func(t *testing.T) opener { return newOpener(newPath(t), jsonl.NoSync()) }, conformance.RequireLog(), conformance.RequireExtensions())
}

func Benchmark(b *testing.B) {
	conformance.Benchmark(b, func(b *testing.B) opener { return newOpener(newPath(b)) })
}

func writeTempLog(t testing.TB, content string) string {
	t.Helper()
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	// An old file has no write in progress to wait for.
	require.NoError(t, os.Chtimes(path, oldTime, oldTime))
	return path
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(b)
}

func openRaw(t testing.TB, path string, opts ...jsonl.Option) *agentstorage.Handle[json.RawMessage] {
	t.Helper()
	log, err := jsonl.Open[json.RawMessage](path, opts...)
	require.NoError(t, err)
	return log
}

func joinLines(entries []json.RawMessage) string {
	var b strings.Builder
	for _, e := range entries {
		b.Write(e)
		b.WriteByte('\n')
	}
	return b.String()
}

// lines returns the log as a clean file, having checked that every way to read agrees.
func readLines(t testing.TB, path string) string {
	t.Helper()
	log := openRaw(t, path)
	read, err := log.Read(t.Context())
	require.NoError(t, err)
	tail, err := agentstorage.Tail(t.Context(), log, len(read)+1)
	require.NoError(t, err)
	require.Equal(t, joinLines(read), joinLines(tail))
	var streamed []json.RawMessage
	for e, err := range agentstorage.All(t.Context(), log) {
		require.NoError(t, err)
		streamed = append(streamed, e)
	}
	require.Equal(t, joinLines(read), joinLines(streamed))
	return joinLines(read)
}

func TestAppend_KeepsUnicodeSeparatorsInOneLine(t *testing.T) {
	path := newPath(t)
	entry := json.RawMessage("{\n \"text\": \"\u2028\u2029\u0085\\u0000\\ud83d\"\r\n}")
	require.NoError(t, openRaw(t, path).Append(t.Context(), entry))
	require.Equal(t, "{\"text\":\"\u2028\u2029\u0085\\u0000\\ud83d\"}\n", readFile(t, path))
	require.Equal(t, readFile(t, path), readLines(t, path))
}

func TestAppend_NonObjectEntries(t *testing.T) {
	path := writeTempLog(t, "[1,2]\n\"two\"\nnull\n34")
	require.NoError(t, openRaw(t, path).Append(t.Context(), json.RawMessage("5")))
	require.Equal(t, "[1,2]\n\"two\"\nnull\n34\n5\n", readLines(t, path))
}

func TestOpen_RefusesOneLineArray(t *testing.T) {
	const array = `[{"id":"a","type":"input","data":1,"timestamp":1}]`
	path := writeTempLog(t, array)
	log, err := jsonl.Open[agentstorage.Entry](path)
	require.NoError(t, err)
	_, err = log.Read(t.Context())
	require.ErrorContains(t, err, "jsonfile")
	require.ErrorContains(t, log.Append(t.Context(), agentstorage.Entry{ID: "b"}), "jsonfile")
	require.Equal(t, array, readFile(t, path))
}

func TestRead_EnforcesLimits(t *testing.T) {
	long := `"` + strings.Repeat("x", 1<<20) + `"`
	for name, line := range map[string]string{
		"just too long": long[:2000] + "\"\n",
		"far too long":  long + "\n",
		"no newline":    long,
		"too deep":      strings.Repeat("[", 1001) + strings.Repeat("]", 1001) + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			limit := 2000
			if name == "too deep" {
				limit = 4000
			}
			log := openRaw(t, writeTempLog(t, "{}\n"+line), jsonl.MaxEntrySize(limit))
			_, err := log.Read(t.Context())
			require.ErrorIs(t, err, agentstorage.ErrTooLarge)
			require.ErrorContains(t, err, "line 2")
			_, err = agentstorage.Tail(t.Context(), log, 1)
			require.ErrorIs(t, err, agentstorage.ErrTooLarge)
		})
	}
	_, err := jsonl.Open[int]("log.jsonl", jsonl.MaxEntrySize(0))
	require.ErrorIs(t, err, fs.ErrInvalid)
}

func TestRead_LinesAcrossReadBoundaries(t *testing.T) {
	var file bytes.Buffer
	for size := 1; file.Len() < 10<<20; size += size/4 + 1 {
		file.WriteString(`"` + strings.Repeat("x", size) + "\"\n")
	}
	require.True(t, file.String() == readLines(t, writeTempLog(t, strings.ReplaceAll(file.String(), "\n", "\r\n\n"))))
}
