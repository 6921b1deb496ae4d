package transcript_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
	"github.com/agentstorage/agentstorage/transcript"
)

const (
	systemEntry    = `{"role":"system","content":"Be brief."}`
	userEntry      = `{"role":"user","content":"Hi"}`
	assistantEntry = `{"role":"assistant","content":"Hello"}`
	reasoningEntry = `{"type":"reasoning","summary":[],"encrypted_content":"x"}`
	metadataEntry  = `{"type":"event_msg","timestamp":"t","payload":{}}`
	geminiCall     = `{"role":"model","parts":[{"functionCall":{"name":"f"}}]}`
	geminiResult   = `{"role":"user","parts":[{"functionResponse":{"name":"f"}}]}`
)

func formatCall(id int) string {
	return fmt.Sprintf(`{"type":"function_call","call_id":"c%d","name":"f","arguments":"{}"}`, id)
}

func formatResult(id int) string {
	return fmt.Sprintf(`{"type":"function_call_output","call_id":"c%d","output":"ok"}`, id)
}

func toRawMessages(entries []string) []json.RawMessage {
	raw := make([]json.RawMessage, len(entries))
	for i, entry := range entries {
		raw[i] = json.RawMessage(entry)
	}
	return raw
}

func newLog(t *testing.T, entries ...string) agentstorage.Log[json.RawMessage] {
	t.Helper()
	raw, err := mem.NewCatalog().OpenLog("chat")
	require.NoError(t, err)
	log, err := agentstorage.Typed[json.RawMessage](raw)
	require.NoError(t, err)
	require.NoError(t, log.Append(t.Context(), toRawMessages(entries)...))
	return log
}

// newEntryBudget counts each entry as one token.
func newEntryBudget(entryCount int) transcript.Budget {
	return transcript.Budget{MaxTokens: entryCount, CountTokens: func(json.RawMessage) int { return 1 }}
}

func TestWindow_SelectsValidSuffix(t *testing.T) {
	const claudeLine = `{"type":"assistant","message":{"id":"m1","role":"assistant","content":[{"type":"text","text":"a"}]}}`
	for _, c := range []struct {
		name       string
		entries    []string
		entryCount int
		expected   []int
	}{
		{"empty log", nil, 5, nil},
		{"only system messages", []string{systemEntry, systemEntry}, 5, []int{0, 1}},
		{"everything fits", []string{systemEntry, systemEntry, userEntry}, 3, []int{0, 1, 2}},
		{"later system message is ordinary", []string{systemEntry, userEntry, systemEntry, assistantEntry, userEntry}, 3, []int{0, 3, 4}},
		{"system message after metadata", []string{metadataEntry, systemEntry, userEntry, assistantEntry}, 2, []int{1, 3}},
		{"result keeps its call", []string{userEntry, formatCall(1), formatResult(1), assistantEntry}, 2, []int{3}},
		{"parallel calls", []string{formatCall(1), formatCall(2), formatResult(2), formatResult(1), assistantEntry}, 4, []int{4}},
		{"reasoning keeps its successor", []string{reasoningEntry, metadataEntry, assistantEntry, userEntry}, 3, []int{3}},
		{"reasoning keeps a later call", []string{reasoningEntry, assistantEntry, formatCall(1), formatResult(1), userEntry}, 4, []int{4}},
		{"pairs by name and order", []string{geminiCall, userEntry, geminiCall, geminiResult, geminiResult, userEntry}, 5, []int{5}},
		{"lines of one message", []string{claudeLine, claudeLine, userEntry}, 2, []int{2}},
		{"call without a result", []string{userEntry, formatCall(1), userEntry}, 2, []int{1, 2}},
		{"result without a call", []string{userEntry, formatResult(1), userEntry}, 9, []int{2}},
		{"unknown format", []string{`1`, `2`, `3`}, 2, []int{1, 2}},
	} {
		expected := []json.RawMessage{}
		for _, index := range c.expected {
			expected = append(expected, json.RawMessage(c.entries[index]))
		}
		actual, err := transcript.Window(t.Context(), newLog(t, c.entries...), newEntryBudget(c.entryCount))
		require.NoError(t, err, c.name)
		assert.Equal(t, expected, actual, c.name)
	}
}

func TestWindow_StartWithUser(t *testing.T) {
	log := newLog(t, userEntry, assistantEntry, userEntry, geminiCall, geminiResult)
	budget := newEntryBudget(4)
	budget.StartWithUser = true
	actual, err := transcript.Window(t.Context(), log, budget)
	require.NoError(t, err)
	assert.Equal(t, toRawMessages([]string{userEntry, geminiCall, geminiResult}), actual)
}

func TestWindow_Errors(t *testing.T) {
	_, err := transcript.Window(t.Context(), newLog(t, userEntry), transcript.Budget{})
	assert.ErrorIs(t, err, fs.ErrInvalid)
	_, err = transcript.Window(t.Context(), newLog(t, systemEntry, systemEntry), newEntryBudget(1))
	assert.ErrorIs(t, err, agentstorage.ErrTooLarge)
	_, err = transcript.Window(t.Context(), newLog(t, systemEntry, formatCall(1), formatResult(1)), newEntryBudget(2))
	assert.ErrorIs(t, err, agentstorage.ErrTooLarge)
	_, err = transcript.Window(t.Context(), newLog(t, userEntry, formatResult(1)), newEntryBudget(9))
	assert.ErrorContains(t, err, "call is not in the log")

	numbers, err := agentstorage.Typed[int](newLog(t, userEntry).Raw())
	require.NoError(t, err)
	_, err = transcript.Window(t.Context(), numbers, newEntryBudget(9))
	assert.ErrorIs(t, err, agentstorage.ErrDecode)
}

func TestWindow_RandomSessionsMatchModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := []string{systemEntry}
	var validStarts []int
	for callID := 0; len(entries) < 600; {
		validStarts = append(validStarts, len(entries))
		entries = append(entries, userEntry)
		validStarts = append(validStarts, len(entries))
		entries = append(entries, reasoningEntry)
		var resultEntries []string
		for range 1 + random.IntN(40) {
			callID++
			entries = append(entries, formatCall(callID))
			resultEntries = slices.Insert(resultEntries, random.IntN(len(resultEntries)+1), formatResult(callID))
		}
		entries = append(entries, resultEntries...)
	}
	log := newLog(t, entries...)
	for entryCount := 1; entryCount <= len(entries); entryCount += 1 + random.IntN(7) {
		actual, err := transcript.Window(t.Context(), log, newEntryBudget(entryCount))
		i := slices.IndexFunc(validStarts, func(start int) bool { return 1+len(entries)-start <= entryCount })
		if i < 0 {
			require.ErrorIs(t, err, agentstorage.ErrTooLarge)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, toRawMessages(append([]string{systemEntry}, entries[validStarts[i]:]...)), actual)
	}
}

// An observedLog counts the entries read, and calls beforeBackwardRead before each backward read.
type observedLog struct {
	agentstorage.RawLog
	entryCount         int
	beforeBackwardRead func()
}

func (l *observedLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	page, err := l.RawLog.Next(ctx, from, limit)
	l.entryCount += len(page.Entries)
	return page, err
}

func (l *observedLog) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	l.beforeBackwardRead()
	page, start, err := l.RawLog.(agentstorage.BackwardReader).Before(ctx, at, n)
	l.entryCount += len(page.Entries)
	return page, start, err
}

func selectObservedWindow(t *testing.T, observed *observedLog) []json.RawMessage {
	t.Helper()
	log, err := agentstorage.Typed[json.RawMessage](observed)
	require.NoError(t, err)
	window, err := transcript.Window(t.Context(), log, newEntryBudget(20))
	require.NoError(t, err)
	return window
}

func TestWindow_ReadsSameEntriesAtAnyLength(t *testing.T) {
	var entryCounts []int
	for _, length := range []int{1000, 20_000} {
		log := newLog(t, append([]string{systemEntry}, slices.Repeat([]string{userEntry}, length)...)...)
		observed := &observedLog{RawLog: log.Raw(), beforeBackwardRead: func() {}}
		assert.Len(t, selectObservedWindow(t, observed), 20)
		entryCounts = append(entryCounts, observed.entryCount)
	}
	assert.Equal(t, entryCounts[0], entryCounts[1])
	assert.Less(t, entryCounts[0], 200)
}

func TestWindow_RetriesWhenLogIsReplaced(t *testing.T) {
	log := newLog(t, systemEntry, userEntry)
	observed := &observedLog{RawLog: log.Raw()}
	observed.beforeBackwardRead = func() {
		observed.beforeBackwardRead = func() {}
		require.NoError(t, log.Clear(t.Context()))
		require.NoError(t, log.Append(t.Context(), toRawMessages([]string{userEntry, assistantEntry})...))
	}
	assert.Equal(t, toRawMessages([]string{userEntry, assistantEntry}), selectObservedWindow(t, observed))
}
