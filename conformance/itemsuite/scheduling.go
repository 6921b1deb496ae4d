package itemsuite

import (
	"errors"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

// newTask returns a job whose key and title are name.
func newTask(name string, blockers ...string) draft {
	return draft{Type: "job", Status: "ready", Key: name, Title: name, BlockedBy: blockers}
}

// requireClaims claims until no item is left, and checks the titles in order and the final error.
func (f *fixture) requireClaims(request itemstore.ClaimRequest, expected string, expectedUnready itemstore.NoMatchError) {
	f.Helper()
	actual := ""
	for {
		claimed, err := f.second.Claim(f.Context(), request)
		if err != nil {
			f.Equal(expected, actual)
			f.ErrorIs(err, itemstore.ErrNoMatch)
			f.Equal(&expectedUnready, err)
			return
		}
		actual += claimed.Title
	}
}

func (f *fixture) setStatus(id, status string) {
	f.Helper()
	f.requireItem(f.first.Update(f.Context(), id, patch{Status: status}, itemstore.Force()))
}

func (f *fixture) requireHistory(id string) []itemstore.Event {
	f.Helper()
	events, err := f.openStore().History(f.Context(), id)
	f.NoError(err)
	return events
}

var schedulingCases = []testCase{
	{"Claim_OrdersByPriorityThenAge", func(f *fixture) {
		for i, priority := range []int{0, -1, 5, 0, 5, 2} {
			task := newTask("abcdef"[i : i+1])
			task.Priority, task.Data = priority, object{"cost": 10 - i}
			f.createItem(task)
		}
		f.requireItem(f.first.Update(f.Context(), "f", patch{Unset: []string{"priority"}}))
		f.requireClaims(newJobClaim(0), "ceadfb", itemstore.NoMatchError{})
		f.requireClaims(itemstore.ClaimRequest{Filter: filter{Status: "running"}, Patch: patch{Status: "ready"}, Newest: true}, "ecfdab", itemstore.NoMatchError{})
		f.requireClaims(itemstore.ClaimRequest{Patch: patch{Status: "done"}, Sort: "data.cost"}, "fedcba", itemstore.NoMatchError{})
	}},
	{"Claim_SkipsBlockedAndDelayed", func(f *fixture) {
		delayed := newTask("d")
		delayed.NotBefore = startTime.Add(time.Hour)
		tasks := f.createItems(newTask("a"), newTask("b", "a"), newTask("c", "a", "b", "a"), delayed)
		f.Equal([]string{tasks[0].ID, tasks[1].ID}, tasks[2].BlockedBy)
		f.requireMatches(filter{Ready: true}, "a")
		f.requireMatches(filter{BlockedBy: "a"}, "cb")
		request := newJobClaim(24 * time.Hour)
		request.Filter.Status = ""
		f.requireClaims(request, "a", itemstore.NoMatchError{Blocked: 2, Delayed: 1, Leased: 1})
		f.setStatus("a", "failed")
		f.requireClaims(request, "", itemstore.NoMatchError{Blocked: 2, Delayed: 1})
		f.setStatus("a", "closed")
		readiness, err := f.second.Explain(f.Context(), "c")
		f.NoError(err)
		tasks[1].Data = nil
		f.Equal(itemstore.Readiness{Blockers: tasks[1:2]}, readiness)
		f.requireClaims(newJobClaim(0), "b", itemstore.NoMatchError{Blocked: 1, Delayed: 1})
		f.advanceClock(time.Hour)
		f.requireClaims(newJobClaim(0), "d", itemstore.NoMatchError{Blocked: 1})
		f.requireItem(f.openStore(itemstore.DoneStatuses("closed", "running")).Claim(f.Context(), newJobClaim(0)))
	}},
	{"Claim_WakesWhenUnblockedOrDue", func(f *fixture) {
		delayed := newTask("c")
		delayed.NotBefore = startTime.Add(time.Hour)
		f.createItems(draft{Key: "a"}, newTask("b", "a"), delayed)
		request := newJobClaim(0)
		request.Wait = time.Millisecond
		f.requireClaims(request, "", itemstore.NoMatchError{Blocked: 1, Delayed: 1})
		request.Wait = time.Minute
		for _, makeReady := range []func(){func() { f.setStatus("a", "done") }, func() { f.advanceClock(time.Hour) }} {
			done := make(chan error, 1)
			go func() { done <- getError(f.second.Claim(f.Context(), request)) }()
			f.listAll() // usually lets the claim start to wait
			makeReady()
			f.NoError(<-done)
		}
	}},
	{"BlockedBy_RefusesUnknownAndCycles", func(f *fixture) {
		ctx := f.Context()
		f.createItems(newTask("a"), newTask("b", "a"), newTask("c", "b"))
		before := f.listAll()
		for message, blockers := range map[string][]string{`"a" -> "c" -> "b" -> "a"`: {"c"}, `"a" -> "a"`: {"a"}, `ID or key "x"`: {"x"}} {
			err := getError(f.second.Update(ctx, "a", patch{Title: "changed", BlockedBy: blockers}))
			f.ErrorIs(err, itemstore.ErrInvalid)
			f.ErrorContains(err, message)
		}
		f.ErrorIs(getError(f.first.Create(ctx, draft{BlockedBy: make([]string, itemstore.MaxBlockers+1)})), itemstore.ErrTooLarge)
		f.Equal(before, f.listAll())
	}},
	{"BlockedBy_ConcurrentEdgesFormNoCycle", func(f *fixture) {
		keys := []string{"a", "b", "c", "d"}
		f.createItems(newTask("a"), newTask("b"), newTask("c"), newTask("d"))
		errs := make([]error, len(keys))
		f.runConcurrently(len(keys), func(i int, s *itemstore.Store) error {
			errs[i] = getError(s.Update(f.Context(), keys[i], patch{BlockedBy: []string{keys[(i+1)%len(keys)]}}))
			return nil
		})
		f.Equal(1, strings.Count(errors.Join(append(errs, errors.New(""))...).Error(), "cycle"))
		counts, err := f.first.Count(f.Context(), filter{Ready: true})
		f.NoError(err)
		f.Equal(1, counts.Total)
	}},
	{"Delete_UnfinishedBlockerNeedsForce", func(f *fixture) {
		ctx := f.Context()
		tasks := f.createItems(draft{Title: "a", Key: "a", Type: "old"}, newTask("b", "a"))
		f.ErrorIs(f.second.Delete(ctx, "a"), itemstore.ErrBlocking)
		prunedCount, err := f.second.Prune(ctx, filter{Type: "old"}, 0)
		f.NoError(err)
		f.Zero(prunedCount)
		f.NoError(f.second.Delete(ctx, "a", itemstore.Force()))
		f.requireMatches(filter{Ready: true}, "b")
		f.Equal(tasks[1], f.requireItem(f.first.Update(ctx, "b", patch{BlockedBy: tasks[1].BlockedBy})))
	}},
	{"Retry_BacksOffThenFails", func(f *fixture) {
		ctx, store := f.Context(), f.openStore(itemstore.RetryBackoff(time.Minute, time.Hour), itemstore.MaxAttempts(3))
		f.createItem(newTask("a"))
		f.ErrorIs(getError(store.Retry(ctx, "a", "early")), itemstore.ErrNotClaimed)
		for attempt, lease := range []time.Duration{0, time.Hour} {
			var conditions []itemstore.Condition
			if claimed := f.requireItem(store.Claim(ctx, newJobClaim(lease))); lease > 0 {
				f.ErrorIs(getError(store.Retry(ctx, "a", "no token")), itemstore.ErrLeased)
				conditions = append(conditions, itemstore.IfLease(claimed.Lease.Token))
			}
			retried, maxDelay := f.requireItem(store.Retry(ctx, "a", "timeout", conditions...)), time.Minute<<attempt
			f.Equal([]any{"ready", attempt + 1, true}, []any{retried.Status, retried.Failures, retried.Lease == nil})
			f.WithinRange(retried.NotBefore, f.now().Add(maxDelay/2), f.now().Add(maxDelay))
			f.requireClaims(newJobClaim(0), "", itemstore.NoMatchError{Delayed: 1})
			f.advanceClock(maxDelay)
		}
		f.requireItem(f.first.Claim(ctx, newJobClaim(0)))
		f.Equal("failed", f.requireItem(store.Retry(ctx, "a", strings.Repeat("é", itemstore.MaxNoteSize))).Status)

		f.setStatus("a", "ready")
		f.requireItem(f.first.Claim(ctx, newJobClaim(0)))
		retried := f.requireItem(f.second.Update(ctx, "a", patch{Retry: "busy", NotBefore: startTime}))
		f.Equal([]any{1, startTime}, []any{retried.Failures, retried.NotBefore})
	}},
	{"MaxAttempts_CountsConsecutiveFailures", func(f *fixture) {
		f.createItem(newTask("a"))
		for range 4 {
			f.requireItem(f.first.Claim(f.Context(), newJobClaim(time.Minute)))
			f.setStatus("a", "ready")
		}
		f.requireItem(f.first.Claim(f.Context(), newJobClaim(time.Minute)))
		f.advanceClock(time.Minute)
		returned := f.listAll()[0]
		f.Equal([]any{"ready", 5, 1}, []any{returned.Status, returned.Attempts, returned.Failures})
	}},
	{"Renew_ContinuesUnderNewStatus", func(f *fixture) {
		f.createItem(newTask("a"))
		token := f.requireItem(f.first.Claim(f.Context(), newJobClaim(time.Minute))).Lease.Token
		renewed := f.requireItem(f.second.Update(f.Context(), "a", patch{Status: "testing", Renew: time.Hour}, itemstore.IfLease(token)))
		f.Equal(&itemstore.Lease{Holder: "a", ExpiresAt: startTime.Add(time.Hour)}, renewed.Lease)
		f.requireMatches(filter{Status: "testing", Holder: "a"}, "a")
		f.advanceClock(time.Hour)
		f.requireMatches(filter{Status: "ready"}, "a")
	}},
	{"History_RecordsAndSurvives", func(f *fixture) {
		ctx := f.Context()
		f.createItem(newTask("a"))
		f.Empty(f.requireHistory("a"))
		f.requireItem(f.second.Claim(ctx, newJobClaim(time.Minute)))
		f.advanceClock(time.Hour)
		f.Equal("a", f.requireItem(f.first.Update(ctx, "a", patch{Title: "no event"})).UpdatedBy)
		f.advanceClock(time.Hour)
		f.Equal("c", f.requireItem(f.first.Update(itemstore.WithAgent(ctx, "c"), "a", patch{Note: "approved"})).UpdatedBy)
		expected := []itemstore.Event{
			{At: startTime.Add(time.Microsecond), By: "b", From: "ready", To: "running"},
			{At: startTime.Add(time.Minute), By: "b", From: "running", To: "ready", Note: "lease expired"},
			{At: f.now(), By: "c", Note: "approved"},
		}
		f.Equal(expected, f.requireHistory("a"))
		f.ErrorIs(getError(f.first.Update(ctx, "a", patch{Note: strings.Repeat("x", itemstore.MaxNoteSize+1)})), itemstore.ErrTooLarge)

		ops := make([]itemstore.Op, itemstore.MaxHistoryEvents-1)
		for i := range ops {
			ops[i] = itemstore.UpdateOp("a", patch{Note: "again"})
		}
		f.NoError(getError(f.first.Batch(ctx, ops...)))
		events, items := f.requireHistory("a"), f.listAll()
		f.Len(events, itemstore.MaxHistoryEvents)
		f.Equal(expected[2], events[0])

		if err := f.second.Compact(ctx); !errors.Is(err, errors.ErrUnsupported) {
			f.NoError(err)
		}
		var export strings.Builder
		f.NoError(f.first.Export(ctx, &export))
		f.NoError(f.first.Reset(ctx))
		f.NoError(getError(f.second.Import(ctx, strings.NewReader(export.String()))))
		f.Equal(events, f.requireHistory("a"))
		f.Equal(items, f.listAll())
	}},
}
