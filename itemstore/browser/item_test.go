package browser_test

import (
	"encoding/json"
	"fmt"
	"html"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
)

func TestItem_ShowsFieldsAndLease(t *testing.T) {
	f := newFixture(t)
	store, top := f.openStore("jobs", "", itemstore.Draft{Title: "Coast series"})
	id := f.createItems(store, itemstore.Draft{Type: "job", Status: "ready", Title: "Tide pools", ParentID: top[0], Tags: []string{"sea"}, Key: "tides-1"})[0]
	f.createItems(store, itemstore.Draft{Title: "Outline", Status: "done", ParentID: id}, itemstore.Draft{Title: "Stray", ParentID: "01GONE"})
	claimed, err := store.Claim(t.Context(), newClaimRequest(15*time.Minute))
	require.NoError(t, err)

	p := f.RequireOK("/stores/jobs?item="+id).RequireText("Status in_progress", "Lease writer · ends in 15m", "Attempts 1", "Type job",
		"Tags sea", "by writer 2026-03-01 12:00:00 UTC", "Key tides-1", "ID "+id, "Children 1 done 1")
	p.FollowLink("Coast series").FollowLink("Tide pools").FollowLink("Outline").RequireText("Parent Tide pools")
	f.RequireOK("/stores/jobs").FollowLink("Stray").RequireText("Parent 01GONE Not in this store")
	for _, shown := range []webtest.Page{p, p.FollowLink("JSON"), f.RequireOK("/stores/jobs")} {
		assert.NotContains(t, shown.Body.String(), claimed.Lease.Token)
	}

	f.now = f.now.Add(14*time.Minute + 30*time.Second)
	p.Poll().RequireText("ends within a minute")
	f.now = f.now.Add(5*time.Minute + 30*time.Second)
	p.Poll().RequireText("writer · expired 5m ago")
}

func TestItem_ShowsDataAsStored(t *testing.T) {
	f := newFixture(t)
	const nested = `{"z":[1.50,12345678901234567890,{},[],{"a":null}],"a":"x\ny","é":true}`
	_, ids := f.openStore("jobs", "", itemstore.Draft{
		Data: json.RawMessage(`{"text":"one\ntwo \u00e9","five":"5","blank":"","n":5,"nested":` + nested + `}`),
	})
	markup := f.RequireOK("/stores/jobs?item=" + ids[0]).Markup()
	text := html.UnescapeString(webtest.TagPattern.ReplaceAllString(strings.ReplaceAll(markup, "</dt>", "="), ""))
	var indented strings.Builder
	enc := json.NewEncoder(&indented)
	enc.SetIndent("", "  ")
	require.NoError(t, enc.Encode(json.RawMessage(nested)))
	assert.Contains(t, text, "text=one\ntwo é"+`five="5"blank=""n=5nested=`+indented.String())
}

func TestItem_EscapesBidiControlsInJSON(t *testing.T) {
	f := newFixture(t)
	const data = `{"to":{"\u202eyek":"\u202eenod"}}`
	_, ids := f.openStore("jobs", "", itemstore.Draft{Data: json.RawMessage(data)})
	f.RequireOK("/stores/jobs?item="+ids[0]).RequireText(`"\u202eyek"`, `"\u202eenod"`)
}

func TestItem_LargeValuesAreTruncated(t *testing.T) {
	long := strings.Repeat("東京 tide ", 20_000)
	manyKeys, manyTags := map[string]int{}, []string{}
	for i := range 5000 {
		manyKeys[fmt.Sprint("k", i)], manyTags = i, append(manyTags, fmt.Sprint("tag", i))
	}
	f := newFixture(t)
	_, ids := f.openStore("jobs", "jsonl",
		itemstore.Draft{Data: map[string]any{"a": long, "b": make([]int, 50_000), "c": []string{long, long}, "z": "the end"}},
		itemstore.Draft{Data: manyKeys},
		itemstore.Draft{Data: json.RawMessage(`{"deep":` + strings.Repeat("[", 900) + strings.Repeat("]", 900) + `}`)},
		itemstore.Draft{Title: long, Type: long, Status: long, Tags: append(manyTags, long), Data: map[string]int{long: 1}},
	)
	targets := []string{"/stores", "/stores/jobs", "/stores/jobs?q=tide"}
	for _, id := range ids {
		targets = append(targets, "/stores/jobs?item="+id)
	}
	for _, target := range targets {
		markup := f.RequireOK(target).Markup()
		assert.Less(t, len(markup), 400<<10, target)
		assert.True(t, utf8.ValidString(markup), target)
	}
	f.RequireOK("/stores/jobs").RequireText("a: 東京 tide", "+4,999")
	f.RequireOK("/stores/jobs?item=" + ids[1]).RequireText("too large to show in full")

	original := f.RequireOK("/stores/jobs?item="+ids[0]).RequireText("Truncated", "z the end").FollowLink("The JSON has all of it")
	var item struct{ Data struct{ A string } }
	require.NoError(t, json.Unmarshal(original.Body.Bytes(), &item))
	assert.Len(t, item.Data.A, len(long))
}

func TestItem_ThousandsOfChildren(t *testing.T) {
	f := newFixture(t)
	store, ids := f.openStore("jobs", "jsonl", job)
	f.createItems(store, generateDrafts(2000, func(int) itemstore.Draft { return itemstore.Draft{ParentID: ids[0]} })...)
	p := f.RequireOK("/stores/jobs?item=" + ids[0]).RequireText("Children 2,000")
	assert.Len(t, p.RowKeys(), 20)
	p.FollowLink("Show all 2,000").RequireText("Children of Tide pools", "1–50 of 2,000")
}
