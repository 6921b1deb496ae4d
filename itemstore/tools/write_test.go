package tools_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/itemstore"
)

func TestWrite_ItemLifecycle(t *testing.T) {
	a := newAgent(t)
	r := a.requireSuccess("store_create", `{"type":"topic","title":"Tides","status":"new","parentId":"p","tags":["sea"],"data":{"a":1,"b":2}}`)
	id := r.getString("id")
	summary := fmt.Sprintf(`"id":%q,"createdAt":"2026-03-10T12:00:00.000Z","updatedAt":"2026-03-10T12:00:00.000Z",
		"type":"topic","title":"Tides","status":"new","createdBy":"writer","parentId":"p","tags":["sea"]`, id)
	assert.JSONEq(t, fmt.Sprintf(`{"success":true,"store":"content","id":%q,"item":{%s}}`, id, summary), string(r.JSON))
	assert.JSONEq(t, fmt.Sprintf(`{"success":true,"store":"content","id":%q,"item":{%s,"data":{"a":1,"b":2}}}`, id, summary),
		string(a.requireSuccess("store_get", `{"id":%q}`, id).JSON))

	r = a.requireSuccess("store_update", `{"id":%q,"status":"done","tags":[],"data":{"b":null,"c":3},"unset":["title","data.a"]}`, id)
	assert.Equal(t, id, r.getValue("id"))
	assert.Equal(t, "done", r.getValue("item", "status"))
	assert.Nil(t, r.getValue("item", "data"))
	item := a.getItem(id)
	assert.JSONEq(t, `{"b":null,"c":3}`, string(item.Data))
	assert.Empty(t, item.Title)
	assert.Empty(t, item.Tags)

	assert.JSONEq(t, fmt.Sprintf(`{"success":true,"store":"content","id":%q,"deleted":true}`, id), string(a.requireSuccess("store_delete", `{"id":%q}`, id).JSON))
	for _, tool := range []string{"store_get", "store_update", "store_delete"} {
		assert.Contains(t, a.requireFailure(itemstore.ErrNotFound, tool, `{"id":%q}`, id).getString("error"), "store_list")
	}
}

func TestCreate_KeyIsIdempotent(t *testing.T) {
	a := newAgent(t)
	first := a.requireSuccess("store_create", `{"type":"job","key":"k","title":"first"}`)
	again := a.requireSuccess("store_create", `{"type":"job","key":"k","title":"second"}`)
	assert.Nil(t, first.getValue("existed"))
	assert.Equal(t, true, again.getValue("existed"))
	assert.Equal(t, first.getValue("item"), again.getValue("item"))
}

func TestWrite_Warnings(t *testing.T) {
	a := newAgent(t)
	text := strings.Repeat("x", 8<<10-len(`{"a":""}`))
	r := a.requireSuccess("store_create", `{"type":"note","status":"new","data":{"a":%q}}`, text)
	assert.Nil(t, r.getValue("warning"))
	// It is the merged data that counts.
	assert.Contains(t, a.requireSuccess("store_update", `{"id":%q,"data":{"b":1}}`, r.getString("id")).getString("warning"), "8 KiB")
	assert.Contains(t, a.requireSuccess("store_claim", `{"update":{"status":"taken"}}`).getString("warning"), "8 KiB")
	assert.Nil(t, a.requireSuccess("store_update", `{"id":%q,"unset":["data.b"]}`, r.getString("id")).getValue("warning"))

	assert.Contains(t, a.requireSuccess("store_create", `{"title":"t"}`).getString("warning"), "no type")
	assert.Regexp(t, "no type.*8 KiB", a.requireSuccess("store_create", `{"data":{"a":"%sx"}}`, text).getString("warning"))

	huge := a.requireFailure(itemstore.ErrTooLarge, "store_create", `{"data":{"a":"%s"}}`, strings.Repeat("x", itemstore.MaxDataSize))
	assert.Contains(t, huge.getString("error"), "in a file")
}

func TestCreate_RejectsDoubleWrapping(t *testing.T) {
	a := newAgent(t)
	for _, key := range []string{"type", "title", "status", "data"} {
		assert.Contains(t, a.requireFailure(itemstore.ErrInvalid, "store_create", `{"title":"","data":{%q:"x"}}`, key).getString("error"), "wrapped twice")
		a.requireFailure(itemstore.ErrInvalid, "store_batch", `[{"op":"create","data":{%q:"x"}}]`, key)
	}
	a.createItem(`{"type":"http","data":{"status":200}}`)
	a.createItem(`{"data":{"nested":{"type":"x"}}}`)
}

func TestUpdateIf_Conditions(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(`{"type":"job","status":"ready","data":{"n":5,"note":""}}`)
	first := a.requireSuccess("store_get", `{"id":%q}`, id).getString("item", "updatedAt")

	// The clock stands still, and each update has a time of its own all the same.
	r := a.requireSuccess("store_update_if", `{"id":%q,"if":{"status":"ready","where":{"n":"5","note":""},"updatedAt":%q,"lease":null},"update":{"title":"a"}}`, id, first)
	assert.Equal(t, true, r.getValue("matched"))
	assert.Equal(t, id, r.getValue("id"))
	a.requireSuccess("store_update_if", `{"id":%q,"if":{"updatedAt":%q},"update":{"title":"b"}}`, id, r.getString("item", "updatedAt"))

	before := a.getVersion()
	for _, condition := range []string{`{"status":"done"}`, `{"status":"ready","where":{"n":6}}`, `{"updatedAt":"` + first + `"}`, `{"lease":"x"}`} {
		r := a.requireFailure(itemstore.ErrStale, "store_update_if", `{"id":%q,"if":%s,"update":{"title":"c"}}`, id, condition)
		assert.Equal(t, false, r.getValue("matched"))
		assert.Equal(t, id, r.getValue("id"))
		assert.Contains(t, r.getString("error"), "store_get")
	}
	r = a.requireFailure(itemstore.ErrNotFound, "store_update_if", `{"id":"gone","if":{"status":"ready"},"update":{"title":"c"}}`)
	assert.Equal(t, false, r.getValue("matched"))
	assert.Equal(t, "gone", r.getValue("id"))
	assert.Equal(t, before, a.getVersion())
}

func TestBatch_IsAtomic(t *testing.T) {
	a := newAgent(t)
	kept, gone := a.createItem(`{"type":"job","status":"ready"}`), a.createItem(`{"type":"job"}`)
	const ops = `{"operations":[{"op":"create","type":"note","key":"k"},{"op":"delete","id":%q},
		{"op":"update","id":%q,"if":{"status":%q},"status":"done"}]}`

	before := a.getVersion()
	r := a.requireFailure(itemstore.ErrStale, "store_batch", ops, gone, kept, "paused")
	assert.Equal(t, "2", r.getJSON("index"))
	assert.Equal(t, false, r.getValue("matched"))
	assert.Contains(t, r.getString("error"), "operations[2] failed, so none was applied")
	assert.Equal(t, before, a.getVersion())

	r = a.requireSuccess("store_batch", ops, gone, kept, "ready")
	assert.Equal(t, "note", r.getValue("results", 0, "item", "type"))
	assert.JSONEq(t, fmt.Sprintf(`{"op":"delete","id":%q,"deleted":true}`, gone), r.getJSON("results", 1))
	assert.Equal(t, "done", r.getValue("results", 2, "item", "status"))
	assert.Equal(t, "2", a.requireSuccess("store_list", `{}`).getJSON("total"))
	assert.Equal(t, true, a.requireSuccess("store_batch", `[{"op":"store_create","key":"k"}]`).getValue("results", 0, "existed"))
}
