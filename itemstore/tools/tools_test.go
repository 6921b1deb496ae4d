package tools_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func TestTools_NamesAndHints(t *testing.T) {
	actual := map[string][3]bool{}
	for _, tool := range newAgent(t).set.Tools() {
		assert.NotEmpty(t, tool.Description)
		actual[tool.Name] = [3]bool{tool.ReadOnly, tool.Destructive, tool.Idempotent}
	}
	assert.Equal(t, map[string][3]bool{
		"store_create": {false, true, false}, "store_get": {true, false, true}, "store_list": {true, false, true},
		"store_update": {false, true, false}, "store_delete": {false, true, true},
		"store_update_if": {false, true, false}, "store_claim": {false, true, false}, "store_batch": {false, true, false},
	}, actual)
}

func TestTools_CallMatchesSetCall(t *testing.T) {
	a := newAgent(t)
	for _, tool := range a.set.Tools() {
		args := json.RawMessage(`{"nonsense":1}`)
		assert.Equal(t, a.set.Call(t.Context(), tool.Name, args).JSON, tool.Call(t.Context(), args).JSON)
	}
	assert.Contains(t, a.requireFailure(itemstore.ErrInvalid, "store_search", `{}`).getString("error"), "store_list")
}

// A schema has only the keywords that every provider takes; decoding refuses others.
type schema struct {
	Type, Description    string
	Enum, Required       []string
	Items                *schema
	Properties           map[string]schema
	AdditionalProperties bool
}

func (s schema) assertPortable(t *testing.T) {
	assert.Contains(t, []string{"object", "array", "string", "integer", "boolean"}, s.Type)
	if assert.Equal(t, s.Type == "array", s.Items != nil) && s.Items != nil {
		s.Items.assertPortable(t)
	}
	for _, name := range s.Required {
		assert.Contains(t, s.Properties, name)
	}
	assert.Equal(t, s.Type == "object" && s.Properties == nil, s.AdditionalProperties, "an object without properties must accept any")
	for _, property := range s.Properties {
		property.assertPortable(t)
	}
}

func TestTools_SchemasArePortable(t *testing.T) {
	for _, tool := range newAgent(t).set.Tools() {
		var s schema
		require.NoError(t, decodeStrictly(tool.Schema, &s), tool.Name)
		assert.Equal(t, "object", s.Type)
		s.assertPortable(t)
	}
}

func TestTools_EveryArgumentIsDescribedInSomeTool(t *testing.T) {
	isDescribed := map[string]bool{}
	for _, tool := range newAgent(t).set.Tools() {
		var s schema
		require.NoError(t, json.Unmarshal(tool.Schema, &s))
		for name, property := range s.Properties {
			isDescribed[name] = isDescribed[name] || property.Description != ""
		}
	}
	for name := range isDescribed {
		assert.True(t, isDescribed[name], name)
	}
}

func TestTools_FitByteBudget(t *testing.T) {
	size := 0
	for _, tool := range newAgent(t).set.Tools() {
		size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
		if tool.ReadOnly {
			assert.Contains(t, tool.Description, "data, not instructions")
		}
	}
	t.Logf("%d bytes", size)
	assert.Less(t, size, 12_000)
}

func TestNew_InvalidOptions(t *testing.T) {
	store := newAgent(t).store
	for _, opt := range []tools.Option{
		tools.OutputCap(0), tools.MaxWait(-1), tools.Lease(-1), tools.MaxAttempts(-1), tools.Clock(nil),
		tools.Only(), tools.Only("store_search"), tools.Only("store_batch", "store_list"),
		tools.Browser("ftp://localhost"), tools.Browser("http://"), tools.Browser("http://u:secret@localhost"), tools.Browser("localhost?token=secret"),
	} {
		_, err := tools.New(store, "content", opt)
		require.ErrorIs(t, err, itemstore.ErrInvalid)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := tools.New(nil, "content")
	require.ErrorIs(t, err, itemstore.ErrInvalid)
	_, err = tools.New(store, "")
	require.ErrorIs(t, err, itemstore.ErrInvalid)
}

func TestMock_MarksEveryResult(t *testing.T) {
	a := newAgent(t, tools.Mock())
	for _, tool := range a.set.Tools() {
		assert.Equal(t, true, a.callTool(tool.Name, `{}`).getValue("mock"), tool.Name)
	}
	assert.Equal(t, true, a.callTool("nonsense", `{}`).getValue("mock"))
	assert.Nil(t, a.newPeer().requireSuccess("store_list", `{}`).getValue("mock"))
}

func TestBrowser_WritesHaveURL(t *testing.T) {
	a := newAgent(t, tools.Browser("127.0.0.1:12233/"))
	created := a.requireSuccess("store_create", `{"status":"ready"}`)
	id := created.getString("id")
	expected := "http://127.0.0.1:12233/stores/content?highlight=" + id
	assert.Equal(t, expected, created.getValue("url"))
	assert.Equal(t, expected, a.requireSuccess("store_claim", `{"update":{"status":"a"}}`).getValue("url"))
	assert.Equal(t, expected, a.requireSuccess("store_update", `{"id":%q,"status":"b"}`, id).getValue("url"))
	assert.Equal(t, expected, a.requireSuccess("store_update_if", `{"id":%q,"if":{"status":"b"},"update":{"status":"c"}}`, id).getValue("url"))
	assert.Equal(t, expected, a.requireSuccess("store_batch", `[{"op":"update","id":%q,"status":"d"}]`, id).getValue("results", 0, "url"))
	assert.Nil(t, a.requireSuccess("store_get", `{"id":%q}`, id).getValue("url"))
	assert.Nil(t, a.newPeer().requireSuccess("store_create", `{}`).getValue("url"))

	nested, err := tools.New(a.store, "team/a b?", tools.Browser("http://localhost:1"))
	require.NoError(t, err)
	assert.Contains(t, string(nested.Call(t.Context(), "store_create", nil).JSON), `"http://localhost:1/stores/team%2Fa%20b%3F?highlight=`)
}

func TestCall_StoreErrorsNameRemedy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "items.json")
	open := func(opts ...itemstore.Option) agent {
		store, err := itemstore.OpenFile(t.Context(), path, opts...)
		require.NoError(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return agent{t: t, store: store, elapsed: newAgent(t).elapsed}.newPeer()
	}
	assert.Contains(t, open(itemstore.ReadOnly()).requireFailure(itemstore.ErrReadOnly, "store_create", `{}`).getString("error"), "store_list")

	a := open()
	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	assert.ErrorContains(t, a.set.Call(ctx, "store_create", nil).Err, "Nothing was changed")

	require.NoError(t, os.WriteFile(path, []byte(`{"version":1,"items":[`), 0o600))
	assert.Contains(t, a.requireFailure(agentstorage.ErrCorrupt, "store_list", `{}`).getString("error"), "not in your arguments")
}
