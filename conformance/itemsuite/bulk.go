package itemsuite

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

var bulkCases = []testCase{
	{"Batch_IsAtomic", func(f *fixture) {
		items := f.createItems(job, job, job)
		before := f.listAll()
		ops := []itemstore.Op{
			itemstore.DeleteOp(items[0].ID),
			itemstore.CreateOp(draft{Key: "k"}),
			itemstore.CreateOp(draft{Key: "k"}),
			itemstore.UpdateOp(items[1].ID, patch{Status: "done"}),
			itemstore.UpdateOp(items[1].ID, patch{Title: "sees the last"}, itemstore.IfStatus("done")),
		}
		_, err := f.first.Batch(f.Context(), append(ops, itemstore.DeleteOp(items[2].ID, itemstore.IfStatus("done")))...)
		var failed *itemstore.BatchError
		f.ErrorAs(err, &failed)
		f.ErrorIs(err, itemstore.ErrStale)
		f.Equal(len(ops), failed.Index)
		f.Equal(before, f.listAll())

		results, err := f.first.Batch(f.Context(), ops...)
		f.NoError(err)
		f.Equal(items[0], results[0].Item)
		f.Equal(itemstore.Result{Item: results[1].Item, Existed: true}, results[2])
		f.Equal([]item{results[1].Item, items[2], results[4].Item}, f.listAll())
	}},
	{"Batch_LargerThanRecord", func(f *fixture) {
		items := f.createItems(slices.Repeat([]draft{{Data: object{"bulk": strings.Repeat("x", 10<<10)}}}, 20)...)
		slices.Reverse(items)
		f.Equal(items, f.listAll())
	}},
	{"Prune_SkipsRecentAndLeased", func(f *fixture) {
		f.createItems(draft{Title: "a", Type: "job", Status: "ready"}, draft{Title: "b", Type: "job"}, draft{Title: "c"})
		f.requireItem(f.first.Claim(f.Context(), newJobClaim(24*time.Hour)))
		f.advanceClock(2 * time.Hour)
		f.createItem(draft{Title: "d", Type: "job"})
		for _, step := range []struct {
			age  time.Duration
			left string
		}{{time.Hour, "dca"}, {0, "ca"}} {
			n, err := f.first.Prune(f.Context(), filter{Type: "job"}, step.age)
			f.NoError(err)
			f.Equal(1, n)
			f.requireMatches(filter{}, step.left)
		}
	}},
	{"Export_RoundTrips", func(f *fixture) {
		ctx := f.Context()
		f.createItems(job, draft{Key: "k", Tags: []string{"x"}, Data: raw(`{"z":1.0,"a":[]}`)})
		token := f.requireItem(f.first.Claim(ctx, newJobClaim(time.Hour))).Lease.Token
		before := f.listAll()
		var export bytes.Buffer
		f.NoError(f.second.Export(ctx, &export))
		text := export.String()
		f.NotContains(text, token)
		f.NoError(f.first.Reset(ctx))
		f.advanceClock(time.Minute)
		newer := f.createItem(job)
		for _, expected := range []int{2, 0} {
			n, err := f.second.Import(ctx, strings.NewReader(text))
			f.NoError(err)
			f.Equal(expected, n)
		}
		f.Equal(append([]item{newer}, before...), f.listAll())

		f.NoError(f.first.Delete(ctx, before[1].ID, itemstore.IfLease(token)))
		before = f.listAll()
		for bad, expected := range map[string]error{
			strings.Replace(text, `"x"`, `"y"`, 1):                   itemstore.ErrExists,
			strings.Replace(text, before[1].ID, "other", 1):          itemstore.ErrExists,
			strings.Replace(text, `"version": 1`, `"version": 2`, 1): itemstore.ErrVersion,
			text[:len(text)-20]:                                      agentstorage.ErrCorrupt,
		} {
			f.ErrorIs(getError(f.second.Import(ctx, strings.NewReader(bad))), expected)
		}
		f.Equal(before, f.listAll())
	}},
}
