package bench

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	gojson "github.com/goccy/go-json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
)

const (
	chatsPerUser    = 100
	sidebarPageSize = 20
	scrollPageSize  = 50
)

func formatChatID(i int) string {
	return fmt.Sprintf("user-%d.chat-%d", i/chatsPerUser, i%chatsPerUser)
}

// newSidebarRound lists the newest chats of the first user, with their titles,
// in a set of logCount logs.
func newSidebarRound(b *testing.B, location string, logCount int) round {
	set := mustGet(logset.Open[entry](ctx, location))
	b.Cleanup(func() { must(set.Close()) })
	var nextIndex atomic.Int64
	const writerCount = 50
	repeatConcurrently(writerCount, logCount/writerCount, func() {
		i := int(nextIndex.Add(1) - 1)
		id := formatChatID(i)
		if i >= chatsPerUser && filepath.IsAbs(location) { // saves the fsyncs
			must(os.WriteFile(filepath.Join(location, id+".jsonl"), []byte("{}\n"), 0o600))
			return
		}
		must(mustGet(set.Log(id)).Append(ctx, entry{ID: id}))
		if i < chatsPerUser {
			must(set.SetMetadata(ctx, id, map[string]any{"title": "A chat about " + id}))
		}
	})()
	query := logset.Query{Prefix: "user-0.", NewestFirst: true, Limit: sidebarPageSize}
	return repeat(100, func() { mustEqual(len(mustGet(set.ListPage(ctx, query)).Logs), sidebarPageSize) })
}

func newSQLiteSidebarRound(b *testing.B, logCount int) round {
	db := openSQLite(tempPath(b, "chats.db"), "FULL")
	b.Cleanup(func() { must(db.Close()) })
	mustGet(db.Exec(`CREATE TABLE chats (id TEXT PRIMARY KEY, owner INTEGER, modified INTEGER, metadata BLOB);
		CREATE INDEX sidebar ON chats (owner, modified DESC, id, metadata)`))
	tx := mustGet(db.Begin())
	for i := range logCount {
		id := formatChatID(i)
		mustGet(tx.Exec(`INSERT INTO chats VALUES (?, ?, ?, ?)`, id, i/chatsPerUser, i, `{"title":"A chat about `+id+`"}`))
	}
	must(tx.Commit())
	query := mustGet(db.Prepare(`SELECT id, modified, metadata FROM chats WHERE owner = ? ORDER BY modified DESC, id LIMIT ?`))
	return repeat(100, func() {
		var page []logset.Info
		eachRow(mustGet(query.Query(0, sidebarPageSize)), func(rows *sql.Rows) {
			var (
				id       string
				modified int64
				metadata []byte
			)
			must(rows.Scan(&id, &modified, &metadata))
			page = append(page, logset.Info{ID: id, Modified: time.UnixMicro(modified), Metadata: metadata})
		})
		mustEqual(len(page), sidebarPageSize)
	})
}

func BenchmarkSidebar(b *testing.B) {
	const largeCount, smallCount = 50_000, 500
	sqlite := newSQLiteSidebarRound(b, largeCount)
	compareSizes := func(b *testing.B, backend, largeLocation, smallLocation string) {
		compareRounds(b, backend+": sidebar page among 50,000 logs", newSidebarRound(b, largeLocation, largeCount),
			peer{"ours among 500", within(2), newSidebarRound(b, smallLocation, smallCount)},
			peer{"SQLite, covering index", reported, sqlite})
	}
	b.Run("directory", func(b *testing.B) { compareSizes(b, "directory", b.TempDir(), b.TempDir()) })
	b.Run("bbolt", func(b *testing.B) { compareSizes(b, "bbolt", "bolt:"+tempPath(b, "a.db"), "bolt:"+tempPath(b, "b.db")) })
	b.Run("Redis", func(b *testing.B) {
		url := "redis://" + redistest.StartReal(b).Addr
		compareSizes(b, "Redis", url+"/0", url+"/1")
	})
}

// newScrollRound reads the page that is pageIndex pages before the newest.
func newScrollRound(log agentstorage.Log[entry], pageIndex int) round {
	at := agentstorage.End
	for range pageIndex {
		at = mustGet(agentstorage.ReadBefore(ctx, log, at, scrollPageSize)).Start
	}
	return repeat(200, func() {
		mustEqual(len(mustGet(agentstorage.ReadBefore(ctx, log, at, scrollPageSize)).Items), scrollPageSize)
	})
}

func newSQLiteScrollRound(b *testing.B, entries []entry, pageIndex int) round {
	db := openSQLite(tempPath(b, "log.db"), "FULL")
	b.Cleanup(func() { must(db.Close()) })
	mustGet(db.Exec(`CREATE TABLE log (seq INTEGER PRIMARY KEY, entry BLOB)`))
	tx := mustGet(db.Begin())
	for i := range entries {
		mustGet(tx.Exec(`INSERT INTO log VALUES (?, ?)`, i, mustGet(gojson.Marshal(entries[i]))))
	}
	must(tx.Commit())
	query := mustGet(db.Prepare(`SELECT entry FROM log WHERE seq < ? ORDER BY seq DESC LIMIT ?`))
	return repeat(200, func() {
		page := make([]entry, 0, scrollPageSize)
		eachRow(mustGet(query.Query(len(entries)-pageIndex*scrollPageSize, scrollPageSize)), func(rows *sql.Rows) {
			var text sql.RawBytes
			must(rows.Scan(&text))
			page = appendDecoded(page, goccy, text)
		})
		mustEqual(len(page), scrollPageSize)
	})
}

func BenchmarkScrollBack(b *testing.B) {
	const pageIndex = 200
	entries := generateEntries[entry](20_000, kib)
	sqlite := newSQLiteScrollRound(b, entries, pageIndex)
	for _, backend := range []struct{ name, location string }{
		{"jsonl", tempPath(b, "log.jsonl")},
		{"bbolt", "bolt:" + tempPath(b, "log.db")},
		{"Redis", "redis://" + redistest.StartReal(b).Addr},
	} {
		log := mustGet(logset.OpenLog[entry](ctx, backend.location))
		must(log.Append(ctx, entries...))
		compareRounds(b, backend.name+": scroll-back, 50 entries at page 200", newScrollRound(log, pageIndex),
			peer{"ours at page 1", within(2), newScrollRound(log, 0)},
			peer{"SQLite, by primary key", reported, sqlite})
		must(log.Close())
	}
}

func BenchmarkEncryptedTurn(b *testing.B) {
	newChat := func(opts ...logset.Option) history[entry] {
		set := mustGet(logset.Open[entry](ctx, b.TempDir(), opts...))
		b.Cleanup(func() { must(set.Close()) })
		return wrapStorage(mustGet(set.Log("chat")))
	}
	past, keys := generateEntries[entry](2000, kib), mustGet(encrypt.NewKeyring(encrypt.GenerateKey()))
	compareRounds(b, "encrypted agent turn: append 2, read 2,000", newChat(logset.Transform(keys)).newTurnRound(20, past),
		peer{"ours, plain", within(1.3), newChat().newTurnRound(20, past)},
		peer{"SQLite, plain", reported, sqliteHistory[entry](b, "FULL").newTurnRound(20, past)})
}

func BenchmarkRewriteMemory(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	if b.N > 1 {
		return // the first run, with one iteration, has added the row
	}
	const entryCount = 2_000_000
	report := testproc.Start(b, "rewrite", writeLinesFile(b, entryCount, kib)).Wait()
	mustEqual(report[0], strconv.Itoa(entryCount/1000))
	compareMemory("Rewrite of 2 GB: memory", mustGet(strconv.ParseInt(report[1], 10, 64)), "the limit", 64<<20, goal{"under it", 1})
}

// rewriteRole drops every thousandth entry, starting with the first. It prints
// their number, and all the memory that the process ever mapped.
func rewriteRole(args []string) error {
	index := -1
	changed, err := agentstorage.Rewrite(ctx, mustGet(jsonl.Open[entry](args[0])), func(stored json.RawMessage) (json.RawMessage, error) {
		index++
		if index%1000 == 0 {
			return nil, nil
		}
		return stored, nil
	})
	if err != nil {
		return err
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	_, err = fmt.Printf("%d\n%d\n", changed, stats.Sys)
	return err
}
