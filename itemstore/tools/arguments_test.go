package tools_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func TestArguments_CoercedInReads(t *testing.T) {
	a, _ := newSeededAgent(t)
	for canonical, variants := range map[string][]string{
		`{}`: {``, ` `, `null`, `""`, `"{}"`, "\ufeff{}\r\n", `{"limit":0}`, `{"limit":"0"}`, `{"where":{}}`, `{"fields":[]}`, `{"where":"null","ids":" "}`,
			`{"type":"","status":null,"tag":"","ids":null,"where":"","q":"","since":"","includeData":"","fields":"","countOnly":null,"limit":"","offset":null}`},
		`{"limit":2}`:           {`{"limit":"2"}`, `{"limit":2.0}`, `{"limit":" 2 "}`, `"{\"limit\":2}"`, `{"limit":2,"limit":2}`},
		`{"countOnly":true}`:    {`{"countOnly":"true"}`, `{"countOnly":"True"}`, `{"countOnly":1}`},
		`{"includeData":false}`: {`{"includeData":"false"}`},
		`{"where":{"score":5}}`: {`{"where":"{\"score\": 5}"}`, `{"where":"\"{\\\"score\\\":5}\""}`},
		`{"fields":["url"]}`:    {`{"fields":"[\"url\"]"}`, `{"fields":"url"}`},
		`{"q":"7"}`:             {`{"q":7}`},
	} {
		expected := string(a.requireSuccess("store_list", "%s", canonical).JSON)
		for _, args := range variants {
			assert.Equal(t, expected, string(a.requireSuccess("store_list", "%s", args).JSON), args)
		}
	}
}

func TestArguments_EmptyValuesChangeNothing(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(`{"type":"t","title":2026,"status":"s","parentId":"p","tags":"[\"a\",7]","data":"{\"k\":1}"}`)
	expected := a.getItem(id)
	assert.Equal(t, "2026", expected.Title)
	assert.Equal(t, []string{"a", "7"}, expected.Tags)
	assert.Equal(t, `{"k":1}`, string(expected.Data))
	for _, blank := range []string{`""`, `null`} {
		a.requireSuccess("store_update", `{"id":%q,"type":%[2]s,"title":%[2]s,"status":%[2]s,"parentId":%[2]s,"tags":%[2]s,"data":%[2]s,"unset":%[2]s,"force":%[2]s}`, id, blank)
		actual := a.getItem(id)
		actual.UpdatedAt = expected.UpdatedAt
		assert.Equal(t, expected, actual)
	}
	a.requireSuccess("store_update_if", `{"id":%q,"if":"{\"status\":\"s\"}","update":"{\"data\":\"{\\\"m\\\":2}\"}","renew":0}`, id)
	a.requireSuccess("store_batch", `{"operations":"[{\"op\":\"update\",\"id\":\"%s\",\"tags\":\"urgent\"}]"}`, id)
	assert.Equal(t, `{"k":1,"m":2}`, string(a.getItem(id).Data))
	assert.Equal(t, []string{"urgent"}, a.getItem(id).Tags)
}

func TestArguments_DataKeepsItsText(t *testing.T) {
	const data = `{"z":9007199254740995,"a":1.10,"huge":123456789012345678901234567890,"html":"<a&b>","half":"\ud83d","odd":"\u0000\u2028"}`
	a := newAgent(t)
	id := a.createItem(`{"type":"n","data":%s}`, data)
	quoted := a.createItem(`{"type":"n","data":%q}`, data)
	a.createItem(`{"type":"n","data":{"z":9007199254740996}}`)
	for _, id := range []string{id, quoted} {
		assert.Contains(t, string(a.requireSuccess("store_get", `{"id":%q}`, id).JSON), data)
	}
	r := a.requireSuccess("store_list", `{"where":{"z":9007199254740995},"fields":["z"]}`)
	assert.Equal(t, "2", r.getJSON("total"))
	assert.Contains(t, string(r.JSON), `"data":{"z":9007199254740995}`)
}

// Each is a tool, its arguments, and a pattern for the error and its remedy.
var invalidCalls = [][3]string{
	{"store_list", `{"staus":"done"}`, `Unknown argument "staus".*Use only: type, status,`},
	{"store_list", `{"stage":null}`, `"stage".*inside "where"`},
	{"store_list", `{"types":["a"]}`, `Did you mean "type"`},
	{"store_list", `{"parent_id":"p"}`, `Did you mean "parentId"`},
	{"store_list", `{"type":["a","b"]}`, `"type" is a list. It must be one string`},
	{"store_list", `{"status":["a","b"],"statuses":["c"]}`, `Give only "statuses"`},
	{"store_list", `{"sort":"score"}`, `score.*data\.`},
	{"store_list", `{"status":"a","status":"b"}`, `"status" is given twice.*Give it once`},
	{"store_list", `{"where":{"n":1,"n":2}}`, `"where.n" is given twice`},
	{"store_list", `{"limit":-1}`, `"limit" is -1. It must be a whole number`},
	{"store_list", `{"limit":1.5}`, `whole number`},
	{"store_list", `{"limit":"NaN"}`, `whole number`},
	{"store_list", `{"offset":"many"}`, `"offset" is the string "many"`},
	{"store_list", `{"countOnly":"maybe"}`, `must be true or false`},
	{"store_list", `{"since":"2026-02-31"}`, `"since".*"2026-02-31".*"7d".*date.*ISO`},
	{"store_list", `{"since":7,"countOnly":true}`, `"since".*"7d"`},
	{"store_list", `{"where":{"n":{"$regex":"a"}}}`, `\$regex.*\$gte`},
	{"store_list", `{"where":{"n":[1,2]}}`, `"where.n" is a list.*\$in`},
	{"store_list", `{"where":{"n":null}}`, `"where.n" is null`},
	{"store_list", `{"where":"n=1"}`, `"where" is the string "n=1". It must be an object`},
	{"store_list", `{"ids":"a,b"}`, `"ids".*must be a list of strings`},
	{"store_list", `{"ids":[null]}`, `"ids\[0\]" is null. It must be a string`},
	{"store_list", `{"limit":`, `not valid JSON.*Send one JSON object`},
	{"store_list", `{} {}`, `not valid JSON`},
	{"store_list", `[]`, `are a list. Send one JSON object`},
	{"store_list", "{\"q\":\"caf\xe9\"}", `not UTF-8`},
	{"store_get", `{"id":""}`, `"id" is missing. Add it`},
	{"store_create", `{"type":"t","score":5}`, `"score".*inside "data"`},
	{"store_create", `{"data":[1]}`, `"data" is a list. It must be an object`},
	{"store_create", `{"data":"text"}`, `"data" is the string "text". It must be an object`},
	{"store_create", `{"data":"{'k':1}"}`, `"data" is a string that is not valid JSON.*must be an object`},
	{"store_create", `{"data":` + strings.Repeat(`{"a":`, 2000) + `1` + strings.Repeat(`}`, 2001), `nested deeper than 1000`},
	{"store_update", `{"id":"ID","update":{"status":"done"}}`, `"update". Give its fields directly`},
	{"store_update", `{"id":"ID","status":"done","if":{"status":"ready"}}`, `"if". Use store_update_if`},
	{"store_update", `{"id":"ID","status":"done","lease":"TOKEN"}`, `"lease". A token goes inside "if"`},
	{"store_claim", `{"update":{"status":"taken","lease":"15m"}}`, `"update.lease".*a duration beside "update"`},
	{"store_batch", `[{"op":"update","id":"ID","update":{"status":"done"}}]`, `Give its fields directly`},
	{"store_update", `{"id":"ID","tags":[""]}`, `"tags\[0\]".*not empty`},
	{"store_update", `{"id":"ID","unset":["score"]}`, `score.*data\.`},
	{"store_update_if", `{"id":"ID","update":{"title":"x"}}`, `"if" is missing.*store_update`},
	{"store_update_if", `{"id":"ID","if":{"status":"ready"}}`, `"update" is missing`},
	{"store_update_if", `{"id":"ID","if":{},"update":{"title":"x"}}`, `"if" has no condition. Give at least one of: status`},
	{"store_update_if", `{"id":"ID","if":"","update":{"title":"x"}}`, `"if" has no condition`},
	{"store_update_if", `{"id":"ID","if":{"status":null},"update":{"title":"x"}}`, `"if" has no condition`},
	{"store_update_if", `{"id":"ID","if":{"status":"ready","updatedAt":""},"update":{"title":"x"}}`, `"if.updatedAt" is empty`},
	{"store_update_if", `{"id":"ID","if":{"status":"ready","where":{}},"update":{"title":"x"}}`, `"if.where" is empty`},
	{"store_update_if", `{"id":"ID","if":{"status":"ready","lease":""},"update":{"title":"x"}}`, `"if.lease" is empty`},
	{"store_update_if", `{"id":"ID","if":{"updatedAt":"today"},"update":{"title":"x"}}`, `as you read it`},
	{"store_update_if", `{"id":"ID","if":{"stage":"a"},"update":{"title":"x"}}`, `"if.stage".*inside "where"`},
	{"store_update_if", `{"id":"ID","if":{"status":"ready"},"title":"x"}`, `inside "update"`},
	{"store_claim", `{"status":"ready"}`, `"update" is missing.*"status":"in_progress"`},
	{"store_claim", `{"update":{"title":"x"}}`, `"update.status" is missing`},
	{"store_claim", `{"status":"ready","update":{"status":"ready"}}`, `Give it a new one`},
	{"store_claim", `{"order":"random","update":{"status":"x"}}`, `one of oldest, newest`},
	{"store_claim", `{"lease":900,"update":{"status":"x"}}`, `"lease" is 900.*with a unit`},
	{"store_create", `{"type":"t","blockedBy":["unknown-key"]}`, `unknown-key`},
	{"store_create", `{"type":"t","priority":"high"}`, `"priority" is the string "high". It must be a whole number`},
	{"store_create", `{"type":"t","notBefore":"tomorrow"}`, `"notBefore".*"tomorrow".*"30m"`},
	{"store_create", `{"type":"t","upsert":true}`, `(?i)key`},
	{"store_update", `{"id":"ID","blockedBy":["ID"]}`, `cycle`},
	{"store_update", `{"id":"ID","append":["a"]}`, `"append" is a list.*"notes"`},
	{"store_batch", `[{"op":"updateMany","status":"done"}]`, `(?i)filter`},
	{"store_batch", `[{"op":"updateMany","filter":{"type":""},"status":"done"}]`, `(?i)filter`},
	{"store_batch", `[{"op":"updateMany","where":{"n":1},"status":"done"}]`, `inside "filter"`},
	{"store_batch", `{"operations":[]}`, `is empty. Add at least one`},
	{"store_batch", `{"operations":[null]}`, `"operations\[0\]" is null. It must be an object`},
	{"store_batch", `[{"op":"create"},{"id":"ID"}]`, `"operations\[1\].op" is missing.*create, update, updateMany, delete`},
	{"store_batch", `[{"op":"upsert"}]`, `one of create, update, updateMany, delete`},
	{"store_batch", `[{"op":"delete","id":"ID","status":"done"}]`, `inside "if"`},
	{"store_batch", `[{"op":"delete","id":"ID","if":{"status":""}}]`, `is empty`},
	{"store_batch", `[` + strings.Repeat(`{"op":"create"},`, 1000) + `{"op":"create"}]`, `more than 1000.*several batches`},
}

func TestArguments_InvalidCallsNameRemedy(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(jobArguments)
	before := a.getVersion()
	for _, c := range invalidCalls {
		r := a.requireFailure(itemstore.ErrInvalid, c[0], "%s", strings.ReplaceAll(c[1], `"ID"`, `"`+id+`"`))
		assert.Regexp(t, c[2], r.getString("error"))
	}
	assert.Equal(t, before, a.getVersion())
}

// A provider's strict mode sends every property of the schema, with null for those not meant.
func TestBatch_AcceptsNullForOtherOperations(t *testing.T) {
	a := newAgent(t)
	const rest = `"if":null,"title":"","status":null,"data":null,"parentId":null,"tags":null,"key":null,"unset":null,"force":null`
	id := a.requireSuccess("store_batch", `[{"op":"create","id":null,"type":"t",%s}]`, rest).getString("results", 0, "id")
	a.requireSuccess("store_batch", `[{"op":"update","id":%[1]q,"type":"u",%[2]s},{"op":"delete","id":%[1]q,"type":null,%[2]s}]`, id, rest)
}

func TestArguments_ErrorLengthIsBounded(t *testing.T) {
	a := newAgent(t)
	long := strings.Repeat("é", 1<<16)
	for _, c := range [][2]string{
		{"store_list", `{"LONG":1}`}, {"store_list", `{"limit":"LONG"}`}, {"store_list", `{"since":"LONG"}`}, {"store_list", `{"where":{"LONG":[]}}`},
		{"store_list", `{"LONG":tru}`}, {"store_get", `{"id":"LONG"}`}, {"store_update", `{"id":"x","unset":["LONG"]}`}, {"LONG", ``},
	} {
		r := a.callTool(strings.ReplaceAll(c[0], "LONG", long), strings.ReplaceAll(c[1], "LONG", long))
		require.Error(t, r.Err)
		assert.Less(t, len(r.JSON), 2000, c[1])
	}
}

func FuzzCall(f *testing.F) {
	for _, c := range invalidCalls {
		if len(c[1]) < 200 {
			f.Add(c[1])
		}
	}
	f.Add(`{"id":"ID","fields":"[\"n\"]"}`)
	f.Add(`{"id":"ID","data":"{\"n\":2}","tags":"a"}`)
	f.Add(`{"q":"job","where":{"n":"1"},"limit":"7","since":"1d"}`)
	f.Add(`{"lease":"1m","wait":"1h","update":{"status":"x"}}`)
	f.Fuzz(func(t *testing.T, args string) {
		a := newAgent(t, tools.MaxWait(0), tools.OutputCap(1<<10))
		args = strings.ReplaceAll(args, `"ID"`, `"`+a.createItem(`{"type":"job","status":"ready","data":{"n":1}}`)+`"`)
		for _, tool := range a.set.Tools() {
			before := a.getVersion()
			r := a.callTool(tool.Name, args)
			if r.Err != nil || tool.ReadOnly {
				require.Equal(t, before, a.getVersion())
			}
			if r.Err != nil {
				require.NotContains(t, r.getString("error"), "not in your arguments")
			} else if tool.ReadOnly {
				require.LessOrEqual(t, len(r.JSON), 1<<10)
			}
		}
	})
}
