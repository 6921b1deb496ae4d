package tools_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func (a agent) claimKey() string {
	a.t.Helper()
	return a.requireSuccess("store_claim", claimArguments).getString("item", "key")
}

func TestClaim_FollowsPriorityDependenciesAndDelays(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Hour))
	a.requireSuccess("store_batch", `[
		{"op":"create","type":"job","status":"ready","key":"build"},
		{"op":"create","type":"job","status":"ready","key":"hotfix","priority":"5"},
		{"op":"create","type":"job","status":"ready","key":"deploy","priority":9,"blockedBy":["build"]},
		{"op":"create","type":"job","status":"ready","key":"report","notBefore":"10m"}]`)
	assert.Equal(t, "2", a.requireSuccess("store_list", `{"ready":true}`).getJSON("total"))
	assert.Equal(t, []string{"hotfix", "build"}, []string{a.claimKey(), a.claimKey()})
	assert.JSONEq(t, `{"success":true,"store":"content","claimed":false,"item":null,"blocked":1,"delayed":1,"leased":0}`,
		string(a.requireSuccess("store_claim", claimArguments).JSON))
	assert.Contains(t, a.requireFailure(itemstore.ErrBlocking, "store_delete", `{"id":"build"}`).getString("error"), `"blockedBy"`)

	a.newPeer().requireFailure(itemstore.ErrLeased, "store_update", `{"id":"build","status":"done"}`)
	a.requireSuccess("store_update", `{"id":"build","status":"done"}`)
	a.advanceClock(10 * time.Minute)
	assert.Equal(t, []string{"deploy", "report"}, []string{a.claimKey(), a.claimKey()})
}

func TestClaim_IDsSortAndData(t *testing.T) {
	a := newAgent(t, tools.OutputCap(1<<10))
	for index, text := range []string{"small", strings.Repeat("x", 1<<10), "small"} {
		a.createItem(`{"type":"job","status":"ready","key":"k%d","data":{"score":%[1]d,"text":%q}}`, index, text)
	}
	const format = `{"ids":["k0","k1"],"sort":"-data.score","includeData":true,"status":"ready","update":{"status":"working"}}`
	large := a.requireSuccess("store_claim", format)
	assert.Equal(t, "k1", large.getValue("item", "key"))
	assert.Nil(t, large.getValue("item", "data"))
	assert.Contains(t, large.getString("warning"), "store_get")
	assert.Equal(t, `{"score":0,"text":"small"}`, a.requireSuccess("store_claim", format).getJSON("item", "data"))
}

func TestUpdate_RetryAndHistory(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Hour), tools.Agent("worker"))
	id := a.createItem(`{"type":"job","status":"ready","key":"k"}`)
	assert.Contains(t, a.requireFailure(itemstore.ErrNotClaimed, "store_update", `{"id":"k","retry":"timeout"}`).getString("error"), "store_claim")
	require.Equal(t, "k", a.claimKey())
	assert.Equal(t, "ready", a.requireSuccess("store_update", `{"id":"k","retry":"timeout"}`).getValue("item", "status"))
	assert.Empty(t, a.claimKey())

	a.advanceClock(time.Minute)
	require.Equal(t, "k", a.claimKey())
	a.requireSuccess("store_batch", `[{"op":"update","id":"k","retry":"quota","notBefore":"1h"},{"op":"update","id":%q,"status":"paused","note":"over budget"}]`, id)
	assert.Equal(t, a.now().Add(time.Hour), a.getItem(id).NotBefore)

	assert.Nil(t, a.requireSuccess("store_get", `{"id":"k"}`).getValue("history"))
	history := a.requireSuccess("store_get", `{"id":"k","history":true}`).getJSON("history")
	assert.Regexp(t, `"by":"worker","from":"working","note":"timeout","to":"ready".*"quota".*"over budget"`, history)
}

func TestMaxAttempts_IsStoredWithClaim(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute), tools.MaxAttempts(1))
	id := a.createItem(jobArguments)
	a.claimKey()
	a.advanceClock(time.Hour)
	assert.Equal(t, "failed", a.getItem(id).Status)
}

func TestGet_HistoryIsTrimmedToOutputCap(t *testing.T) {
	a := newAgent(t, tools.OutputCap(1<<10))
	id := a.createItem(jobArguments)
	for index := range 20 {
		a.requireSuccess("store_update", `{"id":%q,"note":"note %d"}`, id, index)
	}
	result := a.requireSuccess("store_get", `{"id":%q,"history":true}`, id)
	assert.LessOrEqual(t, len(result.JSON), 1<<10)
	assert.Contains(t, result.getJSON("history"), "note 19")
	assert.NotNil(t, result.getValue("olderEventsOmitted"))
}

func TestLease_RenewUnderNewStatus(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	id := a.createItem(jobArguments)
	a.requireSuccess("store_claim", claimArguments)
	a.requireSuccess("store_update_if", `{"id":%q,"renew":"10m","update":{"status":"testing"}}`, id)
	assert.Equal(t, a.now().Add(10*time.Minute), a.getItem(id).Lease.ExpiresAt)
	a.requireSuccess("store_batch", `[{"op":"update","id":%[1]q,"status":"testing"},{"op":"update","id":%[1]q,"status":"done"}]`, id)
}

func TestUpdate_AppendTagsAndUpsert(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(`{"type":"job","key":"k","tags":["a","b"],"data":{"notes":[1]}}`)
	a.requireSuccess("store_update", `{"id":"k","addTags":"c","removeTags":["a"],"append":{"notes":[9007199254740995],"log":"text"}}`)
	assert.Equal(t, true, a.requireSuccess("store_create", `{"key":"k","upsert":true,"title":"New","data":{"n":1}}`).getValue("existed"))
	item := a.getItem(id)
	assert.Equal(t, []string{"b", "c"}, item.Tags)
	assert.Equal(t, "New", item.Title)
	assert.Equal(t, `{"notes":[1,9007199254740995],"log":["text"],"n":1}`, string(item.Data))
}

func TestUpsert_AppliesRememberedLease(t *testing.T) {
	for tool, format := range map[string]string{
		"store_create": `{"key":"k","upsert":true,%s}`,
		"store_batch":  `[{"op":"create","key":"k","upsert":true,%s}]`,
	} {
		t.Run(tool, func(t *testing.T) {
			a := newAgent(t, tools.Lease(time.Minute))
			successor := a.newPeer(tools.Lease(time.Minute))
			id := a.createItem(`{"type":"job","status":"ready","key":"k"}`)
			a.claimKey()
			a.advanceClock(time.Hour)
			successor.claimKey()
			assert.Contains(t, string(successor.requireSuccess(tool, format, `"status":"done","data":{"by":"successor"}`).JSON), `"existed":true`)
			assert.Contains(t, a.requireFailure(itemstore.ErrStale, tool, format, `"data":{"by":"expired"}`).getString("error"), "expired")
			successor.requireSuccess(tool, format, `"title":"After the lease"`)
			assert.JSONEq(t, `{"by":"successor"}`, string(a.getItem(id).Data))

			successor.requireSuccess("store_delete", `{"id":"k"}`)
			assert.NotContains(t, string(a.requireSuccess(tool, format, `"type":"job"`).JSON), "existed")
		})
	}
}

func TestBatch_UpsertOfLeasedItemResolvesItsKey(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	id := a.createItem(`{"type":"job","status":"ready","key":"k"}`)
	a.claimKey()
	result := a.requireSuccess("store_batch", `{"brief":true,"operations":[
		{"op":"create","key":"k","upsert":true,"status":"done"},
		{"op":"create","key":"child","parentId":"k"},
		{"op":"create","key":"k","upsert":true,"status":"closed"}]}`)
	assert.Equal(t, true, result.getValue("results", 0, "existed"))
	assert.Equal(t, id, a.getItem("child").ParentID)
	assert.Equal(t, "closed", a.getItem(id).Status)
}

func TestUpdate_FalseRetryIsNotGiven(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	id := a.createItem(jobArguments)
	a.claimKey()
	for _, value := range []string{`false`, `"false"`, `0`} {
		assert.Equal(t, "working", a.requireSuccess("store_update", `{"id":%q,"data":{"n":1},"retry":%s}`, id, value).getValue("item", "status"))
	}
	a.requireSuccess("store_update", `{"id":%q,"status":"done","retry":false}`, id)
}

func TestWrite_SummaryOverOutputCapKeepsIDAndLease(t *testing.T) {
	a := newAgent(t, tools.OutputCap(1<<10), tools.Lease(time.Minute))
	created := a.requireSuccess("store_create", `{"type":"job","status":"ready","key":"k","title":%q}`, strings.Repeat("x", 2<<10))
	claimed := a.requireSuccess("store_claim", claimArguments)
	assert.NotEmpty(t, claimed.getString("item", "lease", "token"))
	for _, result := range []decodedResult{created, claimed, a.requireSuccess("store_update", `{"id":"k","status":"done"}`)} {
		assert.LessOrEqual(t, len(result.JSON), 1<<10)
		assert.Equal(t, a.getItem("k").ID, result.getValue("item", "id"))
		assert.Contains(t, result.getString("warning"), "output limit")
	}
}

func TestBatch_UpdateManySkipsLeasedItems(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Hour))
	a.createJobs(3, `{}`)
	a.claimKey()
	result := a.requireSuccess("store_batch", `[{"op":"updateMany","filter":{"type":"job"},"priority":3}]`)
	assert.JSONEq(t, `{"op":"updateMany","matched":3,"updated":2,"leased":1}`, result.getJSON("results", 0))
}

func TestBatch_ResultShrinksToIDs(t *testing.T) {
	a := newAgent(t)
	result := a.requireSuccess("store_batch", `[%s{"op":"create","type":"last"}]`, strings.Repeat(`{"op":"create","type":"job"},`, 999))
	assert.Less(t, len(result.JSON), tools.DefaultOutputCap)
	assert.Equal(t, "1000", result.getJSON("count"))
	assert.Equal(t, "last", a.getItem(result.getString("results", 999, "id")).Type)
	assert.Regexp(t, `^\{"id":"\w+"\}$`, a.requireSuccess("store_batch", `{"operations":[{"op":"create"}],"brief":true}`).getJSON("results", 0))
}

func TestList_QueryArguments(t *testing.T) {
	a, _ := newSeededAgent(t)
	a.newPeer(tools.Agent("editor")).requireSuccess("store_batch", `[{"op":"create","title":"D","key":"d","status":"a,b","tags":["sea","sky"]}]`)
	a.newPeer(tools.Agent("editor")).requireSuccess("store_claim", `{"status":"new","lease":"1h","update":{"status":"review"}}`)
	for arguments, expected := range map[string]string{
		`{"statuses":["review","done"]}`: "BA", `{"status":["review","done"]}`: "BA", `{"status":"[\"review\",\"done\"]"}`: "BA",
		`{"status":"review, done"}`: "BA", `{"status":"a,b"}`: "D",
		`{"tags":["sea","sky"]}`: "D", `{"tag":"[\"sea\",\"sky\"]"}`: "D", `{"tag":["sea"]}`: "DA", `{"tag":"[wip]"}`: "",
		`{"key":"d"}`: "D", `{"createdBy":"editor"}`: "D", `{"holder":"editor"}`: "B", `{"ready":true}`: "DCA",
		`{"where":{"score":{"$gt":5}}}`: "B", `{"where":{"score":{"$in":[5,7]}},"sort":"data.score"}`: "AB",
		`{"search":"where are the pools?"}`: "B",
	} {
		assert.Equal(t, expected, strings.Join(a.requireSuccess("store_list", "%s", arguments).listTitles(), ""), arguments)
	}
	found := a.requireSuccess("store_list", `{"search":"pools","brief":true}`)
	assert.Contains(t, found.getString("items", 0, "match"), "POOLS")
	assert.NotNil(t, found.getValue("items", 0, "score"))
	assert.Equal(t, `{"review":1}`, a.requireSuccess("store_list", `{"search":"pools","countOnly":true}`).getJSON("byStatus"))
}

func TestList_EmptyResultHintsAtOperator(t *testing.T) {
	a, _ := newSeededAgent(t)
	for tool, rest := range map[string]string{"store_list": `"limit":1`, "store_claim": `"update":{"status":"x"}`} {
		assert.Contains(t, a.requireSuccess(tool, `{"where":{"score":">0.8"},%s}`, rest).getString("hint"), `{"score":{"$gt":0.8}}`)
	}
	assert.Contains(t, a.requireSuccess("store_list", `{"type":"topic,note","countOnly":true}`).getString("hint"), "one value")
	for arguments, expected := range map[string]string{
		`{"where":{"data.score":7}}`:        `Send "score"`,
		`{"where":{"score":{"$gt":"0.8"}}}`: `{"score":{"$gt":0.8}}`,
		`{"parentId":"release"}`:            a.createItem(`{"type":"release","key":"release"}`),
	} {
		assert.Contains(t, a.requireSuccess("store_list", "%s", arguments).getString("hint"), expected)
	}
	for _, arguments := range []string{`{"where":{"score":"0.8"}}`, `{"where":{"due":{"$gt":"2026-03-01"}}}`, `{"parentId":"unknown"}`} {
		assert.Nil(t, a.requireSuccess("store_list", "%s", arguments).getValue("hint"), arguments)
	}
}

func TestList_BriefRowsFitByteBudget(t *testing.T) {
	a := newAgent(t)
	var id string
	for index := range 40 {
		id = a.createItem(`{"type":"task","status":"in_progress","title":"Migrate the billing table %02d","key":"task-%[1]d","tags":["backend"],"priority":2,"data":{"n":1}}`, index)
	}
	result := a.requireSuccess("store_list", `{"brief":true}`)
	assert.Len(t, result.listTitles(), 40)
	assert.Less(t, len(result.JSON), 4000)
	assert.JSONEq(t, fmt.Sprintf(`{"id":%q,"status":"in_progress","title":"Migrate the billing table 39"}`, id), result.getJSON("items", 0))
	assert.Equal(t, `{"n":1}`, a.requireSuccess("store_list", `{"brief":true,"fields":["n"]}`).getJSON("items", 0, "data"))
}
