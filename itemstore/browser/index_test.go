package browser_test

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/browser"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

const emptyStore = `{"version": 1, "items": []}`

func TestIndex_ListsEveryBackend(t *testing.T) {
	server := redistest.Start(t)
	redis := server.URL + "/0?prefix=newsroom"
	f := newFixture(t)
	f.openStore("a", "json", job, job, itemstore.Draft{Status: "done"})
	f.openStore("b", "jsonl", job)
	f.openStore("c", redis, job)
	f.now = f.now.Add(2 * time.Hour)
	f.RequireOK("/stores").RequireText("3 stores", "a json 3", "ready 2 done 1", "job 2 untyped 1", "b jsonl 1", "2h ago", "c redis", project.EnvBackend)
	assert.Len(t, f.RequireOK("/stores").FollowLink("done").RowKeys(), 1)

	f.startHandler(browser.Project(project.Backend(redis)))
	f.RequireOK("/stores").RequireText("a json 3", "b jsonl 1", "c redis 1")
	f.RequireOK("/stores/c").RequireText("Tide pools")

	server.Kill()
	f.RequireOK("/stores").RequireText("Some stores may be missing", "a json 3", "b jsonl 1", "c redis")
}

func TestIndex_CorruptStoreHidesNoOther(t *testing.T) {
	for _, backend := range []string{"json", "jsonl"} {
		f := newFixture(t)
		f.openStore("bad", backend, job)
		f.openStore("good", backend, job)
		f.RequireOK("/stores/bad")
		file := "items." + backend
		original, err := os.ReadFile(f.getFilePath("bad", file))
		require.NoError(t, err)

		f.writeFile("bad", file, "<<<<<<< HEAD\n"+string(original))
		f.RequireOK("/stores").RequireText("Cannot be read", file, "good "+backend+" 1")
		f.RequireStatus(http.StatusInternalServerError, "/stores/bad").RequireText("This store is corrupt", file)
		f.RequireOK("/stores/good")

		f.writeFile("bad", file, string(original))
		require.Eventually(t, func() bool {
			return strings.Contains(f.Send(webtest.NewRequest(http.MethodGet, "/stores/bad", "")).Text(), "Tide pools")
		}, time.Minute, 5*time.Millisecond)
	}
}

func TestIndex_EmptyStates(t *testing.T) {
	f := newFixture(t)
	f.RequireOK("/stores").RequireText("No stores yet", "agentstorage store create")
	f.writeFile("it's $new", "items.json", emptyStore)
	f.RequireOK("/stores").RequireText("No items yet").FollowLink("it's").RequireText("This store is empty", `store create 'it'\''s $new' --type`)
	f.openStore("jobs", "", job)
	f.RequireOK("/stores/jobs?q=zebra").RequireText("No items match").FollowLink("Clear the filters").RequireText("Tide pools")
}

func TestIndex_PagesAndSearchesStores(t *testing.T) {
	f := newFixture(t)
	for i := range 60 {
		f.writeFile(fmt.Sprintf("agents/n%02d", i), "items.json", emptyStore)
	}
	assert.Len(t, f.RequireOK("/stores").RequireText("60 stores").FollowLink("Next").RowKeys(), 10)
	assert.Equal(t, []string{"agents/n42"}, f.RequireOK("/stores?q=N42").RowKeys())
}

func TestHandler_MockRun(t *testing.T) {
	f := newFixture(t)
	f.openStore("jobs", "", job)
	p, err := project.Open(f.root, project.Mock())
	require.NoError(t, err)
	defer p.Close()
	f.startHandler(browser.Project(project.JoinMock(p.MockRun())))
	f.RequireOK("/stores/jobs").RequireText("Mock run", "1 item")

	store, err := p.Store(t.Context(), "jobs")
	require.NoError(t, err)
	f.createItems(store, job)
	f.RequireOK("/stores/jobs").RequireText("2 items")
}

func TestIndex_CountsFollowWrites(t *testing.T) {
	f := newFixture(t)
	store, _ := f.openStore("jobs", "jsonl", job)
	f.RequireOK("/stores").RequireText("ready 1", "job 1")
	f.createItems(store, job, itemstore.Draft{Type: "review"})
	f.RequireOK("/stores").RequireText("ready 2", "job 2", "review 1")
	f.RequireOK("/stores/jobs").RequireText("3 items", "Any type job review")
}

func TestIndex_CachesCounts(t *testing.T) {
	const types = 20_000
	f := newFixture(t)
	f.openStore("jobs", "jsonl", generateDrafts(types, func(i int) itemstore.Draft { return itemstore.Draft{Type: fmt.Sprint(i)} })...)
	f.RequireOK("/stores/jobs") // waits for the store, as the index may not
	f.RequireOK("/stores").RequireText("20,000")
	// Other goroutines, and pools under the race detector, can only add to a count.
	minAllocated := uint64(math.MaxUint64)
	for range 10 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.Send(webtest.NewRequest(http.MethodGet, "/stores", ""))
		runtime.ReadMemStats(&after)
		minAllocated = min(minAllocated, after.TotalAlloc-before.TotalAlloc)
	}
	assert.Less(t, minAllocated, uint64(types*24), "less than a map of them")
}
