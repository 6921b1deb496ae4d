package browser_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
)

func TestHandler_UnderPrefix(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("team/jobs", "", job)
	h := f.Handler
	for _, strip := range []string{"/ops/agents", "/ops/agents/"} {
		f.Handler = http.StripPrefix(strip, h)
		for _, top := range []string{strip, "/ops/agents/"} {
			p := f.RequireStatus(http.StatusSeeOther, top)
			assert.Equal(t, "/ops/agents/stores", p.ResolveURL(p.Header().Get("Location")))
		}
		for _, index := range []string{"/ops/agents/stores", "/ops/agents/stores/"} {
			p := f.RequireOK(index).FollowLink("team/jobs").FollowLink("Tide pools").FollowLink("Show in table")
			assert.Equal(t, "/ops/agents/stores/team%2Fjobs?highlight="+ids[0], p.Request.RequestURI)
		}
		f.RequireOK("/ops/agents/stores/team/jobs/").FollowLink("newsroom").RequireText("1 store")
		f.RequireStatus(http.StatusNotFound, "/ops/agents/a/b/c").FollowLink("All stores")
	}
}

func TestHandler_EscapesStoreNames(t *testing.T) {
	f := newFixture(t)
	mux := http.NewServeMux()
	mux.Handle("/", f.Handler)
	f.Handler = mux
	for _, name := range []string{"team", "team/content", "a b", "100%", "x%2Fy", "R&D #1+2", "東京/計画", "stores"} {
		f.openStore(name, "", itemstore.Draft{Title: "In " + name})
		f.RequireOK("/stores/" + url.PathEscape(name)).RequireText("In " + name)
		f.RequireOK("/stores").FollowLink(name).FollowLink("In " + name).RequireText("This item has no data")
	}
}

func TestHandler_UnknownStoreOrItem(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a", "b", "c", "d", "e", "team/content"} {
		f.openStore(name, "", job)
	}
	f.RequireStatus(http.StatusNotFound, "/stores/contnet").RequireText("no store named “contnet”", "names: team/content").FollowLink("team/content")
	f.RequireStatus(http.StatusNotFound, "/stores/team").FollowLink("All stores")
	f.RequireStatus(http.StatusNotFound, "/stores/..%2F..%2Felsewhere").RequireText("no store named")
	f.RequireStatus(http.StatusNotFound, "/stores/a?item=01NOPE").RequireText("no such item", "01NOPE").FollowLink("Open a")
	f.RequireStatus(http.StatusNotFound, "/stores/a?item=")
}

func TestHandler_EscapesStoredText(t *testing.T) {
	const text = `"'><blink id=x>&amp;</script>`
	f := newFixture(t)
	store, ids := f.openStore("jobs", "", itemstore.Draft{
		Type: text, Status: text, Title: text, Tags: []string{text}, Key: text, ParentID: text,
		Data: map[string]any{text: text, "nested": map[string]any{text: []string{text}}},
	})
	f.createItems(store, itemstore.Draft{ParentID: ids[0], Title: text})
	f.writeFile("broken", "items.json", `{"version": `+fmt.Sprintf("%q", text)+`}`)
	q := url.QueryEscape(text)
	for _, target := range []string{
		"/stores", "/stores?q=" + q, "/stores/jobs", "/stores/jobs?item=" + ids[0], "/stores/jobs?item=" + q,
		"/stores/jobs?q=blink", "/stores/jobs?highlight=" + q, "/stores/jobs?parentId=" + ids[0], "/stores/" + url.PathEscape(text),
		"/stores/jobs?type=" + q + "&status=" + q + "&tag=" + q + "&where=" + q + "&since=" + q + "&q=" + q,
	} {
		p := f.Send(webtest.NewRequest(http.MethodGet, target, ""))
		assert.NotContains(t, p.Body.String(), "<blink", target)
		assert.Contains(t, p.Markup(), "&#34;&#39;&gt;&lt;", target)
	}
	f.RequireOK("/stores/jobs").FollowLink(text).RequireText(text)
}

func TestHandler_ChangesNoFile(t *testing.T) {
	f := newFixture(t)
	// The leases have expired by any clock, and a writer would release them.
	f.now = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	targets := []string{"/stores", "/stores/missing", "/stores/broken", "/stores/copied-json", "/stores/copied-jsonl"}
	for _, backend := range []string{"json", "jsonl"} {
		store, ids := f.openStore(backend, backend, job)
		_, err := store.Claim(t.Context(), newClaimRequest(time.Minute))
		require.NoError(t, err)
		targets = append(targets, "/stores/"+backend, "/stores/"+backend+"?item="+ids[0])
		// A copy has no lock files beside it.
		content, err := os.ReadFile(f.getFilePath(backend, "items."+backend))
		require.NoError(t, err)
		f.writeFile("copied-"+backend, "items."+backend, string(content))
	}
	f.writeFile("broken", "items.json", "{")
	f.now = f.now.Add(time.Hour)

	before := webtest.SnapshotFiles(t, f.root)
	f.startHandler()
	for _, target := range targets {
		f.Send(webtest.NewRequest(http.MethodGet, target, ""))
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
			assert.Equal(t, http.StatusMethodNotAllowed, f.Send(webtest.NewRequest(method, target, "")).Code)
		}
	}
	f.RequireOK("/stores/copied-jsonl").RequireText("writer · expired")
	assert.Equal(t, before, webtest.SnapshotFiles(t, f.root))
}

func TestHandler_PollIsNotModifiedUntilChange(t *testing.T) {
	for _, backend := range []string{"json", "jsonl"} {
		f := newFixture(t)
		store, ids := f.openStore("jobs", backend, job)
		pages := []webtest.Page{f.RequireOK("/stores"), f.RequireOK("/stores/jobs"), f.RequireOK("/stores/jobs?item=" + ids[0])}
		for _, p := range pages {
			assert.Equal(t, http.StatusNotModified, p.Poll().Code)
		}
		_, err := store.Claim(t.Context(), newClaimRequest(0))
		require.NoError(t, err)
		// A file's time of change is not on the test's clock.
		require.NoError(t, os.Chtimes(f.getFilePath("jobs", "items."+backend), f.now, f.now))
		for i, p := range pages {
			pages[i] = p.Poll().RequireText("in_progress", "just now")
		}
		f.now = f.now.Add(3 * time.Minute)
		for _, p := range pages {
			p.Poll().RequireText("3m ago")
		}
	}
}

func TestHandler_StoreDeletedAndRecreated(t *testing.T) {
	f := newFixture(t)
	for _, backend := range []string{"json", "jsonl", "jsonl", "json"} {
		store, ids := f.openStore("jobs", backend, job)
		assert.Equal(t, ids, f.RequireOK("/stores/jobs").RowKeys())
		require.NoError(t, store.Close())
		require.NoError(t, os.RemoveAll(f.getFilePath("jobs", "")))
	}
	f.RequireStatus(http.StatusNotFound, "/stores/jobs")
	f.RequireOK("/stores").RequireText("No stores yet")
}

func TestHandler_ConcurrentReadersAndWriter(t *testing.T) {
	f := newFixture(t)
	store, ids := f.openStore("jobs", "jsonl", job)
	var readers sync.WaitGroup
	for _, target := range []string{"/stores", "/stores/jobs", "/stores/jobs?highlight=" + ids[0], "/stores/jobs?item=" + ids[0]} {
		readers.Go(func() {
			for range 10 {
				assert.Equal(t, http.StatusOK, f.Send(webtest.NewRequest(http.MethodGet, target, "")).Code)
			}
		})
	}
	for range 20 {
		f.createItems(store, job)
	}
	readers.Wait()
	f.RequireOK("/stores/jobs").RequireText("21 items")
}
