package bench

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	gojson "github.com/goccy/go-json"
	"github.com/oklog/ulid/v2"

	"github.com/agentstorage/agentstorage/itemstore"
)

// sqliteItems is the item store as one would build it on SQLite: one table,
// prepared statements, and the one index that claims, pages and counts share.
type sqliteItems struct {
	*sql.DB
	insert, byID, patch, take *sql.Stmt
}

const columns = `id, type, status, title, tags, data, created, updated`

func openSQLiteItems(path string) *sqliteItems {
	db := openSQLite(path, "FULL")
	mustGet(db.Exec(`
		CREATE TABLE IF NOT EXISTS items (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, type TEXT, status TEXT,
			title TEXT, tags TEXT, data TEXT, created INTEGER, updated INTEGER);
		CREATE INDEX IF NOT EXISTS by_type_status ON items (type, status)`))
	return &sqliteItems{
		DB:     db,
		insert: mustGet(db.Prepare(`INSERT INTO items (` + columns + `) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`)),
		byID:   mustGet(db.Prepare(`SELECT ` + columns + ` FROM items WHERE id = ?`)),
		patch:  mustGet(db.Prepare(`UPDATE items SET data = json_patch(data, ?), updated = ? WHERE id = ? RETURNING ` + columns)),
		take: mustGet(db.Prepare(`UPDATE items SET status = 'working', updated = ? WHERE seq =
			(SELECT seq FROM items WHERE type = 'job' AND status = 'ready' ORDER BY seq LIMIT 1) RETURNING ` + columns)),
	}
}

func (s *sqliteItems) createItems(drafts []itemstore.Draft) (ids []string) {
	tx := mustGet(s.Begin())
	insert := tx.Stmt(s.insert)
	for _, d := range drafts {
		ids = append(ids, insertItem(insert, d))
	}
	must(tx.Commit())
	mustGet(s.Exec(`ANALYZE; PRAGMA wal_checkpoint(TRUNCATE)`))
	return ids
}

func insertItem(insert *sql.Stmt, d itemstore.Draft) string {
	id, now := ulid.MustNew(ulid.Now(), rand.Reader).String(), time.Now().UnixMilli()
	mustGet(insert.Exec(id, d.Type, d.Status, d.Title, string(mustGet(gojson.Marshal(d.Tags))), string(mustGet(gojson.Marshal(d.Data))), now, now))
	return id
}

func scanItems(rows *sql.Rows, err error) (items []itemstore.Item) {
	eachRow(mustGet(rows, err), func(rows *sql.Rows) {
		var (
			it               itemstore.Item
			tags             sql.RawBytes
			data             []byte
			created, updated int64
		)
		must(errors.Join(rows.Scan(&it.ID, &it.Type, &it.Status, &it.Title, &tags, &data, &created, &updated), gojson.Unmarshal(tags, &it.Tags)))
		it.Data, it.CreatedAt, it.UpdatedAt = json.RawMessage(data), time.UnixMilli(created), time.UnixMilli(updated)
		items = append(items, it)
	})
	return items
}

func (s *sqliteItems) claim() { mustEqual(len(scanItems(s.take.Query(time.Now().UnixMilli()))), 1) }

// page returns a query for 20 items and their total, which it returns.
func (s *sqliteItems) page(offset int, where string, args ...any) func() int {
	return s.newCountedPageQuery(`items WHERE `+where, offset, where, args...)
}

// pageBy is page for a side table, which alone gives the total and picks the 20.
func (s *sqliteItems) pageBy(seq, from string, args ...any) func() int {
	return s.newCountedPageQuery(from, 0, `seq IN (SELECT `+seq+` FROM `+from+` ORDER BY `+seq+` DESC LIMIT 20)`, args...)
}

func (s *sqliteItems) newCountedPageQuery(from string, offset int, where string, args ...any) func() int {
	count := mustGet(s.Prepare(`SELECT count(*) FROM ` + from))
	rows := mustGet(s.Prepare(`SELECT ` + columns + ` FROM items WHERE ` + where + ` ORDER BY seq DESC LIMIT 20 OFFSET ?`))
	return func() (total int) {
		must(count.QueryRow(args...).Scan(&total))
		mustEqual(len(scanItems(rows.Query(append(args[:len(args):len(args)], offset)...))), min(20, total-offset))
		return total
	}
}

func (s *sqliteItems) counts() func() int {
	groups := mustGet(s.Prepare(`SELECT type, status, count(*) FROM items GROUP BY type, status`))
	return func() (total int) {
		byType, byStatus := map[string]int{}, map[string]int{}
		eachRow(mustGet(groups.Query()), func(rows *sql.Rows) {
			var typ, status string
			var n int
			must(rows.Scan(&typ, &status, &n))
			byType[typ] += n
			byStatus[status] += n
			total += n
		})
		return total
	}
}

func (s *sqliteItems) newUpdateCall(ids []string) func() {
	return func() {
		mustEqual(len(scanItems(s.patch.Query(string(mustGet(gojson.Marshal(scorePatch()))), time.Now().UnixMilli(), pickRandomID(ids)))), 1)
	}
}
