package agentstorage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/internal/base"
)

// The entry types that have a meaning in an agent's lifecycle.
const (
	typeInput = "input"
	typeState = "state"
)

// InitEntries appends an agent's initial entries unless the log already has
// an entry of type "input". At least one of them must have that type.
//
// On a [Log] they are written once even when processes race. On any other
// Storage the check and the append are separate steps.
func InitEntries(ctx context.Context, s Storage[Entry], initial ...Entry) error {
	if len(initial) == 0 {
		return nil
	}
	if !hasInput(initial) {
		return base.Invalidf(`InitEntries needs an entry of type "input", or every start would append again`)
	}
	raw := getRawLog(s)
	if raw == nil {
		existing, err := s.Read(ctx)
		if err != nil || hasInput(existing) {
			return err
		}
		return s.Append(ctx, initial...)
	}
	entries, err := encodeItems(initial, getMaxEntrySize(raw))
	if err != nil {
		return err
	}
	for {
		err := appendUnlessInitialized(withCallerParsing(ctx), raw, entries)
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func appendUnlessInitialized(ctx context.Context, raw RawLog, initial []json.RawMessage) error {
	at, found := Start, false
	searchPage := func(page Page) error {
		existing, err := decodePage[Entry](page)
		at, found = page.End, found || hasInput(existing)
		return err
	}
	for page, err := range readPages(ctx, raw, Start) {
		if err == nil {
			err = searchPage(page)
		}
		if err != nil || found {
			return err
		}
	}
	_, err := raw.Append(ctx, at, func(appended Page) ([]json.RawMessage, error) {
		if err := searchPage(appended); err != nil || found {
			return nil, err
		}
		return initial, nil
	})
	return err
}

func hasInput(entries []Entry) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Type == typeInput })
}

// ResetEntries clears the log and restores baseline: an agent's initial input
// and state. Unlike Clear, it refuses to overwrite a corrupt log.
//
// On a [Log] no reader sees it half done. On any other Storage it is a Clear
// and then an Append.
func ResetEntries(ctx context.Context, s Storage[Entry], baseline ...Entry) error {
	raw := getRawLog(s)
	entries, err := encodeItems(baseline, getMaxEntrySize(raw))
	if err != nil {
		return err
	}
	for _, err := range readBatches(ctx, s) {
		if err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	if raw != nil {
		return raw.Replace(ctx, Edit{Clear: true, With: newEntrySequence(entries)})
	}
	if err := s.Clear(ctx); err != nil {
		return err
	}
	return s.Append(ctx, baseline...)
}

// LatestState returns the last entry of type "state", and whether there is
// one. On a [Log] it searches from the end.
func LatestState(ctx context.Context, s Storage[Entry]) (Entry, bool, error) {
	const maxTailLength, maxTailSize = 2048, 8 << 20
	isLog := getRawLog(s) != nil
	for n := 8; isLog && n <= maxTailLength; n *= 4 {
		entries, err := Tail(ctx, s, n)
		if err != nil {
			return Entry{}, false, err
		}
		if state, found := findLastState(entries); found || len(entries) < n {
			return state, found, nil
		}
		if getDataSize(entries) > maxTailSize {
			break
		}
	}
	for { // in flat memory, since a long log may have no state at all
		state, found, err := scanForState(ctx, s)
		if !isLog || !errors.Is(err, ErrConflict) {
			return state, found, err
		}
	}
}

func getDataSize(entries []Entry) (size int) {
	for _, entry := range entries {
		size += len(entry.Data)
	}
	return size
}

func scanForState(ctx context.Context, s Storage[Entry]) (state Entry, found bool, err error) {
	for entries, err := range readBatches(ctx, s) {
		if err != nil {
			return Entry{}, false, err
		}
		if e, ok := findLastState(entries); ok {
			state, found = e, true
		}
	}
	return state, found, nil
}

func findLastState(entries []Entry) (Entry, bool) {
	for _, e := range slices.Backward(entries) {
		if e.Type == typeState {
			return e, true
		}
	}
	return Entry{}, false
}
