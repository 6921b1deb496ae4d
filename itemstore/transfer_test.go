package itemstore_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

func newDocumentReader(elements string) io.Reader {
	return strings.NewReader(`{"version":1,"items":[` + elements + `]}`)
}

// An endlessReader repeats one byte, and counts the bytes that are read.
type endlessReader struct {
	value    byte
	readSize int
}

func (r *endlessReader) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = r.value
	}
	r.readSize += len(buffer)
	return len(buffer), nil
}

func TestImport_RefusesEndlessInputEarly(t *testing.T) {
	for _, prefix := range []string{"", `{"version":1,"items":[`, `{"version":1,"items":[]}`} {
		source := &endlessReader{value: 'x'}
		require.ErrorIs(t, getError(openMemory(t).Import(t.Context(), io.MultiReader(strings.NewReader(prefix), source))), agentstorage.ErrCorrupt)
		require.Less(t, source.readSize, 1<<20)
	}
	err := getError(openMemory(t).Import(t.Context(), strings.NewReader("{\"id\":\"a\"}\n{\"id\":\"b\"}\n")))
	require.ErrorIs(t, err, itemstore.ErrJSONLines)
}

func TestImport_ReportsLineAfterManyBatches(t *testing.T) {
	var elements strings.Builder
	for _, id := range []string{"a", "b", "c"} {
		elements.WriteString(`{"id":"` + id + `",` + timestampFields + `,"data":{"k":"` + strings.Repeat("x", 600<<10) + "\"}},\n")
	}
	require.ErrorContains(t, getError(openMemory(t).Import(t.Context(), newDocumentReader(elements.String()+"7"))), "line 4")
}

func TestImport_AcceptsOtherTimeFormats(t *testing.T) {
	for _, text := range []string{"2026-03-01 09:30:00Z", "2026-03-01T10:30:00+0100", "2026-03-01 08:30:00.000-01", "2026-03-01T09:30:00"} {
		s := openMemory(t)
		require.NoError(t, getError(s.Import(t.Context(), newDocumentReader(`{"id":"a","createdAt":"`+text+`","updatedAt":"`+text+`"}`))))
		require.Contains(t, exportItems(t, s), `"createdAt": "2026-03-01T09:30:00.000Z"`)
	}
}

func TestImport_KeepsUnknownFieldsWithKnownNames(t *testing.T) {
	const element = `{"id":"a",` + timestampFields + `,"priority":"high","history":["moved"],"blockedBy":7,"owner":"x"}`
	path := newLogPath(t)
	s := openJSONL(t, path)
	report, err := s.ImportWithReport(t.Context(), newDocumentReader(element+`,{"id":"b",`+timestampFields+`,"priority":2.0}`))
	require.NoError(t, err)
	require.Equal(t, itemstore.ImportReport{Added: 2, UnknownFields: []string{"blockedBy", "history", "owner", "priority"}}, report)
	claimed, err := s.Claim(t.Context(), itemstore.ClaimRequest{Patch: patch{Status: "running"}})
	require.NoError(t, err)
	require.Equal(t, 2, claimed.Priority)
	require.NoError(t, getError(s.Update(t.Context(), "a", patch{Status: "new", Priority: 1})))

	exported, copied := exportItems(t, openJSONL(t, path)), openMemory(t)
	require.Contains(t, strings.Join(strings.Fields(exported), ""), `"blockedBy":7,"owner":"x","shadowedFields":{"priority":"high","history":["moved"]}`)
	require.NoError(t, getError(copied.Import(t.Context(), strings.NewReader(exported))))
	require.Equal(t, exported, exportItems(t, copied))
}

func TestImport_RefusesCycle(t *testing.T) {
	s := openMemory(t)
	source := newDocumentReader(`{"id":"a",` + timestampFields + `,"blockedBy":["b"]},{"id":"b",` + timestampFields + `,"blockedBy":["gone","a"]}`)
	require.ErrorContains(t, getError(s.Import(t.Context(), source)), `"b" -> "a" -> "b"`)
	requireTitles(t, s)
}

func TestUpdate_KeepsLoneSurrogates(t *testing.T) {
	for _, name := range []string{"items.json", "jsonl", "checkpoints"} {
		open := backends[name](t)
		s := mustOpen(t, open)
		require.NoError(t, getError(s.Import(t.Context(), newDocumentReader(`{"id":"a",`+timestampFields+`,"title":"cut \ud83d","tags":["\udc00"]}`))))
		require.NoError(t, getError(s.Update(t.Context(), "a", patch{Status: "done", Type: "job"})))
		require.Contains(t, exportItems(t, mustOpen(t, open)), `"title": "cut \ud83d"`, name)
		require.NoError(t, getError(s.Update(t.Context(), "a", patch{Title: "whole", AddTags: []string{"added"}})))
		exported := exportItems(t, mustOpen(t, open))
		require.Contains(t, exported, `"title": "whole"`, name)
		require.Contains(t, exported, `"\udc00"`, name)
	}
}
