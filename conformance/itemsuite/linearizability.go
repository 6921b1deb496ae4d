package itemsuite

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	modelItemCount = 4
	noItem         = -1
)

// A storeModel is the sequential specification of a few items. Item i has the key "i" and
// the priority i%2, and its status is "open" or "done".
type storeModel [modelItemCount]struct {
	isDone, isClaimed, wasDone bool
	blocker                    int
}

// A modelCall is the input of one operation.
type modelCall struct {
	kind        string
	item, other int
	isDone      bool // the status that the call looks for
}

func formatStatus(isDone bool) string {
	if isDone {
		return "done"
	}
	return "open"
}

func (m storeModel) isReady(item int) bool {
	return m[item].blocker == noItem || m[m[item].blocker].isDone
}

func (m *storeModel) setStatus(item int, isDone bool) {
	if m[item].isDone != isDone {
		m[item].isDone, m[item].isClaimed, m[item].wasDone = isDone, false, false
	}
}

// applyCall returns the next state and the call's output.
func (m storeModel) applyCall(call modelCall) (storeModel, any) {
	switch call.kind {
	case "get":
		return m, formatStatus(m[call.item].isDone)
	case "list":
		var keys strings.Builder
		for item := range m {
			if m.isReady(item) && m[item].isDone == call.isDone {
				keys.WriteString(strconv.Itoa(item))
			}
		}
		return m, keys.String()
	case "claim":
		for _, item := range []int{1, 3, 0, 2} {
			if m.isReady(item) && m[item].isDone == call.isDone {
				m[item].isDone, m[item].isClaimed, m[item].wasDone = !call.isDone, true, call.isDone
				return m, strconv.Itoa(item)
			}
		}
		return m, ""
	case "retry":
		isClaimed := m[call.item].isClaimed
		if isClaimed {
			m.setStatus(call.item, m[call.item].wasDone)
		}
		return m, isClaimed
	case "block":
		for item := call.other; item != noItem; item = m[item].blocker {
			if item == call.item {
				return m, false
			}
		}
		m[call.item].blocker = call.other
		return m, true
	}
	if m[call.item].isDone != call.isDone {
		return m, false
	}
	m.setStatus(call.item, !call.isDone)
	m.setStatus(call.other, !call.isDone)
	return m, true
}

// reportSuccess returns whether a call succeeded, and its error unless that is refusal.
func reportSuccess(err, refusal error) (bool, error) {
	if errors.Is(err, refusal) {
		return false, nil
	}
	return true, err
}

// execute performs the call on a store, and returns its output.
func (call modelCall) execute(ctx context.Context, s *itemstore.Store) (any, error) {
	key, otherKey := strconv.Itoa(call.item), strconv.Itoa(call.other)
	status, nextStatus := formatStatus(call.isDone), formatStatus(!call.isDone)
	switch call.kind {
	case "get":
		found, err := s.Get(ctx, key)
		return found.Status, err
	case "list":
		page, err := s.List(ctx, itemstore.Query{Status: status, Ready: true, Sort: "createdAt"})
		var keys strings.Builder
		for _, found := range page.Items {
			keys.WriteString(found.Key)
		}
		return keys.String(), err
	case "claim":
		claimed, err := s.Claim(ctx, itemstore.ClaimRequest{Filter: filter{Status: status}, Patch: patch{Status: nextStatus}, MaxAttempts: 1000})
		_, err = reportSuccess(err, itemstore.ErrNoMatch)
		return claimed.Key, err
	case "retry":
		return reportSuccess(getError(s.Update(ctx, key, patch{Retry: "failure", NotBefore: startTime.Add(-time.Hour)})), itemstore.ErrNotClaimed)
	case "block":
		return reportSuccess(getError(s.Update(ctx, key, patch{BlockedBy: []string{otherKey}})), itemstore.ErrInvalid)
	}
	// The unconditional change is first, so that a failure must roll it back. Its size makes
	// the log compact during the run.
	padding := object{"padding": strings.Repeat("x", 12<<10) + strconv.Itoa(rand.Int())}
	_, err := s.Batch(ctx,
		itemstore.UpdateOp(otherKey, patch{Status: nextStatus, Data: padding}),
		itemstore.UpdateOp(key, patch{Status: nextStatus}, itemstore.IfStatus(status)))
	return reportSuccess(err, itemstore.ErrStale)
}

var linearizabilityCases = []testCase{
	{"History_MatchesSequentialModel", func(f *fixture) {
		const clientCount = 6
		callCount, kinds := 50, []string{"get", "list", "claim", "claim", "retry", "block", "batch", "batch", "batch"}
		if errors.Is(f.first.Compact(f.Context()), errors.ErrUnsupported) {
			callCount = 15 // each call reads the whole log
		}
		var initial storeModel
		for item := range initial {
			initial[item].blocker = noItem
			f.createItem(draft{Key: strconv.Itoa(item), Status: "open", Priority: item % 2})
		}
		var (
			clock     atomic.Int64
			histories [clientCount][]porcupine.Operation
		)
		f.runConcurrently(clientCount, func(client int, s *itemstore.Store) (err error) {
			random := rand.New(rand.NewPCG(7, uint64(client)))
			for i := 0; i < callCount && err == nil; i++ {
				items := random.Perm(modelItemCount)
				call := modelCall{kind: kinds[random.IntN(len(kinds))], item: items[0], other: items[1], isDone: random.IntN(2) == 0}
				operation := porcupine.Operation{ClientId: client, Input: call, Call: clock.Add(1)}
				operation.Output, err = call.execute(f.Context(), s)
				operation.Return = clock.Add(1)
				histories[client] = append(histories[client], operation)
			}
			return err
		})
		f.True(porcupine.CheckOperations(porcupine.Model{
			Init: func() any { return initial },
			Step: func(state, input, output any) (bool, any) {
				model, _ := state.(storeModel)
				call, _ := input.(modelCall)
				next, expected := model.applyCall(call)
				return expected == output, next
			},
		}, slices.Concat(histories[:]...)), "the history is not linearizable")
	}},
}
