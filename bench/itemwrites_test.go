package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	standardItemCount = 100_000
	claimRecordSize   = 300
)

func scorePatch() map[string]float64 { return map[string]float64{"score": rand.Float64()} }

func newUpdateCall(s *itemstore.Store, ids []string) func() {
	return func() { mustGet(s.Update(ctx, pickRandomID(ids), itemstore.Patch{Data: scorePatch()})) }
}

func BenchmarkItemWrites(b *testing.B) {
	p := newPair(b, generateJobs(standardItemCount, "ready"))
	draft := generateDrafts(1)[0]
	compareCloseRounds(b, "create", repeat(500, func() { mustGet(p.store.Create(ctx, draft)) }),
		peer{"SQLite", within(1.2), repeat(500, func() { insertItem(p.sql.insert, draft) })},
		peer{"bare write and fsync", reported, repeat(500, bareAppend(b, draft, standard))})
	compareCloseRounds(b, "update", repeat(500, newUpdateCall(p.store, p.ids)),
		peer{"SQLite", within(1.2), repeat(500, p.sql.newUpdateCall(p.sqlIDs))})
	compareCloseRounds(b, "claim", repeat(500, newClaimCall(p.store)), peer{"SQLite", level, repeat(500, p.sql.claim)},
		peer{"bare write and fsync", reported, repeat(500, bareAppend(b, strings.Repeat("x", claimRecordSize), standard))})
	compareRounds(b, "claim, 16 goroutines", repeatConcurrently(16, 200, newClaimCall(p.store)), peer{"SQLite", faster(8), repeatConcurrently(16, 40, p.sql.claim)})

	filteredClaim := nextJob
	filteredClaim.Filter.Where = map[string]any{"region": "region-3", "priority": 4}
	mustGet(p.sql.Exec(`CREATE INDEX by_choice ON items (type, status, data->>'region', data->>'priority'); ANALYZE`))
	take := mustGet(p.sql.Prepare(`UPDATE items SET status = 'working', updated = ? WHERE seq = (SELECT seq FROM items
		WHERE type = 'job' AND status = 'ready' AND data->>'region' = 'region-3' AND data->>'priority' = 4 ORDER BY seq LIMIT 1)
		RETURNING ` + columns))
	compareRounds(b, "claim with where", repeat(50, func() { mustGet(p.store.Claim(ctx, filteredClaim)) }),
		peer{"SQLite, index made for it", reported, repeat(50, func() { mustEqual(len(scanItems(take.Query(time.Now().UnixMilli()))), 1) })})

	leased, searching := nextJob, nextJob
	leased.Lease, searching.Filter.Q = time.Hour, rareWord
	compareRounds(b, "claim with a lease", repeat(200, func() { mustGet(p.store.Claim(ctx, leased)) }),
		peer{"ours without", reported, repeat(200, newClaimCall(p.store))})
	compareRounds(b, "claim with q", repeat(5, func() { mustGet(p.store.Claim(ctx, searching)) }),
		peer{"ours without", reported, repeat(5, newClaimCall(p.store))})
}

// BenchmarkItemShapes tries items other than the usual.
func BenchmarkItemShapes(b *testing.B) {
	tagged := generateDrafts(1)[0]
	for i := range 50 {
		tagged.Tags = append(tagged.Tags, fmt.Sprint("tag-", i))
	}
	for _, c := range []struct {
		name         string
		draft        itemstore.Draft
		items, calls int
	}{
		{"tiny items", itemstore.Draft{Type: "job", Data: scorePatch()}, 10_000, 200},
		{"items with 52 tags", tagged, 10_000, 200},
		{"1 MiB items", itemstore.Draft{Type: "job", Data: map[string]string{"text": generateText(rand.New(rand.NewPCG(5, 6)), 1<<20)}}, 50, 5},
	} {
		p := newPair(b, slices.Repeat([]itemstore.Draft{c.draft}, c.items))
		compareRounds(b, c.name+": create", repeat(c.calls, func() { mustGet(p.store.Create(ctx, c.draft)) }),
			peer{"SQLite", reported, repeat(c.calls, func() { insertItem(p.sql.insert, c.draft) })})
		compareRounds(b, c.name+": update", repeat(c.calls, newUpdateCall(p.store, p.ids)),
			peer{"SQLite", reported, repeat(c.calls, p.sql.newUpdateCall(p.sqlIDs))})
	}
}

func BenchmarkItemDrain(b *testing.B) {
	behind := func(finished int) round {
		s := openItems(tempPath(b, "items.jsonl"))
		createItems(s, slices.Concat(generateJobs(finished, "done"), generateJobs(10_000, "ready")))
		return repeat(300, func() {
			mustGet(s.Update(ctx, mustGet(s.Claim(ctx, nextJob)).ID, itemstore.Patch{Status: "done"}))
		})
	}
	compareRounds(b, "claim and finish, behind 100,000 done", behind(standardItemCount), peer{"ours behind none", within(1.25), behind(0)})
}

func BenchmarkItemsFile(b *testing.B) {
	for _, size := range []struct {
		name string
		n    int
	}{{"1,000", 1000}, {"10,000", 10_000}} {
		path := tempPath(b, "items.json")
		s := mustGet(itemstore.OpenFile(ctx, path))
		compareRounds(b, "items.json update at "+size.name, repeat(10, newUpdateCall(s, createItems(s, generateDrafts(size.n)))),
			peer{"bare write, fsync, rename", within(1.5), bareReplace(b, path, 10)})
	}
}
