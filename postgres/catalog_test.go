package postgres_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/postgres"
)

func openSet(t testing.TB, location string) *logset.Set[string] {
	t.Helper()
	set, err := logset.Open[string](t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func getSetLog(t testing.TB, set *logset.Set[string], id string) agentstorage.Log[string] {
	t.Helper()
	log, err := set.Log(id)
	require.NoError(t, err)
	return log
}

func listInfos(t testing.TB, set *logset.Set[string], prefix string) []logset.Info {
	t.Helper()
	page, err := set.ListPage(t.Context(), logset.Query{Prefix: prefix})
	require.NoError(t, err)
	return page.Logs
}

var specialTexts = []string{"a", "a\x00", "a\x00b", "a%", "a_", "ab", `a'; --`, `a"`, `a\`, `\x61`, "{a,b}", "NULL", "$1", "é", "😀"}

func TestSet_SpecialCharactersStayText(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		set := openSet(t, postgrestest.Shared(t).NewLocation()+"%27%25_&default_query_exec_mode="+mode)
		for _, id := range specialTexts {
			require.NoError(t, getSetLog(t, set, id).Append(t.Context(), id))
			require.NoError(t, getSetLog(t, set, id).Append(t.Context(), specialTexts...))
		}
		for _, prefix := range specialTexts {
			requireEntries(t, getSetLog(t, set, prefix), append([]string{prefix}, specialTexts...)...)
			var actual []string
			for _, info := range listInfos(t, set, prefix) {
				actual = append(actual, info.ID)
			}
			expected := slices.DeleteFunc(slices.Sorted(slices.Values(specialTexts)), func(id string) bool { return !strings.HasPrefix(id, prefix) })
			require.Equal(t, expected, actual)
		}
	}
}

func TestCopy_DirectoryToPostgresAndBack(t *testing.T) {
	ctx := t.Context()
	source, database, destination := openSet(t, t.TempDir()), openSet(t, postgrestest.Shared(t).NewLocation()), openSet(t, t.TempDir())
	for _, id := range specialTexts {
		require.NoError(t, getSetLog(t, source, id).Append(ctx, id, "<second>"))
		require.NoError(t, source.SetMetadata(ctx, id, map[string]any{"title": id}))
	}
	for _, pair := range [][2]*logset.Set[string]{{database, source}, {destination, database}} {
		copiedCount, err := logset.Copy(ctx, pair[0], pair[1])
		require.NoError(t, err)
		require.Len(t, specialTexts, copiedCount)
	}
	expected, actual := listInfos(t, source, ""), listInfos(t, destination, "")
	require.Len(t, actual, len(specialTexts))
	for i, info := range actual {
		require.Equal(t, expected[i].ID, info.ID)
		require.Equal(t, expected[i].Metadata, info.Metadata)
		require.WithinDuration(t, expected[i].Modified, info.Modified, time.Microsecond)
		requireEntries(t, getSetLog(t, destination, info.ID), info.ID, "<second>")
	}
}

func TestEntries_CanBeQueriedWithSQL(t *testing.T) {
	pool, prefix := newSharedPool(t), postgrestest.NewName()
	log, err := openTyped[json.RawMessage](newCatalog(t, pool, postgres.Prefix(prefix)), "user-7/chat-42")
	require.NoError(t, err)
	require.NoError(t, log.Append(t.Context(), json.RawMessage(`{"role":"user"}`), json.RawMessage(`{"role":"assistant"}`)))
	require.Equal(t, 2, queryCount(t, pool, `
		SELECT seq FROM agentstorage_logs JOIN agentstorage_entries USING (generation)
		WHERE prefix = $1 AND id = 'user-7/chat-42' AND entry::jsonb ->> 'role' = 'assistant'`, prefix))
}

func TestCapabilities_NowIsServersClock(t *testing.T) {
	url, schema := createEmptySchema(t)
	postgrestest.Shared(t).Exec(t, `CREATE FUNCTION `+schema+`.clock_timestamp() RETURNS timestamptz RETURN '2040-01-01Z'::timestamptz`)
	raw, err := newCatalog(t, newPool(t, url+",pg_catalog")).OpenLog("items")
	require.NoError(t, err)
	for range 2 { // sampled, then extrapolated
		now, err := agentstorage.GetCapabilities(raw).Now(t.Context())
		require.NoError(t, err)
		require.WithinDuration(t, time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC), now, time.Minute)
	}
}

// newLargeEdit returns an edit that stages its first entries, calls interrupt, and has one more.
func newLargeEdit(at agentstorage.Cursor, interrupt func() error) agentstorage.Edit {
	return agentstorage.Edit{At: at, With: func(yield func(json.RawMessage, error) bool) {
		entry := json.RawMessage(`"` + strings.Repeat("x", 2<<20) + `"`)
		for range 3 {
			if !yield(entry, nil) {
				return
			}
		}
		yield(json.RawMessage(`"last"`), interrupt())
	}}
}

func TestReplace_Staging(t *testing.T) {
	ctx := t.Context()
	url, _ := createEmptySchema(t)
	pool := newPool(t, url+"&pool_max_conns=1") // so no connection may be held while With runs
	catalog := newCatalog(t, pool)
	log := openLog(t, catalog, "chat")
	requireRowCounts := func(expectedEntries, expectedStaged int) {
		t.Helper()
		require.Equal(t, expectedEntries, queryCount(t, pool, `SELECT count(*) FROM agentstorage_entries`))
		require.Equal(t, expectedStaged, queryCount(t, pool, `SELECT count(*) FROM agentstorage_staged`))
	}
	replace := func(interrupt func() error) error {
		return log.Raw().Replace(ctx, newLargeEdit(getEnd(t, log), interrupt))
	}
	require.NoError(t, log.Append(ctx, "a"))

	errAbandoned := errors.New("abandoned")
	require.ErrorIs(t, replace(func() error {
		requireRowCounts(3, 1)
		requireEntries(t, log, "a")
		return errAbandoned
	}), errAbandoned)
	requireRowCounts(1, 0)

	require.ErrorIs(t, replace(func() error {
		require.NoError(t, catalog.RemoveOrphans(ctx, "", time.Now().Add(-time.Hour)))
		requireRowCounts(3, 1)
		require.NoError(t, catalog.RemoveOrphans(ctx, "ch", time.Now().Add(time.Hour)))
		requireRowCounts(1, 0)
		return nil
	}), agentstorage.ErrConflict)
	requireEntries(t, log, "a")

	require.ErrorIs(t, replace(func() error {
		require.NoError(t, log.Clear(ctx))
		requireRowCounts(0, 0)
		return nil
	}), agentstorage.ErrConflict)

	require.NoError(t, replace(func() error { return log.Append(ctx, "concurrent") }))
	requireRowCounts(5, 0)
	tail, err := agentstorage.Tail(ctx, log, 2)
	require.NoError(t, err)
	require.Equal(t, []string{"last", "concurrent"}, tail)

	_, err = catalog.Remove(ctx, "chat", time.Time{})
	require.NoError(t, err)
	requireRowCounts(0, 0)
}

// The plans are cached while statistics show one row, and an open snapshot keeps every deleted row.
func TestLog_CostDoesNotGrowWithLog(t *testing.T) {
	ctx := t.Context()
	url, _ := createEmptySchema(t)
	pool := newPool(t, url+"&pool_max_conns=1")
	catalog := newCatalog(t, pool)
	log := openLog(t, catalog, "chat")
	require.NoError(t, log.Append(ctx, "first"))
	_, err := pool.Exec(ctx, `ALTER TABLE agentstorage_entries SET (autovacuum_enabled = false); ANALYZE agentstorage_entries, agentstorage_logs`)
	require.NoError(t, err)
	_, err = beginTx(t, newSharedPool(t)).Exec(ctx, `SELECT pg_current_xact_id()`)
	require.NoError(t, err)

	countRowsRead := func() int {
		_, err := pool.Exec(ctx, `SELECT pg_stat_force_next_flush()`)
		require.NoError(t, err)
		return queryCount(t, pool, `SELECT pg_stat_get_tuples_returned('agentstorage_entries'::regclass) + pg_stat_get_tuples_returned('agentstorage_entries_pkey'::regclass)`)
	}
	measureTurns := func() int {
		before := countRowsRead()
		for i := range 10 {
			require.NoError(t, log.Append(ctx, fmt.Sprint(i)))
			_, err := agentstorage.Tail(ctx, log, 2)
			require.NoError(t, err)
			_, err = catalog.Stat(ctx, "chat")
			require.NoError(t, err)
		}
		return countRowsRead() - before
	}
	measureTurns()
	require.NoError(t, log.Append(ctx, make([]string, 5000)...))
	require.Less(t, measureTurns(), 100)
	require.NoError(t, agentstorage.Compact(ctx, log, getEnd(t, log), "summary"))
	require.Less(t, measureTurns(), 100)
}
