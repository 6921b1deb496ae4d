package kv_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

// A minimalAtomic has none of a backend's optional methods, and counts its Gets.
type minimalAtomic struct {
	kv.Atomic
	getCount atomic.Int64
}

func (b *minimalAtomic) Get(ctx context.Context, spans []kv.Span, limit int) ([]kv.Part, error) {
	b.getCount.Add(1)
	return b.Atomic.Get(ctx, spans, limit)
}

func TestNew_InvalidOption(t *testing.T) {
	for name, opt := range map[string]kv.Option{
		"Prefix": kv.Prefix(""), "SegmentSize": kv.SegmentSize(0), "MaxEntrySize": kv.MaxEntrySize(0), "LockTimeout": kv.LockTimeout(0),
	} {
		_, err := kv.New[string](newMapBackend(), opt)
		require.ErrorIs(t, err, fs.ErrInvalid)
		require.ErrorContains(t, err, name)
	}
}

func TestRawCatalog_WithoutOptionalMethods(t *testing.T) {
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		backend := &minimalAtomic{Atomic: openBolt(t)}
		return func() (driver.Catalog, error) { return kv.NewRawCatalog(backend) }
	})
}

func TestRawLog_GroupCommitIsOptIn(t *testing.T) {
	log, err := kv.NewRawLog(&minimalAtomic{Atomic: openBolt(t)})
	require.NoError(t, err)
	require.False(t, agentstorage.GetCapabilities(log).GroupCommit)
}

func TestWait_WaitersShareOnePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const logCount, waitersPerLog = 50, 4
		backend := &minimalAtomic{Atomic: openBolt(t)}
		var prefixes []string
		var waiters sync.WaitGroup
		for range logCount {
			prefix := kvtest.Prefix()
			prefixes = append(prefixes, prefix)
			log, err := kv.NewRawLog(backend, kv.Prefix(prefix))
			require.NoError(t, err)
			for range waitersPerLog {
				waiters.Go(func() { assert.NoError(t, log.Wait(t.Context(), agentstorage.Start)) })
			}
		}
		synctest.Wait()
		backend.getCount.Store(0)
		time.Sleep(10 * time.Second)
		require.LessOrEqual(t, backend.getCount.Load(), int64(20))

		// Apeira sends no notification, and does not write the state key.
		for _, prefix := range prefixes {
			require.NoError(t, backend.SetItem(t.Context(), prefix+":seg:0000001", []byte("[1]")))
			require.NoError(t, backend.SetItem(t.Context(), prefix+":head", []byte("1")))
		}
		waiters.Wait()
	})
}

// newLargeEdit returns an edit that stages segments, and calls onStaged once it has.
func newLargeEdit(at agentstorage.Cursor, onStaged func()) agentstorage.Edit {
	entry := json.RawMessage(`"` + strings.Repeat("x", 1<<20) + `"`)
	return agentstorage.Edit{At: at, With: func(yield func(json.RawMessage, error) bool) {
		for range 5 {
			if !yield(entry, nil) {
				return
			}
		}
		onStaged()
	}}
}

func TestReplace_SecondWaitsForStagingOwner(t *testing.T) {
	for name, test := range map[string]struct {
		ownerDelay        time.Duration
		isOwnerSuperseded bool
	}{"Active": {time.Second, false}, "Stalled": {time.Minute, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log, err := kv.NewRawLog(openBolt(t))
				require.NoError(t, err)
				page, err := log.Last(t.Context(), 0)
				require.NoError(t, err)
				secondResult := make(chan error, 1)
				ownerErr := log.Replace(t.Context(), newLargeEdit(page.End, func() {
					go func() { secondResult <- log.Replace(t.Context(), newLargeEdit(page.End, func() {})) }()
					time.Sleep(test.ownerDelay)
				}))
				winnerErr, loserErr := ownerErr, <-secondResult
				if test.isOwnerSuperseded {
					winnerErr, loserErr = loserErr, winnerErr
				}
				require.NoError(t, winnerErr)
				require.ErrorIs(t, loserErr, agentstorage.ErrConflict)
			})
		})
	}
}
