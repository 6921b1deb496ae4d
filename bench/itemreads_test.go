package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// A query returns its total, on which the sides must agree.
type query = func() int

type queryPeer struct {
	name  string
	goal  goal
	query query
}

// compareQueries repeats each query for about 50 ms a round.
func compareQueries(b *testing.B, title string, ours query, peers ...queryPeer) {
	b.Helper()
	total := ours()
	timed := func(q query) round {
		checked := func() { mustEqual(q(), total) }
		return repeat(1+int(50*time.Millisecond/repeat(2, checked)()), checked)
	}
	var others []peer
	for _, p := range peers {
		others = append(others, peer{p.name, p.goal, timed(p.query)})
	}
	compareRounds(b, title, timed(ours), others...)
}

var (
	readyJobs   = itemstore.Filter{Type: "job", Status: "ready"}
	oneCustomer = itemstore.Filter{Where: map[string]any{"customer": "c7"}}
)

const like = `title LIKE ?1 OR type LIKE ?1 OR tags LIKE ?1 OR data LIKE ?1`

func BenchmarkItemReads(b *testing.B) {
	all := generateDrafts(standardItemCount)
	p := newPair(b, all)
	s, db := p.store, p.sql
	sqlite := func(g goal, q query) queryPeer { return queryPeer{"SQLite", g, q} }

	// A second database pays for the special indexes, so that the first is as in the other cases.
	special := openSQLiteItems(tempPath(b, "special.db"))
	special.createItems(all)
	mustGet(special.Exec(`CREATE INDEX by_customer ON items (data->>'customer'); CREATE INDEX by_time ON items (updated);
		CREATE TABLE tags (tag TEXT, item INTEGER, PRIMARY KEY (tag, item)) WITHOUT ROWID;
		INSERT INTO tags SELECT value, seq FROM items, json_each(tags)`))

	compareRounds(b, "get", repeat(5000, func() { mustGet(s.Get(ctx, pickRandomID(p.ids))) }),
		peer{"SQLite", faster(2), repeat(5000, func() { mustEqual(len(scanItems(db.byID.Query(pickRandomID(p.sqlIDs)))), 1) })})
	compareQueries(b, "list 20 by type and status, with total", newListCall(s, 0, readyJobs),
		sqlite(faster(10), db.page(0, `type = 'job' AND status = 'ready'`)))
	compareQueries(b, "counts by type and status", func() int { return mustGet(s.Count(ctx, itemstore.Filter{})).Total },
		sqlite(faster(50), db.counts()))
	compareQueries(b, "where on a data key", newListCall(s, 0, oneCustomer),
		sqlite(faster(10), db.page(0, `data->>'customer' = ?`, "c7")),
		queryPeer{"SQLite, index made for it", reported, special.page(0, `data->>'customer' = ?`, "c7")})

	for _, q := range [][2]string{{"a rare word", rareWord}, {"a common word", commonWord}} {
		peers := []queryPeer{{"SQLite LIKE", faster(4), db.page(0, like, "%"+q[1]+"%")}}
		if _, err := special.Exec(`CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, type, tags, data, content = items, content_rowid = seq);
			INSERT INTO words (words) VALUES ('rebuild')`); err == nil {
			peers = append(peers, queryPeer{"SQLite FTS5", reported, special.pageBy(`rowid`, `words(?)`, q[1])})
		} else {
			b.Log("no FTS5 row; build with -tags sqlite_fts5:", err)
		}
		compareQueries(b, "q, "+q[0], newListCall(s, 0, itemstore.Filter{Q: q[1]}), peers...)
	}

	compareQueries(b, "list by tag", newListCall(s, 0, itemstore.Filter{Tag: "t3"}),
		queryPeer{"SQLite, table of tags", reported, special.pageBy(`item`, `tags WHERE tag = ?`, "t3")})
	compareQueries(b, "list at offset 90,000", newListCall(s, 90_000, itemstore.Filter{}), sqlite(reported, db.page(90_000, `1`)))
	time.Sleep(2 * time.Millisecond) // both sides keep milliseconds
	since := time.Now().Truncate(time.Millisecond)
	for i := 0; i < standardItemCount; i += 100 {
		newUpdateCall(s, p.ids[i:i+1])()
	}
	mustGet(special.Exec(`UPDATE items SET updated = ? WHERE seq % 100 = 1`, time.Now().UnixMilli()))
	compareQueries(b, "since, matching a scattered 1%", newListCall(s, 0, itemstore.Filter{Since: since}),
		queryPeer{"SQLite, index made for it", reported, special.page(0, `updated >= ?`, since.UnixMilli())})
}

func newOpenRound(path string) round { return repeat(1, func() { must(openItems(path).Close()) }) }

// A commit is what a record of new items holds.
type commit struct {
	Changes []struct {
		Put struct {
			ID, Type, Status, Title string
			Tags                    []string
			Data                    json.RawMessage
			CreatedAt, UpdatedAt    time.Time
		}
	}
}

func BenchmarkItemOpen(b *testing.B) {
	p := newPair(b, generateDrafts(standardItemCount))
	must(p.store.Close()) // waits for the checkpoint
	compareRounds(b, "open", newOpenRound(p.path), peer{"SQLite", reported, repeat(10, func() { must(openSQLiteItems(p.sqlPath).Close()) })})

	copyPath := tempPath(b, "copy.jsonl")
	must(os.WriteFile(copyPath, mustGet(os.ReadFile(p.path)), 0o600))
	replay := func() {
		must(mustGet(itemstore.New(ctx, mustGet(jsonl.Open[itemstore.Record](copyPath)), itemstore.ReadOnly())).Close())
	}
	compareRounds(b, "open without a checkpoint", repeat(1, replay),
		peer{"decoding the file with encoding/json", reported, repeat(1, func() { bareRead[commit](p.path, standard) })})

	var fresh *itemstore.Store
	first := func(f itemstore.Filter) round {
		return repeat(1, func() { newListCall(fresh, 0, f)() }).withSetup(func() { fresh = openItems(p.path); measureHeap() })
	}
	search, where := p.sql.page(0, like, "%"+rareWord+"%"), p.sql.page(0, `data->>'customer' = ?`, "c7")
	compareRounds(b, "q, first on a store", first(itemstore.Filter{Q: rareWord}), peer{"SQLite LIKE", level, repeat(1, func() { search() })})
	compareRounds(b, "where, first on a store", first(oneCustomer), peer{"SQLite", reported, repeat(1, func() { where() })})
	fresh = nil

	measureStoreMemory(p.path, "memory, after searches and where on six keys")
}

func measureStoreMemory(path, title string) {
	before := measureHeap()
	s := openItems(path)
	for range 3 { // which leaves a sketch of each item
		for _, f := range []itemstore.Filter{readyJobs, {Q: rareWord}, {Tag: "t3"}, {Since: time.Now()}} {
			newListCall(s, 0, f)()
		}
	}
	for _, key := range []string{"url", "customer", "region", "priority", "score", "approved"} {
		newListCall(s, 0, itemstore.Filter{Where: map[string]any{key: "c7"}})()
	}
	held := measureHeap() - before
	var live int64
	for _, it := range mustGet(s.List(ctx, itemstore.Query{})).Items {
		live += int64(len(mustGet(json.Marshal(it))))
	}
	compareMemory(title, held, "the live items' JSON", live, within(3))
}

// importOldItem adds an item that sorts before every other, as one does after the clock steps back.
func importOldItem(s *itemstore.Store) {
	const document = `{"version":1,"items":[{"id":"old%s","createdAt":%[2]q,"updatedAt":%[2]q,"data":{}}]}`
	createdAt := itemstore.FormatTime(time.Unix(1e9-numbers.Load(), 0))
	mustEqual(mustGet(s.Import(ctx, strings.NewReader(fmt.Sprintf(document, nextNumber(), createdAt)))), 1)
}

// BenchmarkItemCompaction checks that a compaction does not stall its handle's reads.
func BenchmarkItemCompaction(b *testing.B) {
	newSlowestGetRound := func(itemCount int) round {
		path := tempPath(b, "items.jsonl")
		createCheckpointedItems(path, generateDrafts(itemCount))
		return func() (slowest time.Duration) {
			s := openItems(path)
			id := mustGet(s.List(ctx, itemstore.Query{Limit: 1})).Items[0].ID
			var isDone atomic.Bool
			go func() {
				must(s.Compact(ctx))
				isDone.Store(true)
			}()
			for !isDone.Load() {
				startTime := time.Now()
				mustGet(s.Get(ctx, id))
				slowest = max(slowest, time.Since(startTime))
			}
			must(s.Close())
			return slowest
		}
	}
	compareRounds(b, "slowest get during a compaction of 100,000", newSlowestGetRound(standardItemCount),
		peer{"ours at 10,000", reported, newSlowestGetRound(standardItemCount / 10)})
}

// BenchmarkItemScale checks that costs follow the live items, and grow no faster.
func BenchmarkItemScale(b *testing.B) {
	filled := func(n int) (*itemstore.Store, []string, string) {
		path := tempPath(b, "items.jsonl")
		s := openItems(path)
		return s, createItems(s, generateDrafts(n)), path
	}
	fresh, _, freshPath := filled(10_000)
	old, ids, oldPath := filled(10_000)
	repeatConcurrently(64, 500_000/64, newUpdateCall(old, ids))()
	compareRounds(b, "open 10,000 after 500,000 updates", newOpenRound(oldPath), peer{"ours after none", reported, newOpenRound(freshPath)})
	compareMemory("its file", mustGet(os.Stat(oldPath)).Size(), "ours after none", mustGet(os.Stat(freshPath)).Size(), reported)
	must(old.Close())
	must(fresh.Close())

	small, smallIDs, smallPath := filled(standardItemCount)
	large, largeIDs, largePath := filled(10 * standardItemCount)
	for _, c := range []struct {
		title string
		work  time.Duration // how much more there is to do
		n     int
		op    func(*itemstore.Store, []string)
	}{
		{"update", 1, 200, func(s *itemstore.Store, ids []string) { newUpdateCall(s, ids)() }},
		{"claim", 1, 200, func(s *itemstore.Store, _ []string) { newClaimCall(s)() }},
		{"import of one old item", 1, 50, func(s *itemstore.Store, _ []string) { importOldItem(s) }},
		{"list 20", 1, 2000, func(s *itemstore.Store, _ []string) { newListCall(s, 0, readyJobs)() }},
		{"q", 10, 2, func(s *itemstore.Store, _ []string) { newListCall(s, 0, itemstore.Filter{Q: rareWord})() }},
	} {
		name := map[time.Duration]string{1: "ours at 100,000", 10: "ours at 100,000, times 10"}[c.work]
		compareRounds(b, c.title+" at 1M items", repeat(c.n, func() { c.op(large, largeIDs) }),
			peer{name, within(1.25), repeat(c.n, func() { c.op(small, smallIDs) }).scaleBy(c.work)})
	}
	must(small.Close())
	must(large.Close())
	compareRounds(b, "open 1M items", newOpenRound(largePath), peer{"ours at 100,000, times 10", within(1.25), newOpenRound(smallPath).scaleBy(10)})
	measureStoreMemory(largePath, "memory at 1M items")
}
