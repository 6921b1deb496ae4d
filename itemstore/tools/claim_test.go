package tools_test

import (
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

const (
	jobArguments   = `{"type":"job","status":"ready"}`
	claimArguments = `{"status":"ready","update":{"status":"working"}}`
)

func TestClaim_FilterAndOrder(t *testing.T) {
	a := newAgent(t)
	var ids []string
	for range 3 {
		ids = append(ids, a.createItem(jobArguments))
	}
	special := a.createItem(`{"type":"job","status":"ready","parentId":"p","tags":["t"],"data":{"n":1}}`)
	for _, filter := range []string{`"type":"x"`, `"parentId":"x"`, `"tag":"x"`, `"where":{"n":2}`, `"status":"x"`} {
		assert.JSONEq(t, `{"success":true,"store":"content","claimed":false,"item":null}`,
			string(a.requireSuccess("store_claim", `{%s,"update":{"status":"working"}}`, filter).JSON))
	}
	r := a.requireSuccess("store_claim", `{"type":"job","parentId":"p","tag":"t","where":{"n":1},"update":{"status":"working","data":{"by":"me"}}}`)
	assert.Equal(t, true, r.getValue("claimed"))
	assert.Equal(t, special, r.getValue("id"))
	assert.Nil(t, r.getValue("item", "data"))
	assert.Nil(t, r.getValue("item", "lease"))
	assert.JSONEq(t, `{"n":1,"by":"me"}`, string(a.getItem(special).Data))
	assert.Equal(t, ids[2], a.requireSuccess("store_claim", `{"status":"ready","order":"Newest","update":{"status":"working"}}`).getValue("id"))
	assert.Equal(t, ids[0], a.requireSuccess("store_claim", claimArguments).getValue("id"))
}

func TestSet_ConcurrentCalls(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	a.createJobs(200, `{}`)
	var done atomic.Int64
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for {
				var actual struct{ ID string }
				r := a.set.Call(t.Context(), "store_claim", json.RawMessage(claimArguments))
				if !assert.NoError(t, r.Err) || json.Unmarshal(r.JSON, &actual) != nil || actual.ID == "" {
					return
				}
				assert.NoError(t, a.set.Call(t.Context(), "store_update", json.RawMessage(`{"id":"`+actual.ID+`","status":"done"}`)).Err)
				done.Add(1)
			}
		})
	}
	workers.Wait()
	assert.EqualValues(t, 200, done.Load())
}

func TestLease_RememberedTokenIsApplied(t *testing.T) {
	for _, finish := range [][2]string{
		{"store_update", `{"id":%q,"status":"done"}`},
		{"store_update_if", `{"id":%q,"if":{"status":"working"},"update":{"status":"done"}}`},
		{"store_delete", `{"id":%q}`},
		{"store_batch", `[{"op":"update","id":%[1]q,"status":"working"},{"op":"update","id":%[1]q,"status":"done"},{"op":"delete","id":%[1]q}]`},
	} {
		t.Run(finish[0], func(t *testing.T) {
			a := newAgent(t, tools.Lease(15*time.Minute))
			id := a.createItem(jobArguments)
			token := a.requireSuccess("store_claim", claimArguments).getString("item", "lease", "token")
			require.NotEmpty(t, token)
			assert.Equal(t, a.now().Add(15*time.Minute), a.getItem(id).Lease.ExpiresAt)
			assert.NotContains(t, string(a.requireSuccess("store_update", `{"id":%q,"data":{"progress":1}}`, id).JSON), token)
			assert.NotContains(t, string(a.requireSuccess("store_list", `{"includeData":true}`).JSON), token)

			assert.Contains(t, a.newPeer().requireFailure(itemstore.ErrLeased, finish[0], finish[1], id).getString("error"), "if.lease")
			a.requireSuccess(finish[0], finish[1], id)
		})
	}
}

func TestLease_ForgottenAfterStatusChange(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	id := a.createItem(jobArguments)
	a.requireSuccess("store_claim", claimArguments)
	a.requireSuccess("store_update", `{"id":%q,"status":"done"}`, id)
	a.requireSuccess("store_update", `{"id":%q,"status":"archived"}`, id)
}

func TestLease_ExpiredHolderIsRejected(t *testing.T) {
	slow := newAgent(t, tools.Lease(time.Minute))
	fast := slow.newPeer(tools.Lease(time.Minute))
	id := slow.createItem(jobArguments)
	slow.requireSuccess("store_claim", claimArguments)
	slow.advanceClock(2 * time.Minute)
	require.Equal(t, id, fast.requireSuccess("store_claim", claimArguments).getValue("id"))

	assert.Contains(t, slow.requireFailure(itemstore.ErrStale, "store_update", `{"id":%q,"data":{"result":"late"}}`, id).getString("error"), "expired")
	fast.requireSuccess("store_update", `{"id":%q,"status":"done"}`, id)
	for range 2 {
		assert.Contains(t, slow.requireFailure(itemstore.ErrStale, "store_update", `{"id":%q,"status":"failed"}`, id).getString("error"), `"done"`)
	}
	slow.requireSuccess("store_update", `{"id":%q,"status":"failed","force":true}`, id)
	slow.requireSuccess("store_delete", `{"id":%q}`, id)
}

func TestLease_KeptAfterFailedCondition(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Minute))
	id := a.createItem(jobArguments)
	a.requireSuccess("store_claim", claimArguments)
	assert.NotContains(t, a.requireFailure(itemstore.ErrStale, "store_update_if", `{"id":%q,"if":{"status":"x"},"update":{"status":"done"}}`, id).getString("error"), "expired")
	a.requireSuccess("store_update", `{"id":%q,"status":"done"}`, id)
}

func TestLease_RenewAndTransfer(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Hour))
	b := a.newPeer()
	id := a.createItem(jobArguments)
	token := a.requireSuccess("store_claim", `{"lease":"1m","update":{"status":"working"}}`).getString("item", "lease", "token")
	assert.Equal(t, a.now().Add(time.Minute), a.getItem(id).Lease.ExpiresAt)

	a.requireSuccess("store_update_if", `{"id":%q,"renew":"10m"}`, id)
	a.advanceClock(5 * time.Minute)
	assert.Contains(t, b.requireFailure(itemstore.ErrInvalid, "store_update_if", `{"id":%q,"renew":"10m"}`, id).getString("error"), "if.lease")
	b.requireSuccess("store_update_if", `{"id":%q,"if":{"lease":%q},"renew":"10m","update":{"title":"half way"}}`, id, token)
	assert.Equal(t, a.now().Add(10*time.Minute), a.getItem(id).Lease.ExpiresAt)
	b.requireSuccess("store_update_if", `{"id":%q,"if":{"lease":%q},"update":{"status":"done"}}`, id, token)
}

func TestLease_ForceOverrides(t *testing.T) {
	a := newAgent(t, tools.Lease(time.Hour))
	first, second := a.createItem(jobArguments), a.createItem(jobArguments)
	a.requireSuccess("store_claim", claimArguments)
	a.requireSuccess("store_claim", claimArguments)
	a.newPeer().requireSuccess("store_update", `{"id":%q,"status":"cancelled","force":"true"}`, first)
	a.newPeer().requireSuccess("store_delete", `{"id":%q,"force":true}`, second)
	a.requireFailure(itemstore.ErrStale, "store_update", `{"id":%q,"status":"done"}`, first)
}

func TestClaim_Wait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t)
		start := time.Now() // on the bubble's clock
		assert.Equal(t, false, a.requireSuccess("store_claim", `{"wait":"1h","update":{"status":"working"}}`).getValue("claimed"))
		assert.Equal(t, tools.DefaultMaxWait, time.Since(start))

		actual := make(chan tools.Result)
		go func() {
			actual <- a.set.Call(t.Context(), "store_claim", json.RawMessage(`{"wait":"30s","update":{"status":"working"}}`))
		}()
		synctest.Wait()
		id := a.createItem(jobArguments)
		assert.Contains(t, string((<-actual).JSON), id)
	})
}
