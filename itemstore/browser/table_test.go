package browser_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
)

func TestTable_Filters(t *testing.T) {
	f := newFixture(t)
	store, ids := f.openStore("jobs", "", itemstore.Draft{Type: "topic", Status: "done", Title: "ÜBER tides", Tags: []string{"sea & sky"}})
	f.now = f.now.Add(2 * time.Hour)
	ids = append(ids, f.createItems(store,
		itemstore.Draft{Type: "job", Status: "ready", ParentID: ids[0], Data: map[string]any{"score": 5, "note": "low tide at noon"}},
		itemstore.Draft{Type: "job", Status: "done", Title: "Kelp"},
	)...)
	for query, expected := range map[string][]string{
		"":                     {ids[2], ids[1], ids[0]},
		"q=&type=&status=":     {ids[2], ids[1], ids[0]},
		"type=job":             {ids[2], ids[1]},
		"type=job&status=done": {ids[2]},
		"tag=sea+%26+sky":      {ids[0]},
		"parentId=" + ids[0]:   {ids[1]},
		"where=score+%3D+5":    {ids[1]},
		"since=1h":             {ids[2], ids[1]},
		"q=über":               {ids[0]},
		"q=+TIDE+":             {ids[1], ids[0]},
		"status=lost":          nil,
	} {
		assert.Equal(t, expected, f.RequireOK("/stores/jobs?"+query).RowKeys(), query)
	}

	jobs := f.RequireOK("/stores/jobs?type=job&status=done").RequireText("All 2 ready 1 done 1")
	assert.Equal(t, []string{ids[1]}, jobs.FollowLink("ready").RowKeys())
	assert.Len(t, jobs.FollowLink("done").RowKeys(), 2, "the link of the selected status removes the filter")
	assert.Len(t, jobs.FollowLink("Clear filters").RowKeys(), 3)
	assert.Equal(t, ids[:1], f.RequireOK("/stores/jobs").RequireText("note: low tide at noon · score: 5").FollowLink("sea & sky").RowKeys())
	assert.Contains(t, f.RequireOK("/stores/jobs?q=TIDE").Markup(), "note: low <mark>tide</mark> at noon")
	f.RequireOK("/stores/jobs?q=" + ids[2]).FollowLink("Open the item").RequireText("Kelp")

	f.RequireStatus(http.StatusBadRequest, "/stores/jobs?since=2026-02-31").RequireText("a real date").FollowLink("Clear filters")
	f.RequireStatus(http.StatusBadRequest, "/stores/jobs?where=score").RequireText("stage=review")
}

func TestTable_PagingAndHighlight(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("jobs", "jsonl", generateDrafts(120, func(i int) itemstore.Draft {
		return itemstore.Draft{Type: []string{"even", "odd"}[i%2]}
	})...)
	slices.Reverse(ids)

	first := f.RequireOK("/stores/jobs").RequireText("1–50 of 120")
	last := first.FollowLink("Last").RequireText("101–120 of 120")
	assert.Equal(t, ids, slices.Concat(first.RowKeys(), first.FollowLink("Next").RowKeys(), last.RowKeys()))
	assert.Equal(t, ids[50:100], last.FollowLink("Previous").RowKeys())
	f.RequireOK("/stores/jobs?type=odd").FollowLink("Next").RequireText("51–60 of 60")
	for page, expected := range map[string]webtest.Page{"0": first, "-3": first, "x": first, "9": last, "99999999999999999999": last} {
		assert.Equal(t, expected.RowKeys(), f.RequireOK("/stores/jobs?page="+page).RowKeys(), page)
	}

	for _, i := range []int{0, 49, 50, 119} {
		p := f.RequireOK("/stores/jobs?highlight=" + ids[i])
		assert.Equal(t, ids[i:i+1], p.FindAll(highlightedKeyPattern))
		assert.Equal(t, ids[i/50*50], p.RowKeys()[0])
	}
	f.RequireOK("/stores/jobs?highlight=" + ids[0]).FollowLink("Next").RequireText("51–100")
	f.RequireOK("/stores/jobs?type=odd&highlight=" + ids[98]).RequireText("1–50 of 60")
	hidden := f.RequireOK("/stores/jobs?type=even&highlight=" + ids[98]).RequireText("is not in this view")
	assert.Equal(t, ids[98:99], hidden.FollowLink("Show it").FindAll(highlightedKeyPattern))
	f.RequireOK("/stores/jobs?highlight=01GONE").RequireText("no item 01GONE", "1–50 of 120")
}

func TestTable_ThousandsOfTypesAndStatuses(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("jobs", "jsonl", append(generateDrafts(3000, func(i int) itemstore.Draft {
		return itemstore.Draft{Type: fmt.Sprint("t", i), Status: fmt.Sprint("s", i)}
	}), job, job)...)
	assert.Less(t, len(f.RequireOK("/stores").RequireText("ready 2", "+2,995 more", "job 2", "+2,997 more").Markup()), 10<<10)
	table := f.RequireOK("/stores/jobs").RequireText("ready 2", "+2,991 more").Markup()
	assert.Less(t, len(table), 80<<10)
	assert.Contains(t, table, `list="type-values"`)
	assert.Contains(t, table, `list="status-values"`)
	assert.Equal(t, ids[999:1000], f.RequireOK("/stores/jobs?status=s999").RequireText("s999 1", "+2,990 more").RowKeys())
}
