package itemsuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

// runConcurrently runs goroutines on four handles.
func (f *fixture) runConcurrently(goroutineCount int, run func(i int, s *itemstore.Store) error) {
	f.Helper()
	stores, errs := []*itemstore.Store{f.first, f.second, f.openStore(), f.openStore()}, make([]error, goroutineCount)
	var wg sync.WaitGroup
	for i := range goroutineCount {
		wg.Go(func() { errs[i] = run(i, stores[i%len(stores)]) })
	}
	wg.Wait()
	f.NoError(errors.Join(errs...))
}

var concurrencyCases = []testCase{
	{"Claim_ConcurrentNeverShareItem", func(f *fixture) {
		const workers = 8
		jobs, claimedIDs := f.createItems(slices.Repeat([]draft{job}, 24)...), make([][]string, workers)
		f.runConcurrently(workers, func(i int, s *itemstore.Store) error {
			for len(claimedIDs[i]) <= len(jobs) {
				it, err := s.Claim(f.Context(), newJobClaim(0))
				if errors.Is(err, itemstore.ErrNoMatch) {
					break
				} else if err != nil {
					return err
				}
				claimedIDs[i] = append(claimedIDs[i], it.ID)
			}
			return nil
		})
		var ids []string
		for _, it := range jobs {
			ids = append(ids, it.ID)
		}
		f.ElementsMatch(ids, slices.Concat(claimedIDs...))
	}},
	{"Update_ConcurrentAllCommit", func(f *fixture) {
		expected := object{}
		for i := range 8 {
			expected[fmt.Sprint(i)] = true
		}
		f.runConcurrently(len(expected), func(i int, s *itemstore.Store) error {
			it, err := s.Create(f.Context(), draft{Key: "shared"})
			if err != nil {
				return err
			}
			return getError(s.Update(f.Context(), it.ID, patch{Data: object{fmt.Sprint(i): true}}))
		})
		f.Len(f.listAll(), 1)
		f.NoError(f.first.Delete(f.Context(), f.listAll()[0].ID, itemstore.IfWhere(expected)))
	}},
	{"Cancel_ErrorMatchesOutcome", func(f *fixture) {
		const calls = 24
		var (
			contexts [calls]context.Context
			cancels  [calls]context.CancelFunc
			errs     [calls]error
		)
		for i := range calls {
			contexts[i], cancels[i] = context.WithCancel(f.Context())
			defer cancels[i]()
		}
		f.runConcurrently(calls, func(i int, s *itemstore.Store) error {
			errs[i] = getError(s.Create(contexts[i], draft{Type: fmt.Sprint(i)}))
			cancels[(i+1)%calls]()
			if errors.Is(errs[i], context.Canceled) {
				return nil
			}
			return errs[i]
		})
		all := f.listAll()
		for i, err := range errs {
			if !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
				f.Equal(err == nil, slices.ContainsFunc(all, func(it item) bool { return it.Type == fmt.Sprint(i) }), "call %d: %v", i, err)
			}
		}
	}},
	{"Wait_SeesOtherHandleAndEndsAtClose", func(f *fixture) {
		info, err := f.second.Info(f.Context())
		f.NoError(err)
		done := make(chan error, 1)
		wait := func() {
			var err error
			info, err = f.second.Wait(f.Context(), info.Version)
			done <- err
		}
		go wait()
		f.createItem(job)
		f.NoError(<-done)
		for info.Items == 0 { // a version may change for nothing
			wait()
			f.NoError(<-done)
		}
		go wait()
		f.listAll()
		f.NoError(f.second.Close())
		f.ErrorIs(<-done, agentstorage.ErrClosed)
	}},
	{"Reset_EmptiesEveryHandle", func(f *fixture) {
		f.createItems(job, job)
		f.listAll()
		f.NoError(f.openStore(itemstore.Lazy()).Reset(f.Context()))
		f.Equal([]item{f.createItem(job)}, f.listAll())
	}},
	{"Compaction_HandlesAgree", func(f *fixture) {
		// This is several times what makes a log compact itself.
		items, bulk := f.createItems(job, job, job, job), strings.Repeat("x", 40<<10)
		f.runConcurrently(len(items), func(i int, s *itemstore.Store) error {
			for n := range 7 {
				if _, err := s.Update(f.Context(), items[i].ID, patch{Title: fmt.Sprint(n), Data: object{"bulk": fmt.Sprint(n, bulk)}}); err != nil {
					return err
				}
			}
			return nil
		})
		all := f.listAll()
		f.Len(all, len(items))
		for i, it := range all {
			f.Equal(items[len(items)-1-i].ID, it.ID)
			f.True(it.Title == "6" && string(it.Data) == `{"bulk":"6`+bulk+`"}`)
		}
	}},
}
