package tools_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

// fillPlaceholders adds every property of s that value lacks, as a model does in strict mode.
func (s schema) fillPlaceholders(value any) any {
	if value == nil {
		value = map[string]any{"string": "", "integer": 0, "boolean": false, "array": []any{}, "object": map[string]any{}}[s.Type]
		if s.Enum != nil {
			value = s.Enum[0]
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, property := range s.Properties {
			value[name] = property.fillPlaceholders(value[name])
		}
	case []any:
		for _, element := range value {
			s.Items.fillPlaceholders(element)
		}
	}
	return value
}

func (a agent) requireStrictSuccess(toolName, format string, args ...any) decodedResult {
	a.t.Helper()
	var toolSchema schema
	for _, tool := range a.set.Tools() {
		if tool.Name == toolName {
			require.NoError(a.t, json.Unmarshal(tool.Schema, &toolSchema))
		}
	}
	var arguments any
	require.NoError(a.t, json.Unmarshal(fmt.Appendf(nil, format, args...), &arguments))
	filled, err := json.Marshal(toolSchema.fillPlaceholders(arguments))
	require.NoError(a.t, err)
	return a.requireSuccess(toolName, "%s", filled)
}

func TestPlaceholders_AreNotGivenInAnyTool(t *testing.T) {
	a := newAgent(t)
	a.createItem(`{"type":"job","status":"done","key":"blocker"}`)
	id := a.requireStrictSuccess("store_create", `{"type":"job","status":"ready","tags":["a"],"priority":2,"blockedBy":["blocker"],"data":{"n":1}}`).getString("id")
	expected := a.getItem(id)

	assert.Equal(t, "2", a.requireStrictSuccess("store_list", `{}`).getJSON("count"))
	assert.Equal(t, `{"n":1}`, a.requireStrictSuccess("store_get", `{"id":%q}`, id).getJSON("item", "data"))
	assert.Equal(t, id, a.requireStrictSuccess("store_claim", `{"status":"ready","update":{"status":"first"}}`).getValue("id"))
	a.requireStrictSuccess("store_update", `{"id":%q,"status":"second"}`, id)
	a.requireStrictSuccess("store_update_if", `{"id":%q,"if":{"status":"second"},"update":{"status":"third"}}`, id)
	a.requireStrictSuccess("store_batch", `{"operations":[{"op":"create","type":"note","key":"k"},{"op":"delete","id":"k"},
		{"op":"update","id":%q,"status":"fourth"},{"op":"updateMany","filter":{"status":"fourth"},"status":"ready"}]}`, id)

	actual := a.getItem(id)
	actual.UpdatedAt = expected.UpdatedAt
	assert.Equal(t, expected, actual)
	a.requireStrictSuccess("store_delete", `{"id":%q}`, id)
}

func TestPlaceholders_EmptyListKeepsItsMeaningOtherwise(t *testing.T) {
	a := newAgent(t)
	a.createItem(`{"type":"job","key":"blocker"}`)
	id := a.createItem(`{"type":"job","tags":["a"],"blockedBy":["blocker"]}`)
	assert.Equal(t, "0", a.requireSuccess("store_list", `{"ids":[],"type":null,"where":{"k":""}}`).getJSON("total"))
	a.requireSuccess("store_update", `{"id":%q,"tags":[],"blockedBy":[],"title":null,"data":{"k":""}}`, id)
	assert.Empty(t, a.getItem(id).Tags)
	assert.Empty(t, a.getItem(id).BlockedBy)
}

func TestPlaceholders_ConditionIsStillRequired(t *testing.T) {
	a := newAgent(t)
	id := a.createItem(jobArguments)
	const format = `{"id":%q,"if":{"status":%q,"where":{},"updatedAt":"","lease":""},"update":{"title":"x"%s}}`
	a.requireFailure(itemstore.ErrInvalid, "store_update_if", format, id, "", `,"type":""`)
	a.requireFailure(itemstore.ErrStale, "store_update_if", format, id, "done", `,"type":""`)
	a.requireFailure(itemstore.ErrInvalid, "store_update_if", format, id, "ready", "")
}
