package logset_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/logset"
)

var roles = map[string]testproc.Role{"append": newLogRole(appendUntilSignaled), "copy": newLogRole(copyUntilKilled)}

// newLogRole makes a role of f, whose first two arguments are a set and an ID.
func newLogRole[T any](f func(context.Context, agentstorage.Log[T], []string) error) testproc.Role {
	return func(args []string) error {
		ctx := context.Background()
		set, err := logset.Open[T](ctx, args[0])
		if err != nil {
			return err
		}
		defer set.Close()
		log, err := set.Log(args[1])
		if err != nil {
			return err
		}
		return f(ctx, log, args)
	}
}

func TestMain(m *testing.M) { testproc.Main(m, roles) }

// A call is one Append, which writes it twice.
type call struct {
	Writer, N int
	Began     int64
	Returned  int64 `json:",omitempty"` // only in the writer's report
}

func appendUntilSignaled(ctx context.Context, log agentstorage.Log[call], args []string) error {
	writer, _ := strconv.Atoi(args[2])
	running, stop := context.WithCancel(ctx)
	go func() { testproc.AwaitGo(); stop() }()
	fmt.Println("ready")
	var calls []call
	for n := 0; running.Err() == nil; n++ {
		c := call{Writer: writer, N: n, Began: time.Now().UnixNano()}
		if err := log.Append(ctx, c, c); err != nil {
			return err
		}
		c.Returned = time.Now().UnixNano()
		calls = append(calls, c)
		if n%4 == 0 {
			_ = syncutil.Sleep(running, time.Duration(n%7)*time.Millisecond) // lets the log fall idle
		}
	}
	return json.NewEncoder(os.Stdout).Encode(calls)
}

// An observation is a read that must hold every call made between two times.
type observation struct {
	from, to int64
	calls    []call
}

func TestRemove_BesideAppendsInOtherProcesses(t *testing.T) {
	runOnBackends(t, multiProcessBackends, func(t *testing.T, location testLocation) {
		const writers, rounds = 2, 40
		id := strings.Repeat("long", 100) // its directories come and go too
		set := openSet[call](t, location.url)
		var children []*testproc.Child
		for i := range writers {
			children = append(children, testproc.Start(t, "append", location.url, id, strconv.Itoa(i)))
			children[i].Line()
		}

		var observations []observation
		observeLog := func(from time.Time) {
			for s := (observation{from: from.UnixNano()}); len(s.calls) < 4; observations = append(observations, s) {
				s.to = time.Now().UnixNano()
				s.calls = readItems(t, set, id)
				require.Less(t, time.Since(from), time.Minute, "the writers have stopped")
			}
		}
		for range rounds {
			require.NoError(t, set.Remove(t.Context(), id))
			observeLog(time.Now())
		}
		// Whether the log is idle depends on the scheduler. Either way, no later append may be lost.
		for range 2 * rounds {
			idleSince := time.Now()
			_, err := set.PruneBefore(t.Context(), idleSince)
			require.NoError(t, err)
			observeLog(idleSince)
		}
		// This prune always removes the log, beside the same writers.
		for range rounds / 4 {
			removed, err := set.PruneBefore(t.Context(), time.Now().Add(time.Hour))
			require.NoError(t, err)
			require.Equal(t, 1, removed)
			observeLog(time.Now())
		}

		var allCalls []call
		for _, child := range children {
			child.Go()
			var calls []call
			require.NoError(t, json.Unmarshal([]byte(child.Wait()[0]), &calls))
			allCalls = append(allCalls, calls...)
		}
		requiredCount := 0
		for _, s := range observations {
			requiredCount += checkObservation(t, s, allCalls)
		}
		assert.Positive(t, requiredCount)
	})
}

// checkObservation returns the number of calls that s had to hold.
func checkObservation(t *testing.T, s observation, allCalls []call) (requiredCount int) {
	last := map[int]int{}
	for pair := range slices.Chunk(s.calls, 2) {
		require.Equal(t, []call{pair[0], pair[0]}, pair, "a call is whole")
		if n, ok := last[pair[0].Writer]; ok {
			require.Equal(t, n+1, pair[0].N, "no call is missing between two others")
		}
		last[pair[0].Writer] = pair[0].N
	}
	for _, c := range allCalls {
		if c.Began > s.from && c.Returned < s.to {
			c.Returned = 0
			require.Contains(t, s.calls, c)
			requiredCount++
		}
	}
	return requiredCount
}

// copyUntilKilled stops in a first write that has outgrown memory.
func copyUntilKilled(ctx context.Context, log agentstorage.Log[string], _ []string) error {
	large := json.RawMessage(`"` + strings.Repeat("x", 4<<20) + `"`)
	with := func(yield func(json.RawMessage, error) bool) {
		for range 2 {
			if !yield(large, nil) {
				return
			}
		}
		fmt.Println("halfway")
		testproc.AwaitGo()
	}
	return log.Raw().Replace(ctx, agentstorage.Edit{At: agentstorage.Start, Exact: true, With: with})
}

func TestRemove_DeletesDataOfKilledCopy(t *testing.T) {
	runOnBackends(t, multiProcessBackends, func(t *testing.T, location testLocation) {
		child := testproc.Start(t, "copy", location.url, "fork")
		child.Line()
		child.Kill()
		set := openSet[string](t, location.url)
		require.NotEmpty(t, location.readStored())
		assert.Empty(t, listIDs(t, set, ""))
		require.NoError(t, set.Remove(t.Context(), "fork"))
		assert.Empty(t, location.readStored())
	})
}
