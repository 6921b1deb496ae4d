package transcript_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

func newSet(t *testing.T, location string, entriesByID map[string][]string) *logset.Set[json.RawMessage] {
	t.Helper()
	set, err := logset.Open[json.RawMessage](t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	for id, entries := range entriesByID {
		log, err := set.Log(id)
		require.NoError(t, err)
		require.NoError(t, log.Append(t.Context(), toRawMessages(entries)...))
	}
	return set
}

func formatUserEntry(text string) string { return fmt.Sprintf(`{"role":"user","content":%q}`, text) }

// findPositions returns each match as "logID#index".
func findPositions(t *testing.T, set *logset.Set[json.RawMessage], query transcript.Query) []string {
	t.Helper()
	matches, err := transcript.Search(t.Context(), set, query)
	require.NoError(t, err)
	var positions []string
	for _, match := range matches {
		positions = append(positions, fmt.Sprintf("%s#%d", match.LogID, match.Index))
	}
	return positions
}

func TestSearch_RanksMessageText(t *testing.T) {
	set := newSet(t, "mem:", map[string][]string{
		"user-7/a": {metadataEntry, formatUserEntry("the backup of staging failed"), formatUserEntry("a backup is running")},
		"user-7/b": {
			`{"type":"function_call","call_id":"c","name":"shell","arguments":"{\"cmd\": \"ls Café\"}"}`,
			`{"type":"function_call_output","call_id":"c","output":"{\"stdout\": \"東京都\"}"}`,
		},
		"user-8/a": {formatUserEntry("staging backup")},
	})
	assert.Equal(t, []string{"user-7/a#1", "user-7/a#2"}, findPositions(t, set, transcript.Query{Prefix: "user-7/", Text: "Staging backup"}))
	assert.Equal(t, []string{"user-8/a#0", "user-7/a#1"}, findPositions(t, set, transcript.Query{Text: "staging backup", LimitPerLog: 1}))
	assert.Equal(t, []string{"user-7/b#0"}, findPositions(t, set, transcript.Query{Text: "cafe"}))
	assert.Equal(t, []string{"user-7/b#1"}, findPositions(t, set, transcript.Query{Text: "東京"}))
	assert.Empty(t, findPositions(t, set, transcript.Query{Text: "role content cmd stdout payload"}))
}

func TestSearch_LimitKeepsBestMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	entriesByID := map[string][]string{}
	for i := range 900 {
		var text strings.Builder
		for range 1 + random.IntN(12) {
			fmt.Fprintf(&text, "w%d ", random.IntN(9))
		}
		id := fmt.Sprint("log", i%3)
		entriesByID[id] = append(entriesByID[id], formatUserEntry(text.String()))
	}
	set := newSet(t, "mem:", entriesByID)
	all := findPositions(t, set, transcript.Query{Text: "w1 w2", Limit: 900})
	for _, limit := range []int{1, 7, 60} {
		assert.Equal(t, all[:limit], findPositions(t, set, transcript.Query{Text: "w1 w2", Limit: limit}))
	}
}

func TestSearch_SnippetHasMostTerms(t *testing.T) {
	filler := strings.Repeat("東京の天気", 100)
	entry := formatUserEntry("backup " + filler + " the staging\n\nbackup failed " + filler)
	matches, err := transcript.Search(t.Context(), newSet(t, "mem:", map[string][]string{"a": {entry}}), transcript.Query{Text: "staging backup"})
	require.NoError(t, err)
	require.Len(t, matches, 1)
	assert.Regexp(t, `^….* the staging backup failed .*…$`, matches[0].Snippet)
	assert.Less(t, len(matches[0].Snippet), 250)
	assert.True(t, utf8.ValidString(matches[0].Snippet))
}

func TestSearch_CorruptLogHidesNoOther(t *testing.T) {
	directory := t.TempDir()
	set := newSet(t, directory, map[string][]string{"intact": {formatUserEntry("backup")}})
	require.NoError(t, os.WriteFile(filepath.Join(directory, "corrupt.jsonl"), []byte("{\n{}\n"), 0o600))
	matches, err := transcript.Search(t.Context(), set, transcript.Query{Text: "backup"})
	assert.Len(t, matches, 1)
	assert.ErrorIs(t, err, agentstorage.ErrCorrupt)
	assert.ErrorContains(t, err, `log "corrupt"`)

	var failedIDs []string
	onError := func(id string, _ error) { failedIDs = append(failedIDs, id) }
	assert.Len(t, findPositions(t, set, transcript.Query{Text: "backup", OnError: onError}), 1)
	assert.Equal(t, []string{"corrupt"}, failedIDs)
}

func TestSearch_TimeoutReturnsPartialMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The log has two pages, and the timeout expires after the first.
		entry := formatUserEntry("backup " + strings.Repeat("x", 1<<20))
		set := newSet(t, "mem:", map[string][]string{"a": {entry, entry, entry}})
		onProgress := func(transcript.Progress) { time.Sleep(time.Minute) }
		matches, err := transcript.Search(t.Context(), set, transcript.Query{Text: "backup", Timeout: time.Second, OnProgress: onProgress})
		assert.ErrorIs(t, err, transcript.ErrIncomplete)
		assert.Len(t, matches, 1)
	})
}

func TestSearch_InvalidQueryOrCanceledContext(t *testing.T) {
	set := newSet(t, "mem:", map[string][]string{"a": {userEntry}})
	for _, query := range []transcript.Query{{}, {Text: "?!"}, {Text: "a", Limit: -1}, {Text: "a", LimitPerLog: -1}, {Text: "a", Timeout: -1}} {
		_, err := transcript.Search(t.Context(), set, query)
		assert.ErrorIs(t, err, fs.ErrInvalid)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := transcript.Search(ctx, set, transcript.Query{Text: "hi", OnProgress: func(transcript.Progress) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}
