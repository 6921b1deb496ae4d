package itemstore_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

var benchmarkItemCount = flag.Int("items", 100_000, "items in the benchmarks' stores")

// generateDraft has about 600 bytes of data in 8 keys.
func generateDraft(i int) itemstore.Draft {
	words := strings.Fields("the agent reviewed budget latency and retry of a Migration with pricing for onboarding outage in roadmap")
	random := rand.New(rand.NewPCG(1, uint64(i)))
	var summary strings.Builder
	for summary.Len() < 440 {
		summary.WriteString(words[random.IntN(len(words))] + " ")
	}
	return itemstore.Draft{
		Type:   []string{"job", "topic", "article", "review"}[random.IntN(4)],
		Status: []string{"ready", "running", "done", "done", "failed"}[random.IntN(5)],
		Title:  fmt.Sprint("Item number ", i),
		Tags:   []string{fmt.Sprint("tag", i%10), fmt.Sprint("batch", i/100)},
		Data: json.RawMessage(fmt.Sprintf(
			`{"n":%d,"stage":"s%d","score":%d.5,"approved":%t,"url":"https://example.com/a/%d","owner":"worker-%d","links":[1,2,3],"summary":%q}`,
			i, i%50, i%10, i%2 == 0, i, i%16, summary.String())),
	}
}

func createSamples(t testing.TB, s *itemstore.Store, n int) (last itemstore.Item) {
	t.Helper()
	for i := 0; i < n; {
		var ops []itemstore.Op
		for ; i < n && len(ops) < 1000; i++ {
			ops = append(ops, itemstore.CreateOp(generateDraft(i)))
		}
		results, err := s.Batch(t.Context(), ops...)
		require.NoError(t, err)
		last = results[len(results)-1].Item
	}
	return last
}

func measureHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func BenchmarkJSONL(b *testing.B) {
	ctx, path := b.Context(), filepath.Join(b.TempDir(), "items.jsonl")
	s := openJSONL(b, path)
	last := createSamples(b, s, *benchmarkItemCount)
	require.NoError(b, s.Close())
	run := func(name string, op func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			require.NoError(b, op())
			for b.Loop() {
				if err := op(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	list := func(name string, f itemstore.Filter, offset int) {
		run("list/"+name, func() error {
			_, err := s.List(ctx, itemstore.Query{Filter: f, Limit: 20, Offset: offset})
			return err
		})
	}
	run("open", func() error { return openJSONL(b, path).Close() })
	run("open with encoding/json", func() error {
		f, err := os.Open(path)
		defer func() { _ = f.Close() }()
		for dec := json.NewDecoder(f); err == nil && dec.More(); {
			var record struct {
				Changes []struct {
					Put struct {
						ID, Type, Status, Title string
						CreatedAt, UpdatedAt    time.Time
						Tags                    []string
						Data                    json.RawMessage
					}
				}
			}
			err = dec.Decode(&record)
		}
		return err
	})

	s = openJSONL(b, path)
	run("get", func() error { _, err := s.Get(ctx, last.ID); return err })
	list("type and status", itemstore.Filter{Type: "job", Status: "ready"}, 0)
	list("deep offset", itemstore.Filter{Status: "done"}, *benchmarkItemCount/4)
	list("tag", itemstore.Filter{Tag: "batch7"}, 0)
	list("since", itemstore.Filter{Since: last.UpdatedAt}, 0)
	list("where", itemstore.Filter{Where: map[string]any{"stage": "s7"}}, 0)
	list("q rare", itemstore.Filter{Q: "zeppelin"}, 0)
	list("q of common letters", itemstore.Filter{Q: "tenant"}, 0)
	list("q frequent", itemstore.Filter{Q: "BUDGET latency"}, 0)
	key := 0
	run("list/where on a new key", func() error {
		key++
		_, err := s.List(ctx, itemstore.Query{Where: map[string]any{fmt.Sprint(key): 1}})
		return err
	})
	run("count", func() error { _, err := s.Count(ctx, itemstore.Filter{}); return err })
	run("count filtered", func() error { _, err := s.Count(ctx, itemstore.Filter{Type: "job"}); return err })

	s = openJSONL(b, path)
	draft := generateDraft(0)
	run("create", func() error { _, err := s.Create(ctx, draft); return err })
	claim := func(where map[string]any) error {
		for _, move := range [][2]string{{"ready", "running"}, {"running", "ready"}} {
			f := itemstore.Filter{Type: "job", Status: move[0], Where: where}
			if _, err := s.Claim(ctx, itemstore.ClaimRequest{Filter: f, Patch: itemstore.Patch{Status: move[1]}}); err != nil {
				return err
			}
		}
		return nil
	}
	run("two claims", func() error { return claim(nil) })
	run("two claims with where", func() error { return claim(map[string]any{"stage": "s7"}) })
	other := openJSONL(b, path)
	run("two claims after another handle's", func() error {
		s, other = other, s
		return claim(nil)
	})
	b.Run("two claims in 16 goroutines", func(b *testing.B) {
		b.SetParallelism(max(1, 16/runtime.GOMAXPROCS(0)))
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if err := claim(nil); err != nil {
					b.Error(err)
				}
			}
		})
	})
}

func BenchmarkFileWrite(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := openFile(b, filepath.Join(b.TempDir(), "items.json"))
			id := createSamples(b, s, n).ID
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				_, err := s.Update(b.Context(), id, itemstore.Patch{Title: fmt.Sprint(i)})
				require.NoError(b, err)
			}
		})
	}
}

func TestMemoryTable_WithinThreeTimesJSON(t *testing.T) {
	const n = 3000
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "items.jsonl")
	writer := openJSONL(t, path)
	last := createSamples(t, writer, n)
	require.NoError(t, writer.Close())
	text, err := json.Marshal(last)
	require.NoError(t, err)

	before := measureHeap()
	require.NoError(t, os.RemoveAll(path+".checkpoint"))
	s := openJSONL(t, path, itemstore.ReadOnly())
	for _, f := range []itemstore.Filter{
		{Type: "job", Status: "ready", Tag: "tag1", ParentID: "x"}, {Q: "É"},
		{Where: map[string]any{"n": 1}}, {Where: map[string]any{"summary": "x"}}, {Where: map[string]any{"stage": "s1"}},
	} {
		_, err := s.Count(ctx, f)
		require.NoError(t, err)
	}
	perItem := (measureHeap() - before) / n
	t.Logf("%d bytes an item, for %d of JSON", perItem, len(text))
	require.Less(t, perItem, int64(3*len(text)))
}
