package browser_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/browser"
)

func TestSchedule_ShowsWhyItemsAreNotReady(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("plan", "jsonl",
		itemstore.Draft{Key: "spec", Title: "Write spec", Status: "done"},
		itemstore.Draft{Key: "build", Title: "Build", Status: "ready", Priority: 7},
		itemstore.Draft{Title: "Ship", Status: "ready", BlockedBy: []string{"spec", "build"}},
		itemstore.Draft{Title: "Announce", Status: "ready", NotBefore: f.now.Add(10 * time.Minute)})

	table := f.RequireOK("/stores/plan").RequireText("Ship blocked by Build", "Announce delayed · starts in 10m", "Build 7")
	assert.Equal(t, []string{ids[1], ids[0]}, table.FollowLink("Claimable").RowKeys())
	blocker := table.FollowLink("Ship").RequireText("Blocked by Build 1 finished blocker").FollowLink("Build")
	assert.Equal(t, ids[2:3], blocker.RequireText("Priority 7", "Blocks 1").RowKeys())
	f.RequireOK("/stores/plan?blockedBy=" + ids[1]).RequireText("Items that depend on Build")
	table.FollowLink("Announce").RequireText("Delayed starts in 10m")

	f.startHandler(browser.DoneStatuses("ready"))
	f.RequireOK("/stores/plan").RequireText("Ship blocked by Write spec")
}

func TestSchedule_ShowsHistoryAndExpiredLease(t *testing.T) {
	f := newFixture(t)
	store, ids := f.openStore("jobs", "jsonl", job)
	ctx := itemstore.WithAgent(t.Context(), "research-worker-2")
	claimed, err := store.Claim(ctx, newClaimRequest(time.Minute))
	require.NoError(t, err)
	_, err = store.Retry(ctx, claimed.ID, "upstream <503>", itemstore.IfLease(claimed.Lease.Token))
	require.NoError(t, err)
	f.now = f.now.Add(time.Hour)
	_, err = store.Claim(ctx, newClaimRequest(time.Minute))
	require.NoError(t, err)
	table := f.RequireOK("/stores/jobs").RequireText("lease: research-worker-2 · ends in 1m", "in_progress 1")

	f.now = f.now.Add(6 * time.Minute)
	table.Poll().RequireText("lease: research-worker-2 · expired 5m ago", "2 failures", "ready 1")
	f.RequireOK("/stores").RequireText("ready 1")
	f.RequireOK("/stores/jobs?item="+ids[0]).RequireText(
		"in_progress → ready by research-worker-2 5m ago lease expired ready → in_progress", "upstream <503>", "by research-worker-2 2026")
}

func TestTable_SortsRangesAndRanks(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("notes", "jsonl",
		itemstore.Draft{Title: "b kelp", Priority: 1, Data: map[string]any{"score": 0.9, "note": "a, b"}},
		itemstore.Draft{Title: "a", Priority: 3, Data: map[string]any{"score": 0.6, "note": []string{"Kelp forests and tides"}}},
		itemstore.Draft{Title: "c", Priority: 2, Data: map[string]any{"score": 0.1}})
	for query, expected := range map[string][]string{
		"where=" + url.QueryEscape("score>0.5") + "&sort=-data.score": {ids[0], ids[1]},
		"where=" + url.QueryEscape("score >= 0.6, score<0.9"):         {ids[1]},
		"where=" + url.QueryEscape("note=a, b"):                       {ids[0]},
		"where=" + url.QueryEscape("score!=0.6"):                      {ids[2], ids[0]},
		"search=tides+kelp":                                           {ids[1], ids[0]},
	} {
		assert.Equal(t, expected, f.RequireOK("/stores/notes?"+query).RowKeys(), query)
	}
	byPriority := f.RequireOK("/stores/notes").FollowLink("Priority")
	assert.Equal(t, []string{ids[1], ids[2], ids[0]}, byPriority.RowKeys())
	assert.Equal(t, []string{ids[0], ids[2], ids[1]}, byPriority.FollowLink("Priority").RowKeys())
	ranked := f.RequireOK("/stores/notes?q=tides+kelp").FollowLink("Search for any of these words")
	assert.Contains(t, ranked.Markup(), "forests and <mark>tides</mark>")
	f.RequireStatus(http.StatusBadRequest, "/stores/notes?sort=color").RequireText("color").FollowLink("Clear filters")
}

func TestItem_LinksBackToFilteredTable(t *testing.T) {
	f := newFixture(t)
	store, _ := f.openStore("jobs", "jsonl", generateDrafts(300, func(i int) itemstore.Draft {
		return itemstore.Draft{Type: []string{"even", "odd"}[i%2], Title: fmt.Sprintf("n%03d", i)}
	})...)
	for _, filter := range []string{"type=odd", "sort=-title&type=odd"} {
		table := f.RequireOK("/stores/jobs?page=3&" + filter)
		item := table.FollowLink("n051")
		f.createItems(store, slices.Repeat([]itemstore.Draft{{Type: "odd", Title: "newer"}}, 10)...)
		actual := item.FollowLink("jobs").RequireText("n051")
		assert.Len(t, actual.FindAll(highlightedKeyPattern), 1, filter)
		assert.Contains(t, actual.Request.URL.RawQuery, filter)
	}
}

func TestTable_TitlesAndSnippetsStayReadable(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("jobs", "jsonl",
		itemstore.Draft{Title: " \t\u200b"},
		itemstore.Draft{Title: "a\u2069\u202eb", Type: "\u202e", Tags: []string{"\u202e"}, Data: map[string]any{
			"a": "\u202e", "source": map[string]any{"quotes": []string{`say "kelp"`, "tide"}},
		}})
	table := f.RequireOK("/stores/jobs").RequireText(`a\u2069\u202eb`)
	table.FollowLink(ids[0])
	for _, target := range []string{"/stores", "/stores/jobs", "/stores/jobs?q=kelp", "/stores/jobs?item=" + ids[1]} {
		assert.NotContains(t, f.RequireOK(target).Text(), "\u202e", target)
	}
	f.RequireOK("/stores/jobs?q=kelp").RequireText(`source: quotes: say " kelp ", tide`)
}
