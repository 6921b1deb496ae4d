package bench

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	gojson "github.com/goccy/go-json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
	logbrowser "github.com/agentstorage/agentstorage/logset/browser"
	"github.com/agentstorage/agentstorage/transcript"
)

const (
	messageSize  = 400
	windowTokens = 8000
)

func newWindowRound(b *testing.B, entryCount int) round {
	log := mustGet(jsonl.Open[turn](writeLinesFile(b, entryCount, messageSize)))
	b.Cleanup(func() { must(log.Close()) })
	return repeat(100, func() {
		mustEqual(len(mustGet(transcript.Window(ctx, log, transcript.Budget{MaxTokens: windowTokens}))) > 50, true)
	})
}

// newSQLiteWindowRound reads the first row and the newest rows that fit. It does not pair tool calls.
func newSQLiteWindowRound(b *testing.B, entryCount int) round {
	db := openSQLite(tempPath(b, "window.db"), "FULL")
	b.Cleanup(func() { must(db.Close()) })
	mustGet(db.Exec(`CREATE TABLE messages (id INTEGER PRIMARY KEY, body BLOB)`))
	tx := mustGet(db.Begin())
	for _, entry := range generateEntries[json.RawMessage](entryCount, messageSize) {
		mustGet(tx.Exec(`INSERT INTO messages (body) VALUES (?)`, []byte(entry)))
	}
	must(tx.Commit())
	first := mustGet(db.Prepare(`SELECT body FROM messages ORDER BY id LIMIT 1`))
	newest := mustGet(db.Prepare(`SELECT body FROM messages ORDER BY id DESC`))
	return repeat(100, func() {
		var body sql.RawBytes
		eachRow(mustGet(first.Query()), func(rows *sql.Rows) { must(rows.Scan(&body)) })
		rows := mustGet(newest.Query())
		var window []turn
		for tokenCount := 0; tokenCount < windowTokens && rows.Next(); tokenCount += len(body) / 4 {
			must(rows.Scan(&body))
			window = append(window, turn{})
			must(gojson.Unmarshal(body, &window[len(window)-1]))
		}
		must(rows.Close())
		slices.Reverse(window)
	})
}

func BenchmarkTranscript(b *testing.B) {
	b.Run("window", func(b *testing.B) {
		compareRounds(b, "Window of 8,000 tokens from 1M entries", newWindowRound(b, 1_000_000),
			peer{"ours from 1,000", within(1.2), newWindowRound(b, 1000)},
			peer{"SQLite, newest rows of 1,000, without pairing tool calls", reported, newSQLiteWindowRound(b, 1000)})
	})
	b.Run("search", func(b *testing.B) {
		set := mustGet(logset.Open[turn](ctx, filepath.Dir(writeLinesFile(b, 2000, messageSize))))
		defer set.Close()
		compareRounds(b, "Search of 2,000 messages", repeat(10, func() {
			mustEqual(len(mustGet(transcript.Search(ctx, set, transcript.Query{Text: commonWord + " " + secondCommonWord}))), 10)
		}))
	})
}

func requestPage(handler http.Handler, target string) string {
	request := httptest.NewRequest(http.MethodGet, target, nil)
	request.Host, request.RemoteAddr = "127.0.0.1", "127.0.0.1:1"
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	mustEqual(response.Code, http.StatusOK)
	return response.Body.String()
}

func newPageRound(handler http.Handler, target string, requestCount int) round {
	requestPage(handler, target)
	return repeat(requestCount, func() { requestPage(handler, target) })
}

func openViewer(b *testing.B, location string) http.Handler {
	handler := mustGet(logbrowser.New(ctx, logbrowser.Location(location)))
	b.Cleanup(func() { must(handler.Close()) })
	return handler
}

var conversationPages = []string{"list", "conversation", "older messages", "linked message", "poll"}

// newConversationRounds returns a round for each of conversationPages.
func newConversationRounds(b *testing.B, entryCount int) (rounds []round) {
	path := writeLinesFile(b, entryCount, messageSize)
	log := mustGet(jsonl.Open[json.RawMessage](path))
	defer log.Close()
	// The cursor has at least a page of entries before it, and 20 after it.
	window := mustGet(agentstorage.ReadBefore(ctx, log, agentstorage.End, 20))
	handler := openViewer(b, filepath.Dir(path))
	for _, target := range []string{"", "/log", "/log?before=" + string(window.Start), "/log?at=" + string(window.Start), "/log?after=" + string(window.End)} {
		rounds = append(rounds, newPageRound(handler, "/logs"+target, 20))
	}
	return rounds
}

// writeLogDirectory writes logCount logs, 100 to a subdirectory.
func writeLogDirectory(b *testing.B, logCount int) string {
	root := b.TempDir()
	line := slices.Concat(generateEntries[json.RawMessage](1, messageSize)[0], json.RawMessage("\n"))
	for i := range logCount {
		directory := filepath.Join(root, fmt.Sprint("project-", i/100))
		if i%100 == 0 {
			must(os.Mkdir(directory, 0o700))
		}
		must(os.WriteFile(filepath.Join(directory, strconv.Itoa(i)+".jsonl"), line, 0o600))
	}
	return root
}

func BenchmarkViewer(b *testing.B) {
	b.Run("entries", func(b *testing.B) {
		large, small := newConversationRounds(b, 1_000_000), newConversationRounds(b, 100)
		for i, page := range conversationPages {
			compareRounds(b, "Viewer at 1M entries: "+page, large[i], peer{"ours at 100", within(1.5), small[i]})
		}
	})
	b.Run("logs", func(b *testing.B) {
		large, small := openViewer(b, writeLogDirectory(b, 50_000)), openViewer(b, writeLogDirectory(b, 100))
		compare := func(page, target string, requestCount int, pageGoal goal) {
			compareRounds(b, "Viewer with 50,000 logs: "+page, newPageRound(large, target, requestCount),
				peer{"ours with 100", pageGoal, newPageRound(small, target, requestCount)})
		}
		compare("full list", "/logs", 1, reported)
		compare("list by prefix", "/logs?prefix=project-0/", 20, within(1.5))
		compare("conversation", "/logs/project-0/7", 20, within(1.5))
	})
}
