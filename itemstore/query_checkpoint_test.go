//go:build unix

package itemstore_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

var multilingualWords = append(strings.Fields("the of and Straße STRASSE İstanbul ıslak ΟΔΌΣ οδός Привет résumé re\u0301sume\u0301 ﬁle 東京都庁 ｻｰﾊﾞｰ "+
	"서울에서 \u1112\u1161\u11ab ก\u0e38\u0e48ง ก\u0e48\u0e38ง क\u093c\u094dत क\u094d\u093cत שָׁלוֹם 👩\u200d💻 1.50e3 a\"b\\c </x> \x00"),
	"two\nlines", strings.Repeat("0123456789abcdef", 12)+"Suffix")

// A queryGenerator generates items and queries over a large vocabulary in several scripts.
type queryGenerator struct {
	*rand.Rand
	wordRanks *rand.Zipf
}

func newQueryGenerator(seed uint64) queryGenerator {
	random := rand.New(rand.NewPCG(seed, 0))
	return queryGenerator{random, rand.NewZipf(random, 1.1, 2, 50_000)}
}

func (g queryGenerator) pickOne[T any](choices ...T) T { return choices[g.IntN(len(choices))] }

func (g queryGenerator) generateText(wordCount int) string {
	words := make([]string, wordCount)
	for i := range words {
		words[i] = g.pickOne(g.pickOne(multilingualWords...), fmt.Sprintf("W%x", g.wordRanks.Uint64()*2654435761%(1<<24)))
	}
	return strings.Join(words, g.pickOne(" ", " ", ", ", ""))
}

// generateValue favors values that are equal in the bytes that a column stores.
func (g queryGenerator) generateValue() any {
	return g.pickOne[any](g.IntN(5)-2, json.Number(fmt.Sprintf("%s1.0000000000000%d", g.pickOne("", "-"), g.IntN(20))),
		json.Number(fmt.Sprint("1e", g.pickOne(-300, 300)+g.IntN(3))), "a long prefix "+g.generateText(1), g.generateText(g.IntN(2)))
}

// generateTime returns times that are often within one microsecond.
func (g queryGenerator) generateTime() time.Time {
	return time.Unix(1.7e9+g.Int64N(3), g.pickOne[int64](0, 1, 999, 1000, 1001)).UTC()
}

func (g queryGenerator) generateImport(t testing.TB, firstID, itemCount int) *strings.Reader {
	items := make([]object, itemCount)
	for i := range items {
		items[i] = object{
			"id": fmt.Sprint("id", firstID+i), "createdAt": g.generateTime(), "updatedAt": g.generateTime(), "type": g.generateText(1),
			"status": g.pickOne("ready", "done"), "title": g.generateText(g.IntN(3)), "tags": g.pickOne([]string{}, []string{g.generateText(1)}),
			"data": object{"text": g.generateText(g.IntN(12)), "value": g.pickOne(g.generateValue(), g.generateValue(), g.pickOne[any](nil, true, []int{1}))},
		}
	}
	encoded, err := json.Marshal(object{"version": 1, "items": items})
	require.NoError(t, err)
	return strings.NewReader(string(encoded))
}

func (g queryGenerator) generateQuery() itemstore.Query {
	query := itemstore.Query{Limit: g.pickOne(1, 5), Offset: g.pickOne(0, 0, 3, 70)}
	query.Sort = g.pickOne("", "", g.pickOne("", "-")+g.pickOne("createdAt", "updatedAt", "title", "data.value"))
	for range 1 + g.IntN(2) {
		switch g.IntN(6) {
		case 0, 1:
			runes := []rune(g.generateText(2))
			start := g.IntN(len(runes))
			query.Q = string(runes[start:min(len(runes), start+1+g.IntN(10))])
		case 2:
			query.Search = g.generateText(1 + g.IntN(3))
		case 3:
			query.Where = object{"value": object{g.pickOne("$eq", "$ne", "$gt", "$gte", "$lt", "$lte"): g.generateValue()}}
		case 4:
			query.Since, query.Before = g.generateTime(), g.pickOne(time.Time{}, g.generateTime())
		default:
			query.Status = "ready"
		}
	}
	return query
}

// newLayeredLog returns a closed log whose items are in two segments and the tail. The
// first segment has dead slots.
func (g queryGenerator) newLayeredLog(t testing.TB, itemCount int) (path string) {
	path = newLogPath(t)
	firstID := 0
	for _, layer := range []struct{ itemCount, checkpointAfter int }{{itemCount, 1}, {itemCount / 8, 1}, {itemCount / 8, 1 << 30}} {
		s := openJSONL(t, path, itemstore.CheckpointAfter(layer.checkpointAfter))
		if firstID > 0 {
			update := itemstore.UpdateOp(fmt.Sprint("id", g.IntN(itemCount/2)), patch{Title: g.generateText(2)})
			require.NoError(t, getError(s.Batch(t.Context(), update, itemstore.DeleteOp(fmt.Sprint("id", firstID-1)))))
		}
		require.NoError(t, getError(s.Import(t.Context(), g.generateImport(t, firstID, layer.itemCount))))
		require.NoError(t, s.Close())
		firstID += layer.itemCount
	}
	return path
}

// openReplayed opens a copy of the log at path, without its checkpoint.
func openReplayed(t testing.TB, path string) *itemstore.Store {
	return openJSONL(t, writeFile(t, newLogPath(t), readFile(t, path)), itemstore.ReadOnly())
}

func (g queryGenerator) requireEqualResults(t *testing.T, expectedStore, actualStore *itemstore.Store, queryCount int) {
	for range queryCount {
		query := g.generateQuery()
		expected, err := expectedStore.List(t.Context(), query)
		require.NoError(t, err)
		actual, err := actualStore.List(t.Context(), query)
		require.NoError(t, err)
		require.Equal(t, expected, actual, "%+v", query)
	}
	require.Equal(t, exportItems(t, expectedStore), exportItems(t, actualStore))
}

func TestCheckpoint_QueriesEqualReplay(t *testing.T) {
	for seed := range *seedCount {
		generator := newQueryGenerator(uint64(seed))
		path := generator.newLayeredLog(t, 1200)
		s := openJSONL(t, path, itemstore.ReadOnly())
		segmentCount, _, memoryItemCount := itemstore.CountTables(s)
		require.Equal(t, 2, segmentCount)
		require.Positive(t, memoryItemCount)
		generator.requireEqualResults(t, openReplayed(t, path), s, 200)
	}
}

func TestCheckpoint_SegmentIndexedInPartsEqualsReplay(t *testing.T) {
	generator := newQueryGenerator(1)
	path := generator.newLayeredLog(t, 17_000)
	generator.requireEqualResults(t, openReplayed(t, path), openJSONL(t, path, itemstore.ReadOnly()), 20)
}

// A new handle has no index for the key, so it narrows its scan by the text index.
func TestCheckpoint_FirstWhereEqualsReplay(t *testing.T) {
	texts := append([]string{"", "--", "5", "5.0", "true", "null", "c7", "C7", "c7 x", "x c7", "東京", "京", `"c7"`}, multilingualWords...)
	values := []raw{raw(`5`), raw(`5.0`), raw(`0.5e1`), raw(`true`), raw(`"\u0063\u0037"`), raw(`["c7"]`), raw(`{"value":"c7"}`)}
	for _, text := range texts {
		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		values = append(values, encoded)
	}
	var creates []itemstore.Op
	for _, value := range slices.Repeat(values, 3) {
		creates = append(creates, itemstore.CreateOp(draft{Title: "c7", Data: object{"value": value}}))
	}
	path := newLogPath(t)
	writer := openJSONL(t, path, itemstore.CheckpointAfter(1))
	require.NoError(t, getError(writer.Batch(t.Context(), creates...)))
	require.NoError(t, writer.Close())

	replayed := openReplayed(t, path)
	for _, text := range texts {
		for _, condition := range []object{{"$eq": text}, {"$ne": text}, {"$in": []string{"absent", text, "Straße"}}} {
			query := itemstore.Query{Where: object{"value": condition}}
			expected, err := replayed.List(t.Context(), query)
			require.NoError(t, err)
			require.NotZero(t, expected.Total)
			s := openJSONL(t, path, itemstore.ReadOnly())
			requireMemoryItems(t, s, 0)
			actual, err := s.List(t.Context(), query)
			require.NoError(t, err)
			require.Equal(t, expected, actual, condition)
		}
	}
}

// A read of an unmapped segment would be handled as corruption, and show only as a warning.
func TestCheckpoint_ReplacedDuringQueries(t *testing.T) {
	generator := newQueryGenerator(2)
	path := generator.newLayeredLog(t, 200)
	var warnings strings.Builder
	opts := []itemstore.Option{itemstore.CheckpointAfter(1), itemstore.Logger(slog.New(slog.NewTextHandler(&warnings, nil)))}
	stores := []*itemstore.Store{openJSONL(t, path, opts...), openJSONL(t, path, opts...)}
	var (
		readers    sync.WaitGroup
		isFinished atomic.Bool
	)
	stopReaders := func() {
		isFinished.Store(true)
		readers.Wait()
	}
	defer stopReaders()
	for i := range 4 {
		readers.Go(func() {
			queries, s := newQueryGenerator(uint64(i)), stores[i%2]
			for !isFinished.Load() {
				assert.NoError(t, getError(s.List(t.Context(), queries.generateQuery())))
				if queries.IntN(20) == 0 {
					assert.NoError(t, s.Export(t.Context(), io.Discard))
				}
			}
		})
	}
	for i := range 6 {
		s := generator.pickOne(stores...)
		require.NoError(t, getError(s.UpdateMany(t.Context(), filter{Status: "ready"}, patch{Priority: 1 + i})))
		itemstore.WaitForMaintenance(s)
		if i == 3 {
			require.NoError(t, s.Compact(t.Context()))
		}
	}
	stopReaders()
	for _, s := range stores {
		generator.requireEqualResults(t, openReplayed(t, path), s, 10)
		require.NoError(t, s.Close())
	}
	require.Empty(t, warnings.String())
}

// FuzzCheckpoint_ResultsEqualReplay overwrites or truncates a file of the checkpoint, before
// or after the store opens it.
func FuzzCheckpoint_ResultsEqualReplay(f *testing.F) {
	path := newQueryGenerator(1).newLayeredLog(f, 80)
	replayed := openReplayed(f, path)
	files, err := filepath.Glob(path + ".checkpoint/*.segment")
	require.NoError(f, err)
	files = append(files, path+".checkpoint/manifest")
	for i := range 12 {
		f.Add(uint8(i), uint32(i*7919), []byte{0xff}[:i%2], i%4 < 2)
	}
	f.Fuzz(func(t *testing.T, fileIndex uint8, offset uint32, replacement []byte, isOpenedFirst bool) {
		openStore := func() *itemstore.Store {
			return openJSONL(t, path, itemstore.ReadOnly(), itemstore.Logger(slog.New(slog.DiscardHandler)))
		}
		var s *itemstore.Store
		if isOpenedFirst {
			s = openStore()
		}
		file := files[int(fileIndex)%len(files)]
		original := readFile(t, file)
		defer writeFile(t, file, original)
		corrupt, start := []byte(original), int(offset%uint32(len(original)))
		copy(corrupt[start:], replacement)
		if len(replacement) == 0 {
			corrupt = corrupt[:start]
		}
		require.NoError(t, os.WriteFile(file, corrupt, 0o600))
		if !isOpenedFirst {
			s = openStore()
		}
		newQueryGenerator(uint64(offset)).requireEqualResults(t, replayed, s, 10)
	})
}
