package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
)

// BenchmarkPages renders each page of a jsonl store that is already loaded.
func BenchmarkPages(b *testing.B) {
	for _, n := range []int{100, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { benchmarkPages(b, n) })
	}
}

func benchmarkPages(b *testing.B, n int) {
	f := newFixture(b)
	store, ids := f.openStore("jobs", "jsonl", job)
	for len(ids) < n {
		ids = append(ids, f.createItems(store, generateDrafts(min(n-len(ids), 5000), func(i int) itemstore.Draft {
			i += len(ids)
			return itemstore.Draft{
				Type: []string{"job", "topic", "review"}[i%3], Status: []string{"ready", "in_progress", "done", "failed"}[i%4],
				Title: fmt.Sprint("Survey number ", i), Tags: []string{fmt.Sprint("batch-", i%50)}, ParentID: ids[0],
				Data: map[string]any{
					"n": i, "stage": "review", "score": i % 10, "approved": i%2 == 0, "site": "north shore", "depth": 4.5,
					"links": []string{"a", "b"}, "summary": strings.Repeat("Low water leaves pools among the rocks. ", 12) + "Kelp.",
				},
			}
		})...)...)
	}
	if err := store.Close(); err != nil {
		b.Fatal(err)
	}
	loaded := f.RequireOK("/stores/jobs")
	for _, page := range [][2]string{
		{"index", ""},
		{"table", "/jobs"},
		{"last page", "/jobs?page=9999"},
		{"filters", "/jobs?type=job&status=done&since=1h"},
		{"where", "/jobs?where=score%3D3"},
		{"search with no match", "/jobs?q=zebra"},
		{"search that all match", "/jobs?q=kelp&page=9999"},
		{"highlight", "/jobs?highlight=" + ids[n/2]},
		{"highlight in a search", "/jobs?q=kelp&highlight=" + ids[1]},
		{"item", "/jobs?item=" + ids[n/2]},
		{"parent of all", "/jobs?item=" + ids[0]},
	} {
		b.Run(page[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if p := f.Send(webtest.NewRequest(http.MethodGet, "/stores"+page[1], "")); p.Code != http.StatusOK {
					b.Fatal(p.Text())
				}
			}
		})
	}
	b.Run("poll", func(b *testing.B) {
		for b.Loop() {
			if p := loaded.Poll(); p.Code != http.StatusNotModified {
				b.Fatal(p.Code)
			}
		}
	})
}
