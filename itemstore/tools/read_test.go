package tools_test

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// newSeededAgent has three items, a day apart, and the clock a day after the last.
func newSeededAgent(t *testing.T) (a agent, ids []string) {
	a = newAgent(t)
	for _, draft := range []string{
		`{"type":"topic","title":"A","status":"done","tags":["sea"],"data":{"url":"u","score":5}}`,
		`{"type":"topic","title":"B","status":"new","parentId":"p","data":{"score":7,"body":"Tide POOLS"}}`,
		`{"title":"C"}`,
	} {
		ids = append(ids, a.requireSuccess("store_create", "%s", draft).getString("id"))
		a.advanceClock(24 * time.Hour)
	}
	return a, ids
}

func TestList_Filters(t *testing.T) {
	a, ids := newSeededAgent(t)
	for args, expected := range map[string]string{
		``: "CBA", `{"type":"topic"}`: "BA", `{"status":"done"}`: "A", `{"parentId":"p"}`: "B", `{"tag":"sea"}`: "A",
		`{"where":{"score":"7"}}`: "B", `{"where":{"score":5.0}}`: "A", `{"q":"pools"}`: "B", `{"type":"topic","q":"C"}`: "BA",
		`{"ids":["` + ids[0] + `","nope"]}`: "A", `{"ids":[]}`: "",
		`{"since":"30m"}`: "", `{"since":"48h"}`: "CB", `{"since":"7d"}`: "CBA", `{"since":"2026-03-12"}`: "C", `{"since":"2026-03-11T12:00:00Z"}`: "CB",
		`{"limit":2}`: "CB", `{"limit":1,"offset":1}`: "B", `{"offset":9}`: "", `{"limit":1e30}`: "CBA",
	} {
		r := a.requireSuccess("store_list", "%s", args)
		assert.Equal(t, expected, strings.Join(r.listTitles(), ""), args)
		assert.Equal(t, fmt.Sprint(len(expected)), r.getJSON("count"), args)
	}
	assert.JSONEq(t, `{"success":true,"store":"content","count":0,"total":3,"dataKeysByType":{},"items":[]}`, string(a.requireSuccess("store_list", `{"offset":9}`).JSON))
}

func TestList_RowForms(t *testing.T) {
	a, ids := newSeededAgent(t)
	r := a.requireSuccess("store_list", `{}`)
	assert.JSONEq(t, `{"(untyped)":[],"topic":["body","score","url"]}`, r.getJSON("dataKeysByType"))
	assert.NotContains(t, string(r.JSON), `"data"`)
	assert.JSONEq(t, `{"topic":["score","url"]}`, a.requireSuccess("store_list", `{"offset":2}`).getJSON("dataKeysByType"))

	r = a.requireSuccess("store_list", `{"fields":["url","score","url"]}`)
	assert.Nil(t, r.getValue("dataKeysByType"))
	for i, expected := range [][2]string{{`{}`, `["url","score"]`}, {`{"score":7}`, `["url"]`}, {`{"score":5,"url":"u"}`, `null`}} {
		assert.Equal(t, expected, [2]string{r.getJSON("items", i, "data"), r.getJSON("items", i, "missingFields")})
	}
	assert.Equal(t, r.getValue("items", 1), a.requireSuccess("store_get", `{"id":%q,"fields":["url","score"]}`, ids[1]).getValue("item"))

	r = a.requireSuccess("store_list", `{"fields":["nope"],"includeData":true,"q":"pools"}`)
	assert.Nil(t, r.getValue("dataKeysByType"))
	assert.Equal(t, a.requireSuccess("store_get", `{"id":%q}`, ids[1]).getValue("item"), r.getValue("items", 0))
}

func TestList_MatchSnippet(t *testing.T) {
	a := newAgent(t)
	a.createItem(`{"type":"note","data":{"text":"%s Größe %s"}}`, strings.Repeat("🚀", 500), strings.Repeat("東", 500))
	expected := "…" + strings.Repeat("🚀", 59) + " Größe " + strings.Repeat("東", 59) + "…"
	assert.Equal(t, expected, a.requireSuccess("store_list", `{"q":"GRÖ\u00dfE"}`).getValue("items", 0, "match"))
	assert.Equal(t, expected, a.requireSuccess("store_list", `{"q":"größe","fields":["other"]}`).getValue("items", 0, "match"))
	assert.Nil(t, a.requireSuccess("store_list", `{}`).getValue("items", 0, "match"))
}

func TestList_CountOnly(t *testing.T) {
	a, _ := newSeededAgent(t)
	assert.JSONEq(t, `{"success":true,"store":"content","total":3,"byType":{"topic":2,"(untyped)":1},"byStatus":{"done":1,"new":1,"(untyped)":1},
		"oldest":"2026-03-10T12:00:00.000Z","newest":"2026-03-12T12:00:00.000Z"}`, string(a.requireSuccess("store_list", `{"countOnly":true,"limit":1,"offset":2}`).JSON))
	assert.Equal(t, "1", a.requireSuccess("store_list", `{"countOnly":true,"type":"topic","since":"2d"}`).getJSON("total"))
	assert.JSONEq(t, `{"success":true,"store":"content","total":0,"byType":{},"byStatus":{},"oldest":null,"newest":null}`,
		string(a.requireSuccess("store_list", `{"countOnly":true,"type":"x"}`).JSON))
}

func TestOutputCap_IsExact(t *testing.T) {
	a := newAgent(t, tools.OutputCap(math.MaxInt))
	var id string
	for i := range 150 {
		id = a.createItem(`{"type":"type %d","data":{"key %d":%q}}`, i%99, i%7, strings.Repeat("é", i*4))
	}
	for _, call := range [][2]string{
		{"store_list", `{}`}, {"store_list", `{"limit":30}`}, {"store_list", `{"includeData":true}`}, {"store_list", `{"q":"é","fields":["key 1"]}`},
		{"store_list", `{"countOnly":true}`}, {"store_get", `{"id":"` + id + `"}`},
	} {
		whole := a.requireSuccess(call[0], "%s", call[1]).JSON
		assert.Equal(t, whole, a.newPeer(tools.OutputCap(len(whole))).requireSuccess(call[0], "%s", call[1]).JSON)
		assert.Nil(t, a.newPeer(tools.OutputCap(len(whole)-1)).requireFailure(itemstore.ErrTooLarge, call[0], "%s", call[1]).getValue("items"))
	}
}

func TestOutputCap_SuggestsLimitThatFits(t *testing.T) {
	a := newAgent(t)
	for i := range 300 {
		a.createItem(`{"type":"type %d","data":{"key %d":%q}}`, i, i, strings.Repeat("x", 300))
	}
	for size := 1 << 10; size < 40<<10; size += 1997 {
		b := a.newPeer(tools.OutputCap(size))
		for _, shape := range []string{`"q":""`, `"includeData":true`} {
			message := b.requireFailure(itemstore.ErrTooLarge, "store_list", `{%s}`, shape).getString("error")
			assert.Regexp(t, `300 items match.*"countOnly"`, message)
			limit := regexp.MustCompile(`"limit": (\d+)`).FindStringSubmatch(message)
			require.NotNil(t, limit, message)
			assert.Equal(t, limit[1], b.requireSuccess("store_list", `{%s,"limit":%s}`, shape, limit[1]).getJSON("count"))
		}
	}
}

func TestOutputCap_LargeItemReadByFields(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(`{"type":"report","data":{"score":1,"body":%q}}`, strings.Repeat("x", tools.DefaultOutputCap))
	assert.Regexp(t, `"fields".*"body" \(65538 bytes\), "score"`, a.requireFailure(itemstore.ErrTooLarge, "store_get", `{"id":%q}`, id).getString("error"))
	assert.Contains(t, a.requireFailure(itemstore.ErrTooLarge, "store_list", `{"includeData":true}`).getString("error"), `leave out "includeData"`)
	assert.Equal(t, `{"score":1}`, a.requireSuccess("store_get", `{"id":%q,"fields":["score"]}`, id).getJSON("item", "data"))
}

func TestOutputCap_CostIndependentOfStoreSize(t *testing.T) {
	a := newAgent(t)
	allocations := func() float64 {
		return testing.AllocsPerRun(3, func() {
			require.ErrorIs(t, a.set.Call(t.Context(), "store_list", json.RawMessage(`{"includeData":true}`)).Err, itemstore.ErrTooLarge)
		})
	}
	a.createJobs(1000, `{"n":1}`)
	small := allocations()
	a.createJobs(19000, `{"n":1}`)
	assert.Less(t, allocations(), 1.5*small)
}

func BenchmarkSet_Call(b *testing.B) {
	a := newAgent(b)
	a.createJobs(100_000, `{"url":"https://example.com/a","score":5,"stage":"review","body":"`+strings.Repeat("lorem ipsum ", 45)+`"}`)
	id := a.createItem(jobArguments)
	for _, call := range [][3]string{
		{"get", "store_get", `{"id":"` + id + `"}`},
		{"list20", "store_list", `{"type":"job","status":"ready","limit":20}`},
		{"refused", "store_list", `{}`},
		{"count", "store_list", `{"countOnly":true}`},
		{"create", "store_create", `{"type":"note","title":"A note","data":{"n":1}}`},
	} {
		b.Run(call[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				a.set.Call(b.Context(), call[1], json.RawMessage(call[2]))
			}
		})
	}
}
