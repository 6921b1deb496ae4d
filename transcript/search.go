package transcript

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawmode"
	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/logset"
)

const (
	defaultSearchLimit = 10
	// maxJoinedErrors bounds the unreadable logs that the error of Search names.
	maxJoinedErrors = 10
)

// ErrIncomplete reports that [Search] reached Query.Timeout. The matches returned
// with it are the best among the newest logs.
var ErrIncomplete = errors.New("the search reached its timeout")

// A Query describes a [Search].
type Query struct {
	// Prefix selects the logs whose IDs start with it.
	Prefix string
	// Text is the words to find. A message matches if it has any of them,
	// ignoring case and accents.
	Text string
	// Limit is the most matches to return. The default is 10.
	Limit int
	// LimitPerLog, if positive, is the most matches from one log.
	LimitPerLog int
	// Timeout, if positive, bounds the scan; see [ErrIncomplete].
	Timeout time.Duration

	// OnProgress, if not nil, is called as the scan advances.
	OnProgress func(Progress)
	// OnError, if not nil, receives the error of each log that cannot be read, and
	// Search does not return those errors. No two callbacks run at the same time.
	OnError func(logID string, err error)
}

// Progress is how far a [Search] has come.
type Progress struct {
	TotalLogs, SearchedLogs int
	SearchedEntries         int64
}

// A Match is a message that [Search] found.
type Match struct {
	LogID string `json:"logId"`
	// Index is the entry's position in its log, from 0.
	Index int `json:"index"`
	// Cursor is the position after the entry, for [agentstorage.ReadBefore].
	Cursor agentstorage.Cursor `json:"cursor"`
	Score  float64             `json:"score"`
	// Role is the message's, or [RoleTool] if it has only tool results.
	Role string `json:"role"`
	// Snippet is one line of the message around the matching words.
	Snippet string `json:"snippet"`
}

// Search returns the messages of set that match query, best first by BM25. It
// ranks text, reasoning, tool arguments and tool results, and no JSON keys or
// other entries. It scans the selected logs on all cores, newest first, and
// keeps no index.
//
// A log that cannot be read hides no other: Search returns the matches that it
// found together with an error that names the log.
func Search[T any](ctx context.Context, set *logset.Set[T], query Query) ([]Match, error) {
	s, err := newSearch(query)
	if err != nil {
		return nil, err
	}
	s.openLog = func(id string) (agentstorage.RawLog, error) {
		log, err := set.Log(id)
		if err != nil {
			return nil, err
		}
		return log.Raw(), nil
	}
	// The stored form skips decoding, so one log's undecodable metadata hides no other log.
	for info, err := range set.List(rawmode.With(ctx, rawmode.StoredForm), query.Prefix) {
		if err != nil {
			return nil, err
		}
		s.logs = append(s.logs, info)
	}
	slices.SortStableFunc(s.logs, func(a, b logset.Info) int { return b.Modified.Compare(a.Modified) })

	ctx = base.MarkStreaming(ctx)
	s.scanLogs(ctx)
	matches := s.selectMatches(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return matches, s.joinErrors()
}

// A search is the state of one call to Search.
type search struct {
	query   Query
	terms   *textsearch.Query
	logs    []logset.Info // newest first
	openLog func(id string) (agentstorage.RawLog, error)

	mu         sync.Mutex // guards the fields below, and serializes the callbacks
	corpus     *textsearch.Corpus
	candidates []candidate
	progress   Progress
	logErrors  []error
}

func newSearch(query Query) (*search, error) {
	switch {
	case query.Limit < 0:
		return nil, base.Invalidf("Query.Limit must be >= 0, got %d", query.Limit)
	case query.LimitPerLog < 0:
		return nil, base.Invalidf("Query.LimitPerLog must be >= 0, got %d", query.LimitPerLog)
	case query.Timeout < 0:
		return nil, base.Invalidf("Query.Timeout must be >= 0, got %v", query.Timeout)
	}
	terms, err := textsearch.ParseQuery(query.Text)
	if err != nil {
		return nil, err
	}
	if len(terms.FindSpans([]byte(query.Text), 1)) == 0 {
		return nil, base.Invalidf("the search text %.60q has no letter or digit", query.Text)
	}
	query.Limit = cmp.Or(query.Limit, defaultSearchLimit)
	query.LimitPerLog = min(cmp.Or(query.LimitPerLog, math.MaxInt), query.Limit)
	return &search{query: query, terms: terms, corpus: terms.NewCorpus()}, nil
}

func (s *search) scanLogs(ctx context.Context) {
	if s.query.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.query.Timeout)
		defer cancel()
	}
	s.progress.TotalLogs = len(s.logs)
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for logIndex := 0; logIndex < len(s.logs) && ctx.Err() == nil; logIndex++ {
		workers.Go(func() error {
			scanner := newLogScanner(s, logIndex)
			err := scanner.scanLog(ctx)
			s.mergeScan(scanner)
			if err != nil && ctx.Err() != nil {
				return nil //nolint:nilerr // the log is left out of SearchedLogs, which joinErrors reports
			}
			s.reportError(s.logs[logIndex].ID, err)
			s.reportProgress(1, 0)
			return nil
		})
	}
	_ = workers.Wait() // no worker returns an error
}

func (s *search) mergeScan(scanner *logScanner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corpus.Merge(scanner.corpus)
	for _, group := range scanner.candidatesByCounts {
		s.candidates = append(s.candidates, group...)
	}
}

func (s *search) reportProgress(logCount, entryCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.SearchedLogs += logCount
	s.progress.SearchedEntries += int64(entryCount)
	if s.query.OnProgress != nil {
		s.query.OnProgress(s.progress)
	}
}

func (s *search) reportError(logID string, err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.query.OnError != nil {
		s.query.OnError(logID, err)
		return
	}
	s.logErrors = append(s.logErrors, fmt.Errorf("log %q: %w", logID, err))
}

func (s *search) joinErrors() error {
	errs := s.logErrors
	if len(errs) > maxJoinedErrors {
		errs = append(errs[:maxJoinedErrors], fmt.Errorf("%d more logs cannot be read", len(errs)-maxJoinedErrors))
	}
	if s.progress.SearchedLogs < len(s.logs) {
		errs = append(errs, fmt.Errorf("%w of %v after %d of %d logs", ErrIncomplete, s.query.Timeout, s.progress.SearchedLogs, len(s.logs)))
	}
	return errors.Join(errs...)
}

// selectMatches ranks the candidates, and reads the best ones again for their snippets.
func (s *search) selectMatches(ctx context.Context) []Match {
	scorer := s.corpus.NewScorer()
	for i := range s.candidates {
		s.candidates[i].score = scorer.Score(s.candidates[i].frequencies)
	}
	slices.SortFunc(s.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), a.logIndex-b.logIndex, b.entryIndex-a.entryIndex)
	})

	var matches []Match
	matchCounts := map[int]int{} // by logIndex
	for _, c := range s.candidates {
		if len(matches) == s.query.Limit || ctx.Err() != nil {
			break
		}
		if matchCounts[c.logIndex] == s.query.LimitPerLog {
			continue
		}
		logID := s.logs[c.logIndex].ID
		message, err := s.readMessage(ctx, logID, c.cursor)
		if err != nil {
			s.reportError(logID, err)
			matchCounts[c.logIndex] = s.query.LimitPerLog
			continue
		}
		matchCounts[c.logIndex]++
		if message.Text == "" && len(message.ToolResults) > 0 {
			message.Role = RoleTool
		}
		matches = append(matches, Match{
			LogID: logID, Index: c.entryIndex, Cursor: c.cursor, Score: c.score,
			Role: message.Role, Snippet: buildSnippet(&message, s.terms),
		})
	}
	return matches
}

// readMessage returns the message that precedes cursor.
func (s *search) readMessage(ctx context.Context, logID string, cursor agentstorage.Cursor) (Message, error) {
	raw, err := s.openLog(logID)
	if err != nil {
		return Message{}, err
	}
	log, err := getBackwardReader(raw)
	if err != nil {
		return Message{}, err
	}
	page, _, err := log.Before(ctx, cursor, 1)
	if err != nil || len(page.Entries) == 0 {
		return Message{}, cmp.Or(err, agentstorage.ErrConflict)
	}
	message, _ := Parse(page.Entries[0]) // the scan parsed the same bytes
	return message, nil
}
