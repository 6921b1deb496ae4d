// Package memlog is a log held whole in memory: the part that the mem and
// jsonfile backends have in common.
package memlog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

// A State is the log at one moment. States share memory, so only the latest
// may be appended to, but all can be read at once.
type State struct {
	Generation driver.Generation
	// Locate, if not nil, is the Page's, with i counted from the log's start.
	Locate func(i int, err error) error

	entries   []json.RawMessage
	checksums []uint32 // checksums[i] covers entries[:i+1]
}

// Entries returns the whole log, which must not be modified.
func (s State) Entries() []json.RawMessage { return slices.Clip(s.entries) }

// Append returns the state with entries added.
func (s State) Append(entries ...json.RawMessage) State {
	for _, entry := range entries {
		s.checksums = append(s.checksums, driver.UpdateChecksum(s.getChecksum(len(s.checksums)), entry))
	}
	s.entries = append(s.entries, entries...)
	return s
}

// getChecksum returns the checksum of the entries before index.
func (s State) getChecksum(index int) uint32 {
	if index == 0 {
		return 0
	}
	return s.checksums[index-1]
}

// End returns the position after the last entry.
func (s State) End() agentstorage.Cursor { return s.encodeCursor(len(s.entries)) }

func (s State) encodeCursor(index int) agentstorage.Cursor {
	return driver.EncodeCursor(s.Generation.TagAt(int64(index)), uint64(index), uint64(s.getChecksum(index)))
}

// resolveCursor returns the number of entries before cursor.
func (s State) resolveCursor(cursor agentstorage.Cursor) (int, error) {
	if cursor == agentstorage.Start {
		return 0, nil
	}
	var fields [3]uint64
	if err := driver.DecodeCursor(cursor, fields[:]); err != nil {
		return 0, err
	}
	index := fields[1]
	if index > uint64(len(s.entries)) || s.encodeCursor(int(index)) != cursor {
		return 0, driver.ErrStaleCursor
	}
	return int(index), nil
}

// Next is RawLog.Next.
func (s State) Next(from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	start, err := s.resolveCursor(from)
	if err != nil {
		return agentstorage.Page{}, err
	}
	return s.readPage(start, limit), nil
}

// Last is RawLog.Last.
func (s State) Last(n int) agentstorage.Page {
	return s.newPage(max(0, len(s.entries)-n), len(s.entries))
}

// Before is BackwardReader.Before.
func (s State) Before(at agentstorage.Cursor, n int) (page agentstorage.Page, start agentstorage.Cursor, err error) {
	end := len(s.entries)
	if at != agentstorage.End {
		end, err = s.resolveCursor(at)
		if err != nil {
			return agentstorage.Page{}, agentstorage.Start, err
		}
	}
	if end <= n {
		return s.newPage(0, end), agentstorage.Start, nil
	}
	return s.newPage(end-n, end), s.encodeCursor(end - n), nil
}

func (s State) readPage(start, limit int) agentstorage.Page {
	end := len(s.entries)
	if limit > 0 {
		end = start
		for size := 0; end < len(s.entries) && size < limit; end++ {
			size += len(s.entries[end])
		}
	}
	page := s.newPage(start, end)
	if end < len(s.entries) {
		page.More = func(context.Context) (agentstorage.Page, error) { return s.readPage(end, limit), nil }
	}
	return page
}

func (s State) newPage(start, end int) agentstorage.Page {
	page := agentstorage.Page{
		Entries: s.entries[start:end:end],
		End:     s.encodeCursor(end),
		After:   func(i int) agentstorage.Cursor { return s.encodeCursor(start + i + 1) },
	}
	if s.Locate != nil {
		page.Locate = func(i int, err error) error { return s.Locate(start+i, err) }
	}
	return page
}

// Decide is the first half of RawLog.Append: it returns the entries to add.
func (s State) Decide(from agentstorage.Cursor, decide func(agentstorage.Page) ([]json.RawMessage, error)) ([]json.RawMessage, error) {
	if from == agentstorage.End {
		return decide(agentstorage.Page{})
	}
	page, err := s.Next(from, 0)
	if err != nil {
		return nil, err
	}
	return decide(page)
}

// Drain collects edit.With.
func Drain(edit agentstorage.Edit) ([]json.RawMessage, error) {
	if edit.With == nil {
		return nil, nil
	}
	var entries []json.RawMessage
	for entry, err := range edit.With {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Replace returns the state after edit, whose With has been drained into
// replacement. The caller gives it a new generation.
func (s State) Replace(edit agentstorage.Edit, replacement []json.RawMessage) (State, error) {
	if edit.Clear {
		return State{}.Append(replacement...), nil
	}
	index, err := s.resolveCursor(edit.At)
	switch {
	case err != nil:
		return s, err
	case edit.Exact && index < len(s.entries):
		return s, driver.ErrNotAtEnd
	case edit.Keep > index:
		return s, base.Invalidf("cannot keep %d entries of %d", edit.Keep, index)
	}
	return State{}.Append(slices.Concat(s.entries[:edit.Keep], replacement, s.entries[index:])...), nil
}
