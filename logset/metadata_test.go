package logset_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
)

func TestSetMetadata_MergesByKey(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		ctx, set := t.Context(), openSet[int](t, location.url)
		_, err := set.Stat(ctx, "a")
		require.ErrorIs(t, err, fs.ErrNotExist)
		appendItems(t, set, "a", 1)
		modified := getInfo(t, set, "a").Modified
		for _, step := range []struct {
			fields   map[string]any
			expected string
		}{
			{map[string]any{"title": "<Trip>", "n": json.Number("9007199254740993")}, `{"n":9007199254740993,"title":"<Trip>"}`},
			{map[string]any{"title": nil, "tags": []string{"x"}}, `{"n":9007199254740993,"tags":["x"]}`},
			{map[string]any{"n": nil, "tags": (*int)(nil), "absent": nil}, ``},
		} {
			require.NoError(t, set.SetMetadata(ctx, "a", step.fields))
			info := getInfo(t, set, "a")
			assert.Equal(t, step.expected, string(info.Metadata))
			assert.True(t, modified.Equal(info.Modified))
		}
		var writers sync.WaitGroup
		for i := range 4 {
			writers.Go(func() { assert.NoError(t, set.SetMetadata(ctx, "new", map[string]any{fmt.Sprint(i): i})) })
		}
		writers.Wait()
		assert.Equal(t, `{"0":0,"1":1,"2":2,"3":3}`, string(getInfo(t, set, "new").Metadata))
	})
}

func TestSetMetadata_InvalidFieldsChangeNothing(t *testing.T) {
	ctx, set := t.Context(), openSet[int](t, "mem:")
	setTitle(t, set, "full", strings.Repeat("x", logset.MaxMetadataSize-len(`{"title":""}`)))
	before := getInfo(t, set, "full")
	assert.ErrorIs(t, set.SetMetadata(ctx, "full", map[string]any{"b": 1}), agentstorage.ErrTooLarge)
	assert.Equal(t, before, getInfo(t, set, "full"))

	assert.ErrorIs(t, set.SetMetadata(ctx, "new", map[string]any{"a": strings.Repeat("x", 1<<20)}), agentstorage.ErrTooLarge)
	assert.ErrorIs(t, set.SetMetadata(ctx, "new", map[string]any{"\xff": 1}), fs.ErrInvalid)
	assert.ErrorContains(t, set.SetMetadata(ctx, "new", map[string]any{"score": math.NaN()}), `"score"`)
	assert.Equal(t, []string{"full"}, listIDs(t, set, ""))
}

func listPages[T any](t *testing.T, set *logset.Set[T], query logset.Query) (pages [][]string) {
	for {
		page, err := set.ListPage(t.Context(), query)
		require.NoError(t, err)
		var ids []string
		for _, info := range page.Logs {
			ids = append(ids, info.ID)
		}
		pages = append(pages, ids)
		if page.Next == "" {
			return pages
		}
		query.After = page.Next
	}
}

func TestListPage_Orders(t *testing.T) {
	runOnBackends(t, allBackends, func(t *testing.T, location testLocation) {
		set := openSet[int](t, location.url)
		for _, id := range []string{"u/b", "u/d", "other", "u/a", "u/c", "u/d"} {
			appendItems(t, set, id, 1)
			waitForClockTick()
		}
		setTitle(t, set, "u/b", "oldest")
		assert.Equal(t, [][]string{{"u/a", "u/b"}, {"u/c", "u/d"}}, listPages(t, set, logset.Query{Prefix: "u/", Limit: 2}))
		assert.Equal(t, [][]string{{"u/d", "u/c", "u/a"}, {"u/b"}}, listPages(t, set, logset.Query{Prefix: "u/", Limit: 3, NewestFirst: true}))
		assert.Equal(t, [][]string{nil}, listPages(t, set, logset.Query{Prefix: "none", Limit: math.MaxInt}))
		page, err := set.ListPage(t.Context(), logset.Query{Prefix: "u/b"})
		require.NoError(t, err)
		assert.Equal(t, `{"title":"oldest"}`, string(page.Logs[0].Metadata))
	})
}

func TestListPage_InvalidQuery(t *testing.T) {
	set := openSet[int](t, "mem:")
	appendItems(t, set, "u/a", 1)
	appendItems(t, set, "u/b", 1)
	page, err := set.ListPage(t.Context(), logset.Query{Prefix: "u/", Limit: 1})
	require.NoError(t, err)
	for name, query := range map[string]logset.Query{
		"garbage":        {Prefix: "u/", After: "garbage!"},
		"truncated":      {Prefix: "u/", After: page.Next[:len(page.Next)-2]},
		"another prefix": {Prefix: "u", After: page.Next},
		"another order":  {Prefix: "u/", After: page.Next, NewestFirst: true},
		"negative limit": {Limit: -1},
	} {
		_, err := set.ListPage(t.Context(), query)
		assert.ErrorIs(t, err, fs.ErrInvalid, name)
	}
}

func TestList_StreamsWithoutLock(t *testing.T) {
	set := openSet[int](t, "mem:")
	var expected, actual []string
	for i := range 1500 {
		expected = append(expected, fmt.Sprintf("%04d", i))
		appendItems(t, set, expected[i], i)
	}
	assert.Len(t, listPages(t, set, logset.Query{}), 15, "the default limit is 100")
	for info, err := range set.List(t.Context(), "") {
		require.NoError(t, err)
		require.NoError(t, set.Remove(t.Context(), info.ID))
		if len(actual) == 0 {
			appendItems(t, set, "added during the loop", 0)
		}
		actual = append(actual, info.ID)
	}
	assert.Equal(t, slices.Concat(expected, []string{"added during the loop"}), actual)
}
