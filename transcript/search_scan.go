package transcript

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// scanPageSize is the bytes of a log that a scan holds at a time.
const scanPageSize = 1 << 20

// A candidate is a matching message. Its score is known only after the scan.
type candidate struct {
	logIndex, entryIndex int
	cursor               agentstorage.Cursor
	frequencies          textsearch.Frequencies
	score                float64
}

// A logScanner collects the candidates and corpus statistics of one log.
type logScanner struct {
	search   *search
	logIndex int
	corpus   *textsearch.Corpus

	// Among messages with equal term counts, BM25 always ranks the shorter higher.
	// Each group therefore keeps only its LimitPerLog shortest, in that order.
	candidatesByCounts map[string][]candidate
	keyBuffer          []byte
}

func newLogScanner(s *search, logIndex int) *logScanner {
	return &logScanner{
		search: s, logIndex: logIndex, corpus: s.terms.NewCorpus(),
		candidatesByCounts: map[string][]candidate{},
	}
}

func (l *logScanner) scanLog(ctx context.Context) error {
	raw, err := l.search.openLog(l.search.logs[l.logIndex].ID)
	if err != nil {
		return err
	}
	page, err := raw.Next(ctx, agentstorage.Start, scanPageSize)
	for firstIndex := 0; err == nil; page, err = page.More(ctx) {
		for i, frequencies := range l.countTerms(page.Entries) {
			if frequencies != nil {
				l.addMessage(page, i, firstIndex+i, *frequencies)
			}
		}
		firstIndex += len(page.Entries)
		l.search.reportProgress(0, len(page.Entries))
		if page.More == nil {
			break
		}
	}
	return err
}

// countTerms parses entries on all cores. Its result is nil for one that is not a message.
func (l *logScanner) countTerms(entries []json.RawMessage) []*textsearch.Frequencies {
	results := make([]*textsearch.Frequencies, len(entries))
	par.Ranges(len(entries), rawjson.GetTotalSize(entries), func(start, end int) bool {
		counter := l.search.terms.NewCounter()
		for i := start; i < end; i++ {
			if message, isMessage := Parse(entries[i]); isMessage {
				results[i] = new(counter.CountTerms(message.visitTexts))
			}
		}
		return true
	})
	return results
}

func (l *logScanner) addMessage(page agentstorage.Page, indexInPage, entryIndex int, frequencies textsearch.Frequencies) {
	l.corpus.AddDocument(frequencies)
	if frequencies.Counts == nil {
		return
	}

	l.keyBuffer = l.keyBuffer[:0]
	for _, count := range frequencies.Counts {
		l.keyBuffer = binary.AppendUvarint(l.keyBuffer, uint64(count))
	}
	group := l.candidatesByCounts[string(l.keyBuffer)]
	// A later entry goes before an earlier one of equal length, as in the final order.
	position, _ := slices.BinarySearchFunc(group, frequencies.Length, func(c candidate, length uint32) int {
		return int(int64(c.frequencies.Length) - int64(length))
	})
	limit := l.search.query.LimitPerLog
	if position >= limit {
		return
	}
	group = slices.Insert(group, position, candidate{
		logIndex: l.logIndex, entryIndex: entryIndex, cursor: page.After(indexInPage), frequencies: frequencies,
	})
	l.candidatesByCounts[string(l.keyBuffer)] = group[:min(len(group), limit)]
}

// visitTexts is the textsearch.Document of a message.
func (m *Message) visitTexts(visit func(text []byte, isRanked bool)) {
	visitString := func(text string) {
		if text != "" {
			visit([]byte(text), true)
		}
	}
	visitString(m.Text)
	visitString(m.Reasoning)
	visitString(m.Error)
	for _, call := range m.ToolCalls {
		visitString(call.Name)
		visitJSON(call.Arguments, visit)
	}
	for _, result := range m.ToolResults {
		isStructured := result.Text != "" && (result.Text[0] == '{' || result.Text[0] == '[')
		if !isStructured || !visitJSON([]byte(result.Text), visit) {
			visitString(result.Text)
		}
	}
}

// visitJSON visits the values of text, and reports false if text is not JSON.
func visitJSON(text []byte, visit func(text []byte, isRanked bool)) bool {
	compact, err := rawjson.AppendCompact(nil, text)
	if err != nil {
		return false
	}
	textsearch.VisitJSON(compact, visit)
	return true
}
