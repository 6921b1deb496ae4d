package agentstorage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

// A validatingLog is what [Handle.Raw] returns. It lets only valid entries in
// or out of a backend, and no calls after Close.
type validatingLog struct {
	backend      RawLog
	gate         *gate
	maxEntrySize int
	logID        string
}

var (
	_ BackwardReader     = (*validatingLog)(nil)
	_ CapabilityReporter = (*validatingLog)(nil)
)

func (l *validatingLog) Capabilities() Capabilities {
	capabilities := GetCapabilities(l.backend)
	capabilities.MaxEntrySize = l.maxEntrySize
	capabilities.LogID = cmp.Or(l.logID, capabilities.LogID)
	return capabilities
}

func (l *validatingLog) Next(ctx context.Context, from Cursor, limit int) (Page, error) {
	if from == End {
		return Page{}, errEndCursor
	}
	return l.readPage(ctx, func(ctx context.Context) (Page, error) { return l.backend.Next(ctx, from, limit) })
}

func (l *validatingLog) Last(ctx context.Context, n int) (Page, error) {
	if err := validateEntryCount(n); err != nil {
		return Page{}, err
	}
	return l.readPage(ctx, func(ctx context.Context) (Page, error) { return l.backend.Last(ctx, n) })
}

func (l *validatingLog) Before(ctx context.Context, at Cursor, n int) (page Page, start Cursor, err error) {
	if err := validateEntryCount(n); err != nil {
		return Page{}, Start, err
	}
	page, err = l.readPage(ctx, func(ctx context.Context) (page Page, err error) {
		page, start, err = readPageBefore(ctx, l.backend, at, n)
		return page, err
	})
	return page, start, err
}

func (l *validatingLog) readPage(ctx context.Context, fetch func(context.Context) (Page, error)) (Page, error) {
	if err := l.gate.Acquire(ctx); err != nil {
		return Page{}, err
	}
	defer l.gate.Release()
	page, err := fetch(ctx)
	if err != nil {
		return Page{}, err
	}
	if err := l.validatePage(page, rawmode.Get(ctx)); err != nil {
		return Page{}, err
	}
	if more := page.More; more != nil {
		page.More = func(ctx context.Context) (Page, error) { return l.readPage(ctx, more) }
	}
	return page, nil
}

func (l *validatingLog) validatePage(page Page, mode rawmode.Mode) error {
	check := codec.Check
	if mode.Has(rawmode.CallerParses) {
		check = codec.CheckText
	}
	return forEachEntry(page, func(i int) error {
		if !mode.Has(rawmode.AllowEncrypted) && envelope.IsEncrypted(page.Entries[i]) {
			return ErrEncrypted
		}
		return check(page.Entries[i], l.maxEntrySize)
	})
}

// normalizeEntry returns a copy of entry in the form that a backend accepts.
func (l *validatingLog) normalizeEntry(entry json.RawMessage, mode rawmode.Mode) (normalized json.RawMessage, err error) {
	if mode.Has(rawmode.KeepSpacing) && bytes.IndexByte(entry, '\n') < 0 {
		normalized, err = bytes.Clone(entry), codec.Check(entry, l.maxEntrySize)
	} else {
		normalized, err = codec.Normalize(entry, l.maxEntrySize)
	}
	if err != nil || mode.Has(rawmode.AllowEncrypted) {
		return normalized, err
	}
	return escapeEntry(normalized, l.maxEntrySize)
}

func (l *validatingLog) Wait(ctx context.Context, at Cursor) error {
	err := l.gate.RunUntilClosed(ctx, func(ctx context.Context) error { return l.backend.Wait(ctx, at) })
	if l.gate.IsClosed() {
		return ErrClosed
	}
	return err
}

func (l *validatingLog) Append(ctx context.Context, from Cursor, decide func(Page) ([]json.RawMessage, error)) (Cursor, error) {
	if err := l.gate.Acquire(ctx); err != nil {
		return Start, err
	}
	defer l.gate.Release()
	if err := l.gate.checkWrite(ctx); err != nil {
		return Start, err
	}
	mode := rawmode.Get(ctx)
	return l.backend.Append(ctx, from, func(page Page) ([]json.RawMessage, error) {
		if err := l.validatePage(page, mode); err != nil {
			return nil, err
		}
		entries, err := decide(page)
		if err != nil {
			return nil, err
		}
		return mapEntries(entries, func(entry json.RawMessage) (json.RawMessage, error) { return l.normalizeEntry(entry, mode) })
	})
}

func (l *validatingLog) Replace(ctx context.Context, edit Edit) error {
	if err := l.gate.Acquire(ctx); err != nil {
		return err
	}
	defer l.gate.Release()
	if err := l.validateEdit(ctx, edit); err != nil {
		return err
	}
	mode := rawmode.Get(ctx)
	edit.With = mapSequence(edit.With, func(entry json.RawMessage) (json.RawMessage, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return l.normalizeEntry(entry, mode)
	})
	return l.backend.Replace(ctx, edit)
}

func (l *validatingLog) validateEdit(ctx context.Context, edit Edit) error {
	switch {
	case edit.Keep < 0:
		return base.Invalidf("the number of entries to keep must be >= 0, got %d", edit.Keep)
	case edit.At == End && !edit.Clear:
		return errEndCursor
	case edit.Clear && edit.With == nil && !l.gate.readOnly:
		return nil // clearing a log needs no key
	}
	return l.gate.checkWrite(ctx)
}

// mapEntries converts the entries of one write, and names the one that fails.
func mapEntries(entries []json.RawMessage, convert func(json.RawMessage) (json.RawMessage, error)) ([]json.RawMessage, error) {
	converted := make([]json.RawMessage, len(entries))
	for i, entry := range entries {
		result, err := convert(entry)
		if err != nil {
			return nil, fmt.Errorf("item %d of %d: %w", i+1, len(entries), err)
		}
		converted[i] = result
	}
	return converted, nil
}
