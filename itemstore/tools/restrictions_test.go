package tools_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func (a agent) listTools() (names []string, schemas string) {
	for _, tool := range a.set.Tools() {
		names, schemas = append(names, tool.Name), schemas+string(tool.Schema)
	}
	return names, schemas
}

func TestReadOnly_OffersOnlyReads(t *testing.T) {
	a := newAgent(t, tools.ReadOnly())
	names, _ := a.listTools()
	assert.Equal(t, []string{"store_get", "store_list"}, names)
	assert.Contains(t, a.requireFailure(itemstore.ErrInvalid, "store_create", jobArguments).getString("error"), "Call one of: store_get, store_list.")
}

func TestOnly_CannotBeBypassedByBatchOrUpsert(t *testing.T) {
	a := newAgent(t, tools.Only("store_batch", "store_create"))
	names, schemas := a.listTools()
	assert.Equal(t, []string{"store_create", "store_batch"}, names)
	assert.Contains(t, schemas, `"enum":["create"]`)
	assert.NotContains(t, schemas, "upsert")
	assert.False(t, a.set.Tools()[0].Destructive)

	a.requireSuccess("store_batch", `[{"op":"create","type":"job","key":"k"}]`)
	before := a.getVersion()
	for _, operation := range []string{
		`{"op":"delete","id":"k"}`, `{"op":"update","id":"k","title":"x"}`,
		`{"op":"updateMany","filter":{"type":"job"},"title":"x"}`, `{"op":"create","key":"k","upsert":true,"title":"x"}`,
	} {
		a.requireFailure(itemstore.ErrInvalid, "store_batch", `[%s]`, operation)
	}
	a.requireFailure(itemstore.ErrInvalid, "store_create", `{"key":"k","upsert":true,"title":"x"}`)
	assert.Equal(t, before, a.getVersion())
}

func TestNoForce_RejectsForceEverywhere(t *testing.T) {
	holder := newAgent(t, tools.Lease(time.Hour))
	id := holder.createItem(jobArguments)
	holder.requireSuccess("store_claim", claimArguments)
	a := holder.newPeer(tools.NoForce())
	_, schemas := a.listTools()
	assert.NotContains(t, schemas, "force")
	for tool, format := range map[string]string{
		"store_update":    `{"id":%q,"status":"done","force":true}`,
		"store_update_if": `{"id":%q,"if":{"status":"working"},"update":{"status":"done","force":"true"}}`,
		"store_delete":    `{"id":%q,"force":1}`,
		"store_batch":     `[{"op":"delete","id":%q,"force":true}]`,
	} {
		assert.Contains(t, a.requireFailure(itemstore.ErrInvalid, tool, format, id).getString("error"), "disabled")
	}
	a.requireSuccess("store_update", `{"id":%q,"title":"x","force":false}`, id)
}

func TestShared_RemembersNoLease(t *testing.T) {
	a := newAgent(t, tools.Shared(), tools.Lease(time.Hour))
	id := a.createItem(jobArguments)
	token := a.requireSuccess("store_claim", claimArguments).getString("item", "lease", "token")
	a.requireFailure(itemstore.ErrLeased, "store_update", `{"id":%q,"status":"done"}`, id)
	a.requireSuccess("store_update_if", `{"id":%q,"if":{"lease":%q},"update":{"status":"done"}}`, id, token)
}
