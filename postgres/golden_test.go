package postgres_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/postgres"
)

func TestGolden_SchemaVersion1(t *testing.T) {
	ctx := t.Context()
	script, err := os.ReadFile("testdata/golden/v1.sql")
	require.NoError(t, err)
	url, schema := createEmptySchema(t)
	postgrestest.Shared(t).Exec(t, `SET search_path = `+schema+`;`+string(script))
	catalog := newCatalog(t, newPool(t, url), postgres.Prefix("chats"))

	expectedLogs := []struct {
		id, modified, metadata string
		entries                []string
	}{
		{"a\x00%_'\"\\é", "2026-02-03T04:05:06Z", "", []string{`"summary"`}},
		{"empty", "2026-03-04T05:06:07Z", `{"title":"New"}`, nil},
		{
			"user-7/chat-42", "2026-01-02T03:04:07.123456Z", `{"title":"Trip","archived":false}`,
			[]string{`{"role":"user","content":"Café?"}`, `{"z":1.0,"a":"\u0000"}`, `null`},
		},
	}
	infos, err := catalog.List(ctx, driver.Query{})
	require.NoError(t, err)
	require.Len(t, infos, len(expectedLogs))
	for i, expected := range expectedLogs {
		require.Equal(t, expected.id, infos[i].ID)
		require.Equal(t, expected.modified, infos[i].Modified.UTC().Format(time.RFC3339Nano))
		require.Equal(t, expected.metadata, string(infos[i].Metadata))
		log := openLog(t, catalog, expected.id)
		require.Equal(t, expected.entries, readEntryTexts(t, log.Raw(), agentstorage.Start))
		require.NoError(t, log.Append(ctx, "new"))
		require.Equal(t, append(expected.entries, `"new"`), readEntryTexts(t, log.Raw(), agentstorage.Start))
	}

	const storedCursor = "cZQIL" // generation 101, seq 2, tag 11
	require.Equal(t, []string{`null`, `"new"`}, readEntryTexts(t, openLog(t, catalog, "user-7/chat-42").Raw(), storedCursor))
	requireEntries(t, openLog(t, newCatalog(t, newPool(t, url), postgres.Prefix("other")), "user-7/chat-42"), "other")
}

func readEntryTexts(t *testing.T, log agentstorage.RawLog, from agentstorage.Cursor) (texts []string) {
	t.Helper()
	page, err := log.Next(t.Context(), from, 0)
	require.NoError(t, err)
	for _, entry := range page.Entries {
		texts = append(texts, string(entry))
	}
	return texts
}
