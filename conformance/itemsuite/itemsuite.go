// Package itemsuite checks that the item store works on a backend. A backend's
// author writes one test:
//
//	itemsuite.Run(t, func(t *testing.T) conformance.Opener[itemstore.Record] {
//		path := filepath.Join(t.TempDir(), "items.jsonl")
//		return func() (agentstorage.Storage[itemstore.Record], error) {
//			return jsonl.Open[itemstore.Record](path)
//		}
//	})
//
// The cases use several handles on the same data, within one process.
package itemsuite

import (
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/itemstore"
)

// An Opener returns a new store on the same data each time it is called.
type Opener func(opts ...itemstore.Option) (*itemstore.Store, error)

// Run checks the item store on a log, in subtests of t. Each call of setUp must
// set up a new, empty log. Handles that are io.Closers are closed.
func Run(t *testing.T, setUp func(t *testing.T) conformance.Opener[itemstore.Record]) {
	t.Helper()
	RunStores(t, func(t *testing.T) Opener { return OnLog(t, setUp(t)) })
}

// OnLog returns an Opener that runs each store on a new handle of a log, and
// closes the two together.
func OnLog(t testing.TB, open conformance.Opener[itemstore.Record]) Opener {
	return func(opts ...itemstore.Option) (*itemstore.Store, error) {
		log, err := open()
		if err != nil {
			return nil, err
		}
		closeLog := func() error { return nil }
		if closer, ok := log.(io.Closer); ok {
			closeLog = closer.Close
		}
		s, err := itemstore.New(t.Context(), log, append([]itemstore.Option{itemstore.OnClose(closeLog)}, opts...)...)
		if err != nil {
			_ = closeLog() // the first error is the one to report
		}
		return s, err
	}
}

// RunStores is Run for stores that are opened some other way, such as with
// itemstore.OpenFile.
func RunStores(t *testing.T, setUp func(t *testing.T) Opener) {
	t.Helper()
	for _, topic := range []struct {
		name  string
		cases []testCase
	}{
		{"Items", itemCases}, {"Queries", queryCases}, {"Claims", claimCases}, {"Concurrency", concurrencyCases}, {"Bulk", bulkCases},
		{"Scheduling", schedulingCases}, {"Edits", editCases}, {"Search", searchCases}, {"Linearizability", linearizabilityCases},
	} {
		t.Run(topic.name, func(t *testing.T) {
			for _, tc := range topic.cases {
				t.Run(tc.name, func(t *testing.T) {
					f := &fixture{T: t, Assertions: require.New(t), opener: setUp(t)}
					f.first, f.second = f.openStore(itemstore.Agent("a")), f.openStore(itemstore.Agent("b"))
					tc.run(f)
				})
			}
		})
	}
}

type testCase struct {
	name string
	run  func(*fixture)
}

// A fixture is one case's data, with two stores on it and a stopped clock.
type fixture struct {
	*testing.T
	*require.Assertions
	opener        Opener
	first, second *itemstore.Store
	elapsed       atomic.Int64
}

var startTime = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)

func (f *fixture) now() time.Time { return startTime.Add(time.Duration(f.elapsed.Load())) }

func (f *fixture) advanceClock(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fixture) openStore(opts ...itemstore.Option) *itemstore.Store {
	f.Helper()
	s, err := f.opener(append(opts, itemstore.Clock(f.now))...)
	f.NoError(err)
	f.Cleanup(func() { f.NoError(s.Close()) })
	return s
}

// requireItem takes the result of a call that must succeed.
func (f *fixture) requireItem(it itemstore.Item, err error) itemstore.Item {
	f.Helper()
	f.NoError(err)
	return it
}

// getError takes the result of a call, for comparing its error.
func getError[T any](_ T, err error) error { return err }

func (f *fixture) createItem(d itemstore.Draft) itemstore.Item {
	f.Helper()
	return f.requireItem(f.first.Create(f.Context(), d))
}

func (f *fixture) createItems(drafts ...itemstore.Draft) (items []itemstore.Item) {
	f.Helper()
	var ops []itemstore.Op
	for _, d := range drafts {
		ops = append(ops, itemstore.CreateOp(d))
	}
	results, err := f.first.Batch(f.Context(), ops...)
	f.NoError(err)
	for _, r := range results {
		items = append(items, r.Item)
	}
	return items
}

// listAll returns every item, after checking that old and new handles agree.
func (f *fixture) listAll() []itemstore.Item {
	f.Helper()
	var pages [3]itemstore.Page
	for i, s := range []*itemstore.Store{f.first, f.second, f.openStore()} {
		var err error
		pages[i], err = s.List(f.Context(), itemstore.Query{})
		f.NoError(err)
		f.Equal(pages[0], pages[i], "handles disagree")
	}
	return pages[0].Items
}
