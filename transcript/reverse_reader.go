package transcript

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/agentstorage/agentstorage"
)

// A reverseReader starts with a small batch, which doubles up to the maximum.
const (
	minBatchSize = 32
	maxBatchSize = 256
)

// A parsedEntry is an entry that is parsed on first use.
type parsedEntry struct {
	raw    json.RawMessage
	index  int // in its page
	locate func(index int, err error) error

	isParsed bool
	message  *Message
}

// getMessage returns nil if the entry is not a message.
func (e *parsedEntry) getMessage() *Message {
	if !e.isParsed {
		e.isParsed = true
		if message, isMessage := Parse(e.raw); isMessage {
			e.message = &message
		}
	}
	return e.message
}

func (e *parsedEntry) locateError(err error) error {
	if e.locate == nil {
		return err
	}
	return e.locate(e.index, err)
}

// A reverseReader reads a log from its end, on demand. It excludes the first
// excludedCount entries of the log.
type reverseReader struct {
	log           agentstorage.BackwardReader
	excludedCount int
	entries       []*parsedEntry      // newest first
	start         agentstorage.Cursor // before the oldest of entries
}

func newReverseReader(raw agentstorage.RawLog, excludedCount int) (*reverseReader, error) {
	log, err := getBackwardReader(raw)
	return &reverseReader{log: log, excludedCount: excludedCount, start: agentstorage.End}, err
}

func getBackwardReader(raw agentstorage.RawLog) (agentstorage.BackwardReader, error) {
	log, isSupported := raw.(agentstorage.BackwardReader)
	if !isSupported {
		return nil, fmt.Errorf("%w: %T cannot read backward; create the Log with agentstorage.Typed", errors.ErrUnsupported, raw)
	}
	return log, nil
}

// getEntry returns the entry at a distance from the newest, or nil if there is none.
func (r *reverseReader) getEntry(ctx context.Context, distance int) (*parsedEntry, error) {
	// An entry is known not to be excluded once excludedCount older ones have been read.
	for distance+r.excludedCount >= len(r.entries) {
		if r.start == agentstorage.Start {
			return nil, nil
		}
		page, start, err := r.log.Before(ctx, r.start, min(max(len(r.entries), minBatchSize), maxBatchSize))
		if err != nil {
			return nil, err
		}
		r.start = start
		for i, raw := range slices.Backward(page.Entries) {
			r.entries = append(r.entries, &parsedEntry{raw: raw, index: i, locate: page.Locate})
		}
	}
	return r.entries[distance], nil
}

// findMessageBefore returns the message that precedes the entry at distance, or nil.
func (r *reverseReader) findMessageBefore(ctx context.Context, distance int) (*Message, error) {
	for skippedCount := range maxSkippedEntries {
		entry, err := r.getEntry(ctx, distance+1+skippedCount)
		if entry == nil {
			return nil, err
		}
		if message := entry.getMessage(); message != nil {
			return message, nil
		}
	}
	return nil, nil
}
