package itemstore_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/mem"
)

var goldenClock = itemstore.Clock(func() time.Time { return time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC) })

// The files in testdata/golden were written by this code. Every later version
// must open them, so add to them and never change them.
func TestGolden_Version1(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/golden")))
	basic, err := jsonl.Open[itemstore.Record](filepath.Join(dir, "three-methods-v1.jsonl"))
	require.NoError(t, err)
	for _, s := range []*itemstore.Store{
		openFile(t, filepath.Join(dir, "items-v1.json"), goldenClock),
		openJSONL(t, filepath.Join(dir, "log-v1.jsonl"), goldenClock),
		openJSONL(t, filepath.Join(dir, "log-with-marks-v1.jsonl"), goldenClock),
		mustOpen(t, newBorrowingOpener(t, basic.Basic()), goldenClock),
	} {
		requireTitles(t, s, "leased", "東京 🚀 <b>")
		it, existed, err := s.CreateOrGet(t.Context(), draft{Key: "k"})
		require.NoError(t, err)
		require.True(t, existed)
		text, err := it.MarshalJSON()
		require.NoError(t, err)
		require.Equal(t, `{"id":"`+it.ID+`","createdAt":"2026-03-01T09:30:00.000Z","updatedAt":"2026-03-01T09:30:00.000001Z",`+
			`"type":"note","status":"done","title":"東京 🚀 <b>","createdBy":"writer","data":{"z":9007199254740995,"a":[]},`+
			`"parentId":"p","tags":["x"],"key":"k"}`, string(text))
		page, err := s.List(t.Context(), itemstore.Query{Status: "running"})
		require.NoError(t, err)
		require.Equal(t, &itemstore.Lease{Holder: "writer", ExpiresAt: it.CreatedAt.Add(time.Hour)}, page.Items[0].Lease)
	}
}

func TestItem_JSONRoundTrips(t *testing.T) {
	const text = `{"id":"a","createdAt":"2026-03-01T09:30:00.120Z","updatedAt":"2026-03-01T09:30:00.000000001Z","data":{"k":1},` +
		`"attempts":2,"lease":{"token":"t","holder":"h","expiresAt":"2026-03-01T09:30:00.000Z"}}`
	var it itemstore.Item
	require.NoError(t, json.Unmarshal([]byte(text), &it))
	again, err := json.Marshal(it)
	require.NoError(t, err)
	require.Equal(t, text, string(again))
}

func exportItems(t *testing.T, s *itemstore.Store) string {
	var text strings.Builder
	require.NoError(t, s.Export(t.Context(), &text))
	return text.String()
}

// requireUsable checks that a store which opened can be searched, written and moved.
func requireUsable(t *testing.T, s *itemstore.Store, reopen func() *itemstore.Store) {
	ctx := t.Context()
	for _, f := range []filter{{Q: "é\""}, {Q: "n"}, {Where: object{"z": 1}}, {Tag: "x", Since: time.Unix(1, 0)}} {
		require.NoError(t, getError(s.Count(ctx, f)))
	}
	createTitled(t, s, "new")
	require.NoError(t, getError(s.Claim(ctx, jobClaim)))
	text := exportItems(t, s)
	require.True(t, json.Valid([]byte(text)))
	require.Equal(t, text, exportItems(t, reopen()))
}

func FuzzItemsFile(f *testing.F) {
	f.Add(readFile(f, "testdata/golden/items-v1.json"))
	f.Add(strings.Replace(formatDocument("a", "b"), "{}", `{"z":"\ud83d\\","z":1e999}, "x": null`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		path := writeFile(t, newItemsPath(t), text)
		s := openFile(t, path, itemstore.Lazy(), goldenClock)
		if _, err := s.Create(t.Context(), draft{}); err != nil {
			require.Equal(t, text, readFile(t, path))
			return
		}
		requireUsable(t, s, func() *itemstore.Store { return openFile(t, path, goldenClock) })
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(readFile(f, "testdata/golden/log-v1.jsonl"))
	f.Add(readFile(f, "testdata/golden/log-v2.jsonl"))
	f.Add(readFile(f, "testdata/golden/log-v3.jsonl"))
	f.Add(readFile(f, "testdata/golden/three-methods-v1.jsonl"))
	f.Add(`{ "id": "x", "itemstore": 1, "at": "2026-03-01T09:30:00Z", "part": 1, "more": true, "changes": [] }`)
	f.Fuzz(func(t *testing.T, text string) {
		log := mem.New[itemstore.Record]()
		for line := range strings.Lines(text) {
			_, _ = log.Raw().Append(t.Context(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
				return []json.RawMessage{raw(line)}, nil // refused unless it is JSON
			})
		}
		if s, err := itemstore.New(t.Context(), log, goldenClock); err == nil {
			requireUsable(t, s, func() *itemstore.Store { return mustOpen(t, newBorrowingOpener(t, log.Basic()), goldenClock) })
		}
	})
}

// The log is a first commit in two parts, whose first item has a field that we do not know.
func TestGolden_SplitCommit(t *testing.T) {
	parts := slices.Collect(strings.Lines(readFile(t, "testdata/golden/log-in-parts-v1.jsonl")))
	writeLog := func(lines ...string) string { return writeFile(t, newLogPath(t), strings.Join(lines, "")) }

	s := openJSONL(t, writeLog(parts...))
	requireTitles(t, s, "c", "b", "a")
	require.Contains(t, exportItems(t, s), `"priority": 9007199254740995`)

	// Whole, it would open even if its parts were taken for separate commits.
	for lost := range parts {
		requireTitles(t, openJSONL(t, writeLog(slices.Delete(slices.Clone(parts), lost, lost+1)...)))
	}
}

// The log has every field and kind of change that version 2 added.
func TestGolden_Version2(t *testing.T) {
	expected := readFile(t, "testdata/golden/export-with-schedule-v1.json")
	replayed := openJSONL(t, writeFile(t, newLogPath(t), readFile(t, "testdata/golden/log-v2.jsonl")), goldenClock)
	require.Equal(t, expected, exportItems(t, replayed))
	imported := openMemory(t, goldenClock)
	require.NoError(t, getError(imported.Import(t.Context(), strings.NewReader(expected))))
	require.Equal(t, expected, exportItems(t, imported))
}

// Three handles wrote the log. The third and fourth records state that the log was durable
// only up to the end of the first.
func TestGolden_Version3(t *testing.T) {
	golden := readFile(t, "testdata/golden/log-v3.jsonl")
	s := openJSONL(t, writeFile(t, newLogPath(t), golden))
	requireTitles(t, s, "c", "b", "a")
	counts, err := s.Count(t.Context(), filter{Status: "running"})
	require.NoError(t, err)
	require.Equal(t, 1, counts.Total)

	writeWithHole := func(lost string) string {
		require.Contains(t, golden, lost)
		return writeFile(t, newLogPath(t), strings.Replace(golden, lost, strings.Repeat("\x00", len(lost)), 1))
	}
	for lost, expected := range map[string][]string{
		`"title":"b"`:                 {"a"},
		`"title":"c"`:                 {"b", "a"},
		"]}\n" + `{"itemstore":3,"un`: {"a"},
		`"status":"running"`:          {"c", "b", "a"},
	} {
		path := writeWithHole(lost)
		s := openJSONL(t, path)
		requireTitles(t, s, expected...)
		createTitled(t, s, "next")
		requireTitles(t, openJSONL(t, path), append([]string{"next"}, expected...)...)
		require.Contains(t, readFile(t, path+".damaged"), `"itemstore":3`)
	}
	for _, lost := range []string{`"title":"a"`, "]}\n" + `{"itemstore":1`} {
		s := openJSONL(t, writeWithHole(lost), itemstore.Lazy())
		require.ErrorIs(t, getError(s.Count(t.Context(), filter{})), agentstorage.ErrCorrupt, lost)
	}
}

func TestRecord_HasLowestVersion(t *testing.T) {
	path := newLogPath(t)
	s := openJSONL(t, path, itemstore.Agent("writer"))
	require.NoError(t, s.Delete(t.Context(), createTitled(t, s, "plain").ID))
	require.NotContains(t, readFile(t, path), `"itemstore":2`)
	id := createTitled(t, s, "a").ID
	require.NoError(t, getError(s.Create(t.Context(), draft{Priority: 1})))
	require.NoError(t, getError(s.Update(t.Context(), id, patch{Status: "done"})))
	require.Equal(t, 2, strings.Count(readFile(t, path), `"itemstore":2`))
}

// A record is parsed once, so that parse must find every syntax error.
func TestRecord_SyntaxErrorIsCorrupt(t *testing.T) {
	for _, data := range []string{`{"k":tru}`, `{"k":"\x"}`, `{"k":01}`, `{"k":[1,]}`, "{\"k\":\"\x01\"}"} {
		path := newLogPath(t)
		s := openJSONL(t, path)
		for _, title := range []string{"a", "b", "c"} {
			createTitled(t, s, title)
		}
		writeFile(t, path, strings.Replace(readFile(t, path), `"b","data":{}`, `"b","data":`+data, 1))
		require.ErrorIs(t, getError(s.Count(t.Context(), filter{})), agentstorage.ErrCorrupt, data)
	}
}
