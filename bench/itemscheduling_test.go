package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// createCheckpointedItems closes the store, which waits for its checkpoint.
func createCheckpointedItems(path string, drafts []itemstore.Draft) {
	s := openItems(path)
	createItems(s, drafts)
	must(s.Close())
}

// withItems opens a store for one call, as a command does.
func withItems(path string, call func(*itemstore.Store), opts ...itemstore.Option) {
	log := mustGet(jsonl.Open[itemstore.Record](path))
	s := mustGet(itemstore.New(ctx, log, append(opts, itemstore.OnClose(log.Close))...))
	call(s)
	must(s.Close())
}

func newQueryCall(s *itemstore.Store, q itemstore.Query) query {
	q.Limit = 20
	return func() int { return mustGet(s.List(ctx, q)).Total }
}

func BenchmarkItemScheduling(b *testing.B) {
	newClaimRound := func(skippedCount int, makeSkipped func(*itemstore.Draft)) round {
		drafts := generateJobs(skippedCount+10_000, "ready")
		for i := range skippedCount {
			makeSkipped(&drafts[i])
		}
		path := tempPath(b, "items.jsonl")
		createCheckpointedItems(path, slices.Concat([]itemstore.Draft{{Key: "blocker"}}, drafts))
		s := openItems(path)
		b.Cleanup(func() { must(s.Close()) })
		return repeat(100, newClaimCall(s))
	}
	behindNone, tomorrow := newClaimRound(0, nil), time.Now().Add(24*time.Hour)
	for _, c := range []struct {
		name        string
		makeSkipped func(*itemstore.Draft)
	}{
		{"blocked", func(d *itemstore.Draft) { d.BlockedBy = []string{"blocker"} }},
		{"delayed", func(d *itemstore.Draft) { d.NotBefore = tomorrow }},
		{"of lower priority", func(d *itemstore.Draft) { d.Priority = -1 }},
	} {
		compareRounds(b, "claim behind 100,000 "+c.name, newClaimRound(standardItemCount, c.makeSkipped), peer{"ours behind none", within(1.25), behindNone})
	}
}

const threeWords = commonWord + " " + secondCommonWord + " " + rareWord

func BenchmarkItemCheckpoint(b *testing.B) {
	drafts, path, sqlPath := generateDrafts(standardItemCount), tempPath(b, "items.jsonl"), tempPath(b, "items.db")
	createCheckpointedItems(path, drafts)
	db := openSQLiteItems(sqlPath)
	db.createItems(drafts)
	must(db.Close())

	withSQLite := func(call func(*sqliteItems)) round {
		return repeat(10, func() {
			db := openSQLiteItems(sqlPath)
			call(db)
			must(db.Close())
		})
	}
	openAndList := repeat(10, func() {
		withItems(path, func(s *itemstore.Store) { newListCall(s, 0, readyJobs)() }, itemstore.ReadOnly())
	})
	sqliteList := withSQLite(func(db *sqliteItems) { db.page(0, `type = 'job' AND status = 'ready'`)() })
	compareRounds(b, "open and list 20", openAndList, peer{"SQLite", faster(2), sqliteList})
	// A checkpoint is due after about 260 claims.
	withItems(path, func(s *itemstore.Store) { repeat(250, newClaimCall(s))() })
	compareRounds(b, "open and list 20, longest tail", openAndList, peer{"SQLite", within(3), sqliteList})
	withItems(path, func(s *itemstore.Store) { must(s.Compact(ctx)) })
	compareRounds(b, "open and claim", repeat(5, func() { withItems(path, func(s *itemstore.Store) { newClaimCall(s)() }) }),
		peer{"SQLite", faster(2), withSQLite((*sqliteItems).claim)})

	s := openItems(path)
	db = openSQLiteItems(sqlPath)
	b.Cleanup(func() { must(s.Close()); must(db.Close()) })
	mustGet(db.Exec(`CREATE INDEX by_score ON items (data->>'score'); ANALYZE`))
	compareQueries(b, "range with a sort, 20 rows and total",
		newQueryCall(s, itemstore.Query{Where: map[string]any{"score": map[string]any{"$gt": 0.8}}, Sort: "-data.score"}),
		queryPeer{"SQLite, index made for it", level, db.newOrderedPageQuery(`items WHERE data->>'score' > 0.8`,
			`items WHERE data->>'score' > 0.8 ORDER BY data->>'score' DESC, seq DESC LIMIT 20`)})

	_, err := db.Exec(`CREATE VIRTUAL TABLE words USING fts5(title, tags, data, content = items, content_rowid = seq);
		INSERT INTO words (words) VALUES ('rebuild')`)
	if err != nil {
		b.Log("no FTS5 rows; build with -tags sqlite_fts5:", err)
		return
	}
	for _, c := range []struct {
		title, word string
		goal        goal
	}{{"q by index, a rare word", rareWord, level}, {"q by index, a common word", commonWord, faster(5)}} {
		compareQueries(b, c.title, newListCall(s, 0, itemstore.Filter{Q: c.word}), queryPeer{"SQLite FTS5", c.goal, db.pageBy(`rowid`, `words(?)`, c.word)})
	}
	matches := fmt.Sprintf(`words('%s')`, strings.ReplaceAll(threeWords, " ", " OR "))
	compareQueries(b, "search, three words", newQueryCall(s, itemstore.Query{Search: threeWords}),
		queryPeer{"SQLite FTS5", faster(3), db.newOrderedPageQuery(matches, `items WHERE seq IN (SELECT rowid FROM `+matches+` ORDER BY rank LIMIT 20)`)})
}

// newOrderedPageQuery counts the rows of one FROM clause, and reads the 20 items of another.
func (s *sqliteItems) newOrderedPageQuery(countedFrom, pageFrom string) query {
	count, rows := mustGet(s.Prepare(`SELECT count(*) FROM `+countedFrom)), mustGet(s.Prepare(`SELECT `+columns+` FROM `+pageFrom))
	return func() (total int) {
		must(count.QueryRow().Scan(&total))
		mustEqual(len(scanItems(rows.Query())), 20)
		return total
	}
}
