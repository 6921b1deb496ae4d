package itemsuite

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

var editCases = []testCase{
	{"Append_ConcurrentLosesNothing", func(f *fixture) {
		const writerCount = 8
		f.createItem(draft{Key: "k", Tags: []string{"old", "kept"}, Data: object{"notes": nil, "text": "x"}})
		expectedNotes, expectedTags := make([]int, writerCount), []string{"kept"}
		for i := range writerCount {
			expectedNotes[i], expectedTags = i, append(expectedTags, fmt.Sprint(i))
		}
		f.runConcurrently(writerCount, func(i int, s *itemstore.Store) error {
			edit := patch{AddTags: []string{fmt.Sprint(i), "kept"}, RemoveTags: []string{"old"}, Append: object{"notes": []int{i}}}
			return getError(s.Update(f.Context(), "k", edit))
		})
		edited := f.listAll()[0]
		var data struct{ Notes []int }
		f.NoError(json.Unmarshal(edited.Data, &data))
		f.ElementsMatch(expectedNotes, data.Notes)
		f.ElementsMatch(expectedTags, edited.Tags)
		for _, invalid := range []patch{
			{Append: object{"notes": []int{1}, "text": []int{1}}}, {Append: object{"notes": 1}},
			{Append: object{"notes": []int{1}}, Data: object{"notes": 1}}, {AddTags: []string{"x"}, RemoveTags: []string{"x"}},
		} {
			f.ErrorIs(getError(f.first.Update(f.Context(), "k", invalid)), itemstore.ErrInvalid)
		}
		f.Equal([]item{edited}, f.listAll())
	}},
	{"Upsert_MergesIntoExisting", func(f *fixture) {
		created := f.createItem(draft{Key: "k", Upsert: true, Title: "a", Tags: []string{"x"}, Data: object{"a": 1}})
		merged, existed, err := f.second.CreateOrGet(f.Context(), draft{Key: "k", Upsert: true, Status: "new", Data: object{"b": 2}})
		f.NoError(err)
		f.True(existed)
		created.Status, created.Data, created.UpdatedAt, created.UpdatedBy = "new", raw(`{"a":1,"b":2}`), merged.UpdatedAt, "b"
		f.Equal([]item{created}, f.listAll())
		f.ErrorIs(getError(f.first.Create(f.Context(), draft{Upsert: true})), itemstore.ErrInvalid)
	}},
	{"Key_IdentifiesItem", func(f *fixture) {
		earlier := f.createItem(draft{Title: "a", Key: "earlier"})
		items := f.createItems(draft{Title: "b", Key: "plan"}, draft{Title: "c", ParentID: "plan"}, draft{Title: "d", ParentID: "earlier", Key: earlier.ID})
		f.Equal([]string{items[0].ID, "earlier"}, []string{items[1].ParentID, items[2].ParentID})
		f.Equal(earlier, f.requireItem(f.second.Get(f.Context(), earlier.ID)), "an ID takes precedence over a key")
		f.requireMatches(filter{IDs: []string{"plan", items[1].ID}}, "cb")
		f.requireMatches(filter{Key: earlier.ID, CreatedBy: "a"}, "d")
	}},
	{"UpdateMany_SkipsLeased", func(f *fixture) {
		ctx, tagged := f.Context(), newTask("c")
		tagged.Tags = []string{"x"}
		f.createItems(newTask("a"), newTask("b"), tagged, draft{Title: "d"})
		f.requireItem(f.first.Claim(ctx, newJobClaim(time.Hour)))
		counts, err := f.second.UpdateMany(ctx, filter{Type: "job"}, patch{AddTags: []string{"x"}})
		f.NoError(err)
		f.Equal(itemstore.UpdateCounts{Matched: 3, Updated: 1, Leased: 1}, counts)
		f.requireMatches(filter{Tag: "x"}, "cb")
		f.ErrorIs(getError(f.first.UpdateMany(ctx, filter{}, patch{Title: "x"})), itemstore.ErrInvalid)
		before := f.listAll()
		f.ErrorContains(getError(f.first.UpdateMany(ctx, filter{Tag: "x"}, patch{BlockedBy: []string{"c"}})), "cycle")
		f.Equal(before, f.listAll())
	}},
}
