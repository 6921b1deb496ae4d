package itemsuite

import (
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

var job = draft{Type: "job", Status: "ready"}

func newJobClaim(lease time.Duration) itemstore.ClaimRequest {
	return itemstore.ClaimRequest{Filter: filter{Type: "job", Status: "ready"}, Patch: patch{Status: "running"}, Lease: lease}
}

var claimCases = []testCase{
	{"Claim_TakesOldestOrNewestOnce", func(f *fixture) {
		ctx, jobs := f.Context(), f.createItems(job, job, job)
		r := itemstore.ClaimRequest{Filter: filter{Type: "job"}, Patch: patch{Status: "running", Data: object{"by": "b"}}}
		it := f.requireItem(f.second.Claim(ctx, r))
		f.Equal([]string{jobs[0].ID, "running", `{"by":"b"}`}, []string{it.ID, it.Status, string(it.Data)})
		r.Newest = true
		f.Equal(jobs[2].ID, f.requireItem(f.first.Claim(ctx, r)).ID)
		f.Equal(jobs[1].ID, f.requireItem(f.second.Claim(ctx, r)).ID)
		f.advanceClock(1000 * time.Hour)
		f.ErrorIs(getError(f.first.Claim(ctx, r)), itemstore.ErrNoMatch)
		f.ErrorIs(getError(f.first.Claim(ctx, itemstore.ClaimRequest{})), itemstore.ErrInvalid)
	}},
	{"Lease_GuardsStatus", func(f *fixture) {
		ctx := f.Context()
		f.createItems(job, job)
		it := f.requireItem(f.first.Claim(ctx, newJobClaim(time.Minute)))
		token := it.Lease.Token
		f.Equal(&itemstore.Lease{Holder: "a", ExpiresAt: startTime.Add(time.Minute)}, f.requireItem(f.first.Get(ctx, it.ID)).Lease)
		f.ErrorIs(getError(f.second.Update(ctx, it.ID, patch{Status: "done"})), itemstore.ErrLeased)
		f.ErrorIs(f.second.Delete(ctx, it.ID), itemstore.ErrLeased)
		steal := itemstore.ClaimRequest{Filter: filter{IDs: []string{it.ID}}, Patch: patch{Status: "mine"}}
		f.ErrorIs(getError(f.second.Claim(ctx, steal)), itemstore.ErrNoMatch)
		f.NotNil(f.requireItem(f.second.Update(ctx, it.ID, patch{Title: "anyone may annotate"})).Lease)
		f.Nil(f.requireItem(f.second.Update(ctx, it.ID, patch{Status: "done"}, itemstore.IfLease(token))).Lease)

		other := f.requireItem(f.first.Claim(ctx, newJobClaim(time.Minute)))
		f.Nil(f.requireItem(f.second.Update(ctx, other.ID, patch{Status: "cancelled"}, itemstore.Force())).Lease)
		f.ErrorIs(getError(f.first.Renew(ctx, other.ID, other.Lease.Token, time.Minute)), itemstore.ErrStale)
		f.advanceClock(time.Hour)
		f.Equal([]string{"cancelled", "done"}, []string{f.listAll()[0].Status, f.listAll()[1].Status})
	}},
	{"Lease_ExpiresUnlessRenewed", func(f *fixture) {
		ctx := f.Context()
		f.createItem(job)
		it := f.requireItem(f.first.Claim(ctx, newJobClaim(time.Minute)))
		f.advanceClock(59 * time.Second)
		f.requireItem(f.first.Renew(ctx, it.ID, it.Lease.Token, time.Minute))
		f.advanceClock(59 * time.Second)
		f.ErrorIs(getError(f.second.Claim(ctx, newJobClaim(time.Minute))), itemstore.ErrNoMatch)
		f.advanceClock(time.Second)
		f.Equal("ready", f.requireItem(f.openStore(itemstore.ReadOnly()).Get(ctx, it.ID)).Status)
		f.Equal("ready", f.requireItem(f.second.Get(ctx, it.ID)).Status)

		// The read has committed the return, so a clock that lags sees it too.
		f.advanceClock(-time.Minute)
		finish := func() error {
			return getError(f.first.Update(ctx, it.ID, patch{Status: "done"}, itemstore.IfLease(it.Lease.Token)))
		}
		f.ErrorIs(finish(), itemstore.ErrStale)
		f.Equal(2, f.requireItem(f.second.Claim(ctx, newJobClaim(time.Minute))).Attempts)
		f.ErrorIs(finish(), itemstore.ErrStale)
	}},
	{"Lease_FailsAtMaxAttempts", func(f *fixture) {
		ctx, jobs := f.Context(), f.createItems(job, job, job)
		for range 5 {
			f.Equal(jobs[0].ID, f.requireItem(f.first.Claim(ctx, newJobClaim(time.Minute))).ID)
			f.advanceClock(time.Minute)
		}
		anyStatus := newJobClaim(time.Minute)
		anyStatus.Filter.Status = ""
		f.Equal(jobs[1].ID, f.requireItem(f.second.Claim(ctx, anyStatus)).ID)
		f.Equal("failed", f.requireItem(f.first.Get(ctx, jobs[0].ID)).Status)
		once := newJobClaim(time.Second)
		once.MaxAttempts, once.FailStatus = 1, "dead"
		f.requireItem(f.second.Claim(ctx, once))
		f.advanceClock(time.Second)
		f.Equal("dead", f.listAll()[0].Status)
	}},
	{"Claim_WaitsForItemOrExpiry", func(f *fixture) {
		r := newJobClaim(time.Minute)
		r.Wait = time.Millisecond
		f.ErrorIs(getError(f.second.Claim(f.Context(), r)), itemstore.ErrNoMatch)
		r.Wait = time.Minute
		for attempt, event := range []func(){func() { f.createItems(draft{Type: "other"}, job) }, func() { f.advanceClock(time.Minute) }} {
			var it item
			done := make(chan error, 1)
			go func() {
				var err error
				it, err = f.second.Claim(f.Context(), r)
				done <- err
			}()
			f.listAll() // lets the claim start to wait, as a rule
			event()
			f.NoError(<-done)
			f.Equal(attempt+1, it.Attempts)
		}
	}},
}
