package browser

import (
	"errors"

	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/transcript"
)

const (
	maxMatches       = 50
	maxMatchesPerLog = 3
)

type searchView struct {
	Progress   transcript.Progress
	EntryCount int
	IsRunning  bool
	IsTimedOut bool
	// IsLimited reports that there may be more matches than those shown.
	IsLimited  bool
	MatchCount int
	// FailedLogs is the first of the FailedLogCount logs that could not be read.
	FailedLogs     []failedLog
	FailedLogCount int
}

type failedLog struct {
	web.Label
	Error string
}

type matchView struct {
	Index     int
	Role, URL string
	Snippet   []web.Fragment
}

// loadSearch sets the view to the state of a search, which it starts if necessary.
func (r request) loadSearch(view *indexView, text string) error {
	terms, err := textsearch.ParseQuery(text)
	if err != nil {
		return err
	}
	key := searchKey{prefix: view.Link.Get("prefix"), text: text, limitPerLog: maxMatchesPerLog}
	if _, err := r.handler.set.Stat(r.Context(), key.prefix); err == nil {
		key.limitPerLog = maxMatches // the prefix is one log's ID
	}
	state := r.handler.searches.getState(r.Context(), key)
	view.Search = &searchView{
		Progress: state.progress, EntryCount: int(state.progress.SearchedEntries),
		IsRunning: !state.isDone, IsTimedOut: errors.Is(state.err, transcript.ErrIncomplete),
		IsLimited: len(state.matches) == maxMatches, MatchCount: len(state.matches), FailedLogCount: state.failureCount,
	}
	if state.err != nil && !view.Search.IsTimedOut {
		return state.err
	}
	for _, failure := range state.failures {
		label := web.Label{Text: web.EscapeBidiControls(failure.logID), URL: r.getLogLink(failure.logID).With()}
		view.Search.FailedLogs = append(view.Search.FailedLogs, failedLog{label, describeError(failure.err)})
	}

	// Logs are in the order of their best matches.
	rowIndexes := map[string]int{}
	for _, match := range state.matches {
		matchURL := r.getLogLink(match.LogID).With("at", string(match.Cursor), "q", text, "prefix", key.prefix)
		if _, exists := rowIndexes[match.LogID]; !exists {
			rowIndexes[match.LogID] = len(view.Rows)
			row := r.buildLogRow(view.Link, match.LogID)
			row.URL = matchURL
			view.Rows = append(view.Rows, row)
		}
		row := &view.Rows[rowIndexes[match.LogID]]
		row.Matches = append(row.Matches, matchView{
			Index: match.Index, Role: web.FormatLine(web.MaxLabelLength, match.Role), URL: matchURL, Snippet: web.SplitMatches(match.Snippet, terms),
		})
		if len(row.Matches) == maxMatchesPerLog && key.limitPerLog == maxMatchesPerLog {
			row.MoreURL = view.Link.With("prefix", match.LogID)
		}
	}
	return nil
}
