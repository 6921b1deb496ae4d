package kv_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/kvsuite"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/mem"
)

func TestBasic_Conformance(t *testing.T) { kvtest.Conformance(t, 3, []kv.Backend{newMapBackend()}) }

func TestBasic_Layout(t *testing.T) {
	kvsuite.Run(t, func(*testing.T) kv.Backend { return newMapBackend() })
	kvtest.Layout(t, newMapBackend())
}

func TestBasic_HasNoCursors(t *testing.T) {
	_, _, err := agentstorage.Snapshot(t.Context(), kvtest.Strings(t, newMapBackend()))
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

// A failureMode says what happens from a backend's failing call onward.
type failureMode struct{ appliesFailedCall, staysDown bool }

// newFailingBackend fails the call with index failingCall.
func newFailingBackend(store *mapBackend, failingCall int, mode failureMode) (backend kv.Backend, callCount *int) {
	callCount = new(0)
	return &interceptedBackend{mapBackend: store, intercept: func(_, _ string, apply func()) error {
		index := *callCount
		*callCount++
		isFailing := index == failingCall || index > failingCall && mode.staysDown
		if !isFailing || index == failingCall && mode.appliesFailedCall {
			apply()
		}
		if isFailing {
			return errors.New("the store is down")
		}
		return nil
	}}, callCount
}

func TestBasic_EachCallFails(t *testing.T) {
	type storage = agentstorage.Storage[string]
	three, five := []string{"a", "b", "c"}, []string{"v", "w", "x", "y", "z"}
	appendFive := func(t *testing.T, log storage) error { return log.Append(t.Context(), five...) }
	for name, test := range map[string]struct {
		before, after []string
		write         func(*testing.T, storage) error
	}{
		"FirstAppend":    {nil, five, appendFive},
		"AcrossSegments": {three, slices.Concat(three, five), appendFive},
		"WithinSegment":  {three, append(three[:3:3], "z"), func(t *testing.T, log storage) error { return log.Append(t.Context(), "z") }},
		"Clear":          {five, nil, func(t *testing.T, log storage) error { return log.Clear(t.Context()) }},
		"Copy": {nil, five, func(t *testing.T, log storage) error {
			source := mem.New[string]()
			require.NoError(t, appendFive(t, source))
			return agentstorage.Copy(t.Context(), log, source)
		}},
	} {
		// The simulated clock passes the expiry of a lease that was not released.
		runCase := func(t *testing.T, failingCall int, mode failureMode) (hasFailed bool) {
			store := newMapBackend()
			healthy := kvtest.Strings(t, store, kv.SegmentSize(2))
			require.NoError(t, healthy.Append(t.Context(), test.before...))
			kvtest.Holds(t, healthy, test.before...)
			failing, callCount := newFailingBackend(store, failingCall, mode)
			err := test.write(t, kvtest.Strings(t, failing, kv.SegmentSize(2)))
			actual, readErr := healthy.Read(t.Context())
			require.NoError(t, readErr)
			if err == nil || errors.Is(err, agentstorage.ErrOutcomeUnknown) && !slices.Equal(actual, test.before) {
				kvtest.Holds(t, healthy, test.after...)
			} else {
				kvtest.Holds(t, healthy, test.before...)
			}
			for _, entry := range three {
				require.NoError(t, healthy.Append(t.Context(), entry))
			}
			kvtest.Holds(t, kvtest.Strings(t, store), append(actual, three...)...)
			require.NoError(t, healthy.Clear(t.Context()))
			require.Empty(t, store.listKeys())
			return *callCount > failingCall
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for _, mode := range []failureMode{{false, false}, {true, false}, {false, true}, {true, true}} {
					for failingCall := 0; runCase(t, failingCall, mode); {
						failingCall++
					}
				}
			})
		})
	}
}

// openAsProcess returns a handle that shares the store, but no process lock,
// with the others: its prefix is its own, and is mapped to a common one.
func openAsProcess(t *testing.T, store *mapBackend, beforeCall func(method, key string), opts ...kv.Option) agentstorage.Storage[string] {
	prefix := kvtest.Prefix()
	backend := &interceptedBackend{
		mapBackend: store,
		mapKey:     func(key string) string { return "shared" + strings.TrimPrefix(key, prefix) },
		intercept: func(method, key string, apply func()) error {
			beforeCall(method, key)
			apply()
			return nil
		},
	}
	return kvtest.Strings(t, backend, append(opts, kv.Prefix(prefix), kv.SegmentSize(7))...)
}

func TestBasic_ProcessesLoseNoAppend(t *testing.T) {
	const processCount, appendCount = 4, 25
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			store := newMapBackend()
			acknowledged := make([][]string, processCount)
			var processes sync.WaitGroup
			for process := range processCount {
				random := rand.New(rand.NewPCG(seed, uint64(process)))
				log := openAsProcess(t, store, func(string, string) {
					// Now and then a call takes longer than the splitter's door stays closed.
					if random.IntN(60) == 0 {
						time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
					}
					time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				}, kv.LockTimeout(time.Hour))
				processes.Go(func() {
					for i := range appendCount {
						entry := fmt.Sprint(process, "/", i)
						if assert.NoError(t, log.Append(t.Context(), entry)) {
							acknowledged[process] = append(acknowledged[process], entry)
						}
						entries, err := log.Read(t.Context())
						assert.NoError(t, err)
						assert.Contains(t, entries, entry)
					}
				})
			}
			processes.Wait()
			actual, err := kvtest.Strings(t, store, kv.Prefix("shared")).Read(t.Context())
			require.NoError(t, err)
			require.ElementsMatch(t, slices.Concat(acknowledged...), actual, "seed %d", seed)
		})
	}
}

func TestBasic_PausedWriterLosesItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), newMapBackend()
		other := openAsProcess(t, store, func(string, string) {})
		shortTimeout := openAsProcess(t, store, func(string, string) {}, kv.LockTimeout(time.Second))
		require.NoError(t, other.Append(ctx, "a"))
		var pause sync.Once
		paused := openAsProcess(t, store, func(_, key string) {
			if key == "shared:state" {
				pause.Do(func() {
					assert.ErrorIs(t, shortTimeout.Append(ctx, "timed out"), agentstorage.ErrLocked)
					assert.NoError(t, other.Append(ctx, "b"))
				})
			}
		})
		err := paused.Append(ctx, "fenced")
		require.ErrorIs(t, err, agentstorage.ErrLocked)
		require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
		require.NoError(t, paused.Append(ctx, "c"))
		kvtest.Holds(t, other, "a", "b", "c")
	})
}

func TestBasic_SlowWriterRenewsItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, entries := newMapBackend(), slices.Repeat([]string{"slow"}, 200)
		slow := openAsProcess(t, store, func(string, string) { time.Sleep(time.Second) })
		var writers sync.WaitGroup
		writers.Go(func() { assert.NoError(t, slow.Append(t.Context(), entries...)) })
		time.Sleep(10 * time.Second)
		other := openAsProcess(t, store, func(string, string) {}, kv.LockTimeout(time.Hour))
		require.NoError(t, other.Append(t.Context(), "other"))
		writers.Wait()
		kvtest.Holds(t, other, append(entries, "other")...)
	})
}

func TestBasic_ReadDuringAnotherProcessesClear(t *testing.T) {
	store := newMapBackend()
	other := openAsProcess(t, store, func(string, string) {})
	require.NoError(t, other.Append(t.Context(), "a"))
	var clearOnce sync.Once
	reader := openAsProcess(t, store, func(_, key string) {
		if key == "shared:seg:0000001" {
			clearOnce.Do(func() { assert.NoError(t, other.Clear(t.Context())) })
		}
	})
	kvtest.Holds(t, reader)
}

func TestSingleProcess_SavesEightCalls(t *testing.T) {
	countCalls := func(t *testing.T, opts ...kv.Option) int {
		callCount := 0
		log := openAsProcess(t, newMapBackend(), func(string, string) { callCount++ }, opts...)
		require.NoError(t, log.Append(t.Context(), "a"))
		callCount = 0
		require.NoError(t, log.Append(t.Context(), "b"))
		return callCount
	}
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, 4, countCalls(t, kv.SingleProcess()))
		require.Equal(t, 12, countCalls(t))
	})
}
