package itemsuite

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

type (
	draft  = itemstore.Draft
	patch  = itemstore.Patch
	filter = itemstore.Filter
	item   = itemstore.Item
	raw    = json.RawMessage
	object = map[string]any
)

var itemCases = []testCase{
	{"Create_GetAndDelete", func(f *fixture) {
		ctx := f.Context()
		f.Empty(f.listAll())
		it := f.createItem(draft{Type: "job", Status: "ready", Title: "T", ParentID: "p", Tags: []string{"x", "y"}, Data: object{"k": 1}})
		f.Len(it.ID, 26)
		f.Equal(item{
			ID: it.ID, CreatedAt: startTime, UpdatedAt: startTime, Type: "job", Status: "ready", Title: "T", CreatedBy: "a", UpdatedBy: "a",
			ParentID: "p", Tags: []string{"x", "y"}, Data: raw(`{"k":1}`),
		}, it)
		f.Equal(it, f.requireItem(f.second.Get(ctx, it.ID)))
		bare := f.createItem(draft{})
		f.Equal(raw(`{}`), bare.Data)
		f.NoError(f.second.Delete(ctx, it.ID))
		f.ErrorIs(getError(f.first.Get(ctx, it.ID)), itemstore.ErrNotFound)
		f.ErrorIs(getError(f.first.Update(ctx, it.ID, patch{Title: "x"})), itemstore.ErrNotFound)
		f.ErrorIs(f.first.Delete(ctx, it.ID), itemstore.ErrNotFound)
		f.Equal([]item{bare}, f.listAll())
	}},
	{"Create_PreservesTextAndData", func(f *fixture) {
		const data = `{"z":9007199254740995,"a":1.50,"lone":"\ud83d","nul":"\u0000","empty":[],"deep":{"b":null,"a":{}}}`
		const title = "<b> & \"q\" \\ \n \u2028 \u0085 \x00 東京 🚀"
		it := f.createItem(draft{Title: title, Status: "bad\xff", Data: raw(" \n" + data)})
		f.Equal(data, string(it.Data))
		f.Equal(title, it.Title)
		f.Equal("bad\ufffd", it.Status)
		f.Equal([]item{it}, f.listAll())
	}},
	{"Item_SharesNoMemory", func(f *fixture) {
		d := draft{Tags: []string{"x"}, Data: raw(`{"k":1}`)}
		it := f.createItem(d)
		for _, actual := range []item{it, f.requireItem(f.first.Get(f.Context(), it.ID)), f.listAll()[0]} {
			actual.Tags[0], actual.Data[5] = "changed", '2'
		}
		d.Tags[0], d.Data.(raw)[5] = "changed", '3'
		f.Equal([]string{"x"}, f.listAll()[0].Tags)
		f.Equal(raw(`{"k":1}`), f.listAll()[0].Data)
	}},
	{"Patch_MergesReplacesAndUnsets", func(f *fixture) {
		it := f.createItem(draft{Type: "job", Title: "T", ParentID: "p", Tags: []string{"x"}, Data: raw(`{"b":{"x":1},"a.b":2,"c":3}`)})
		it = f.requireItem(f.second.Update(f.Context(), it.ID, patch{Status: "done", Data: raw(`{"n":null,"b":{"y":2}}`)}))
		f.Equal(`{"b":{"y":2},"a.b":2,"c":3,"n":null}`, string(it.Data))
		f.Equal([]string{"job", "done", "T", "p", "a", "x"}, append([]string{it.Type, it.Status, it.Title, it.ParentID, it.CreatedBy}, it.Tags...))
		it = f.requireItem(f.first.Update(f.Context(), it.ID, patch{Tags: []string{}, Unset: []string{"title", "parentId", "data.a.b", "data.absent"}}))
		f.Equal(`{"b":{"y":2},"c":3,"n":null}`, string(it.Data))
		f.Empty(it.Title + it.ParentID + strings.Join(it.Tags, ""))
		f.Equal(it, f.requireItem(f.first.Update(f.Context(), it.ID, patch{Status: "done", Data: object{"c": 3}})), "nothing changed")
		f.Equal([]item{it}, f.listAll())
	}},
	{"UpdatedAt_AlwaysIncreases", func(f *fixture) {
		first := f.createItem(draft{})
		second := f.requireItem(f.first.Update(f.Context(), first.ID, patch{Title: "2"}))
		f.advanceClock(-time.Hour)
		third := f.requireItem(f.second.Update(f.Context(), first.ID, patch{Title: "3"}))
		f.True(first.UpdatedAt.Before(second.UpdatedAt) && second.UpdatedAt.Before(third.UpdatedAt))
		for _, old := range []item{first, second} {
			f.ErrorIs(getError(f.first.Update(f.Context(), first.ID, patch{Title: "4"}, itemstore.IfUpdatedAt(old.UpdatedAt))), itemstore.ErrStale)
		}
		f.requireItem(f.first.Update(f.Context(), first.ID, patch{Title: "4"}, itemstore.IfUpdatedAt(third.UpdatedAt)))
	}},
	{"Condition_AllMustHold", func(f *fixture) {
		it := f.createItem(draft{Status: "ready", Data: object{"n": 5}})
		good := []itemstore.Condition{itemstore.IfStatus("ready"), itemstore.IfWhere(object{"n": "5"})}
		for _, bad := range []itemstore.Condition{
			itemstore.IfStatus("done"), itemstore.IfWhere(object{"n": 5, "m": 1}), itemstore.IfLease("token"),
		} {
			f.ErrorIs(getError(f.second.Update(f.Context(), it.ID, patch{Title: "x"}, good[0], bad, itemstore.Force())), itemstore.ErrStale)
			f.ErrorIs(f.second.Delete(f.Context(), it.ID, bad, good[1]), itemstore.ErrStale)
		}
		f.Equal([]item{it}, f.listAll())
		f.NoError(f.second.Delete(f.Context(), it.ID, good...))
	}},
	{"InvalidInput_ChangesNothing", func(f *fixture) {
		ctx, it := f.Context(), f.createItem(draft{Status: "ready"})
		for _, data := range []any{"text", `{"k":1}`, 5, true, []int{1}, raw(`{"k":`), func() {}} {
			f.ErrorIs(getError(f.first.Create(ctx, draft{Data: data})), itemstore.ErrInvalid)
			f.ErrorIs(getError(f.first.Update(ctx, it.ID, patch{Title: "x", Data: data})), itemstore.ErrInvalid)
		}
		for _, empty := range []itemstore.Condition{
			{}, itemstore.IfStatus(""), itemstore.IfWhere(nil), itemstore.IfUpdatedAt(time.Time{}), itemstore.IfLease(""),
			itemstore.IfWhere(object{"k": nil}),
		} {
			f.ErrorIs(getError(f.first.Update(ctx, it.ID, patch{Title: "x"}, empty)), itemstore.ErrInvalid)
			f.ErrorIs(f.first.Delete(ctx, it.ID, empty), itemstore.ErrInvalid)
		}
		for _, p := range []patch{
			{Unset: []string{"id"}}, {Title: "x", Unset: []string{"title"}}, {Data: object{"k": 1}, Unset: []string{"data.k"}}, {Renew: time.Hour},
		} {
			f.ErrorIs(getError(f.first.Update(ctx, it.ID, p)), itemstore.ErrInvalid)
		}
		f.ErrorIs(getError(f.first.List(ctx, itemstore.Query{Limit: -1})), itemstore.ErrInvalid)
		f.ErrorIs(getError(f.first.Count(ctx, filter{Where: object{"k": []int{1}}})), itemstore.ErrInvalid)
		f.ErrorIs(getError(f.first.Prune(ctx, filter{}, time.Hour)), itemstore.ErrInvalid)
		f.ErrorIs(getError(f.first.Batch(ctx, itemstore.DeleteOp(it.ID), itemstore.Op{})), itemstore.ErrInvalid)
		f.Equal([]item{it}, f.listAll())
	}},
	{"Key_MakesCreateIdempotent", func(f *fixture) {
		it := f.createItem(draft{Key: "k", Title: "first"})
		again, existed, err := f.second.CreateOrGet(f.Context(), draft{Key: "k", Title: "second"})
		f.Equal(it, f.requireItem(again, err))
		f.True(existed)
		f.NoError(f.first.Delete(f.Context(), it.ID))
		again, existed, err = f.second.CreateOrGet(f.Context(), draft{Key: "k", Title: "third"})
		f.Equal([]item{f.requireItem(again, err)}, f.listAll())
		f.False(existed)
	}},
	{"Store_ClosedOrReadOnlyRefuses", func(f *fixture) {
		it, reader := f.createItem(draft{}), f.openStore(itemstore.ReadOnly())
		f.Equal(it, f.requireItem(reader.Get(f.Context(), it.ID)))
		f.ErrorIs(reader.Delete(f.Context(), it.ID), itemstore.ErrReadOnly)
		f.ErrorIs(reader.Reset(f.Context()), itemstore.ErrReadOnly)
		f.NoError(f.first.Close())
		f.ErrorIs(getError(f.first.Get(f.Context(), it.ID)), agentstorage.ErrClosed)
		f.ErrorIs(getError(f.first.Create(f.Context(), draft{})), agentstorage.ErrClosed)
	}},
}
