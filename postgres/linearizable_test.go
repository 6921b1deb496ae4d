package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
)

// A logCall is one operation on a log, which the model holds as its joined entries.
type logCall struct {
	kind, entry string
	// snapshot is the log at the cursor of a conditional call.
	snapshot string
	cursor   agentstorage.Cursor
}

// A logOutcome is what a read returned, or whether a conditional call conflicted.
type logOutcome struct {
	content    string
	isConflict bool
}

func (c logCall) stepModel(content string, outcome logOutcome) (isLegal bool, next string) {
	switch {
	case c.kind == "read":
		return outcome.content == content, content
	case outcome.isConflict:
		return content != c.snapshot, content
	case c.kind == "append":
		return true, content + c.entry
	case c.kind == "appendIf":
		return content == c.snapshot, content + c.entry
	}
	appendedSince, isCurrent := strings.CutPrefix(content, c.snapshot)
	return isCurrent, c.entry + appendedSince
}

func (c logCall) run(ctx context.Context, log agentstorage.Log[string]) (outcome logOutcome, end agentstorage.Cursor, err error) {
	switch c.kind {
	case "read":
		var entries []string
		entries, end, err = log.Snapshot(ctx)
		outcome.content = strings.Join(entries, "")
	case "append":
		err = log.Append(ctx, c.entry)
	case "appendIf":
		_, err = agentstorage.AppendIf(ctx, log, c.cursor, c.entry)
	case "compact":
		err = agentstorage.Compact(ctx, log, c.cursor, c.entry)
	}
	if errors.Is(err, agentstorage.ErrConflict) && c.kind != "read" {
		return logOutcome{isConflict: true}, end, nil
	}
	return outcome, end, err
}

func TestLog_IsLinearizable(t *testing.T) {
	const clientCount, callCount = 6, 80
	catalogs := newCatalogPair(t, newSharedPool(t))
	require.NoError(t, openLog(t, catalogs[0], "chat").Append(t.Context(), "first;"))
	var (
		clock     atomic.Int64
		histories [clientCount][]porcupine.Operation
		errs      [clientCount]error
		clients   sync.WaitGroup
	)
	for client := range clientCount {
		log, random := openLog(t, catalogs[client%2], "chat"), rand.New(rand.NewPCG(7, uint64(client)))
		clients.Go(func() {
			var call logCall
			for i := 0; i < callCount && errs[client] == nil; i++ {
				call.kind, call.entry = "read", fmt.Sprint(client, "/", i, ";")
				if i%2 == 1 {
					call.kind = []string{"append", "append", "appendIf", "appendIf", "compact"}[random.IntN(5)]
				}
				start := clock.Add(1)
				outcome, end, err := call.run(t.Context(), log)
				histories[client] = append(histories[client], porcupine.Operation{Input: call, Output: outcome, Call: start, Return: clock.Add(1)})
				errs[client], call.snapshot, call.cursor = err, outcome.content, end
			}
		})
	}
	clients.Wait()
	require.NoError(t, errors.Join(errs[:]...))
	require.True(t, porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return "first;" },
		Step: func(content, input, output any) (bool, any) {
			return input.(logCall).stepModel(content.(string), output.(logOutcome))
		},
	}, slices.Concat(histories[:]...)))
}
