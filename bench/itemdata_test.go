package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// payload is about 600 bytes in 8 keys.
type payload struct {
	URL      string  `json:"url"`
	Summary  string  `json:"summary"`
	Notes    string  `json:"notes"`
	Customer string  `json:"customer"`
	Region   string  `json:"region"`
	Priority int     `json:"priority"`
	Score    float64 `json:"score"`
	Approved bool    `json:"approved"`
}

// rareWord is in one item of a thousand.
const rareWord = "zeppelin"

// generateDrafts returns a mix of 4 types and 5 statuses, 200 tags and 1,000 customers.
func generateDrafts(n int) []itemstore.Draft {
	r := rand.New(rand.NewPCG(3, 4))
	all := make([]itemstore.Draft, n)
	for i := range all {
		p := payload{
			URL: fmt.Sprintf("https://example.com/articles/%016x", r.Uint64()), Summary: generateText(r, 280), Notes: generateText(r, 130),
			Customer: fmt.Sprint("c", r.IntN(1000)), Region: fmt.Sprint("region-", r.IntN(8)),
			Priority: r.IntN(5), Score: float64(r.IntN(1000)) / 1000, Approved: r.IntN(2) == 0,
		}
		if i%1000 == 0 {
			p.Notes += "Zeppelin"
		}
		all[i] = itemstore.Draft{
			Type:   []string{"job", "note", "lead", "report"}[r.IntN(4)],
			Status: []string{"ready", "working", "review", "done", "failed"}[r.IntN(5)],
			Title:  generateText(r, 30), Tags: []string{fmt.Sprint("t", r.IntN(10)), fmt.Sprint("u", r.IntN(190))}, Data: p,
		}
	}
	return all
}

// generateJobs returns drafts that are all jobs of one status.
func generateJobs(n int, status string) []itemstore.Draft {
	all := generateDrafts(n)
	for i := range all {
		all[i].Type, all[i].Status = "job", status
	}
	return all
}

func openItems(path string) *itemstore.Store {
	return mustGet(itemstore.New(ctx, mustGet(jsonl.Open[itemstore.Record](path))))
}

func createItems(s *itemstore.Store, drafts []itemstore.Draft) (ids []string) {
	for chunk := range slices.Chunk(drafts, 1000) {
		var ops []itemstore.Op
		for _, d := range chunk {
			ops = append(ops, itemstore.CreateOp(d))
		}
		for _, r := range mustGet(s.Batch(ctx, ops...)) {
			ids = append(ids, r.Item.ID)
		}
	}
	return ids
}

// A pair is the same items in our store, on jsonl, and in SQLite.
type pair struct {
	path, sqlPath string
	store         *itemstore.Store
	sql           *sqliteItems
	ids, sqlIDs   []string
}

func newPair(b *testing.B, drafts []itemstore.Draft) *pair {
	p := &pair{path: tempPath(b, "items.jsonl"), sqlPath: tempPath(b, "items.db")}
	p.store, p.sql = openItems(p.path), openSQLiteItems(p.sqlPath)
	p.ids, p.sqlIDs = createItems(p.store, drafts), p.sql.createItems(drafts)
	b.Cleanup(func() { must(p.store.Close()); must(p.sql.Close()) })
	return p
}

func pickRandomID(ids []string) string { return ids[rand.IntN(len(ids))] }

var nextJob = itemstore.ClaimRequest{Filter: itemstore.Filter{Type: "job", Status: "ready"}, Patch: itemstore.Patch{Status: "working"}}

func newClaimCall(s *itemstore.Store) func() { return func() { mustGet(s.Claim(ctx, nextJob)) } }

func newListCall(s *itemstore.Store, offset int, f itemstore.Filter) func() int {
	return func() int {
		page := mustGet(s.List(ctx, itemstore.Query{Filter: f, Limit: 20, Offset: offset}))
		mustEqual(len(page.Items), min(20, page.Total-offset))
		return page.Total
	}
}
