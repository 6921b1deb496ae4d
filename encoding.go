package agentstorage

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

const noSizeLimit = math.MaxInt

// getMaxEntrySize returns the size at which encoding an entry for raw can
// stop. raw may be nil.
func getMaxEntrySize(raw RawLog) int {
	if limit := GetCapabilities(raw).MaxEntrySize; limit > 0 {
		return limit
	}
	return noSizeLimit
}

func encodeItems[T any](items []T, maxEntrySize int) ([]json.RawMessage, error) {
	itemCodec := codec.For[T]()
	entries := make([]json.RawMessage, len(items))
	for i := range items {
		entry, err := itemCodec.Encode(&items[i], maxEntrySize)
		if err == nil {
			entries[i], err = escapeEntry(entry, maxEntrySize)
		}
		if err != nil {
			return nil, fmt.Errorf("encode item %d of %d: %w", i+1, len(items), err)
		}
	}
	return entries, nil
}

// escapeEntry keeps a plain entry from being read as an encrypted one.
func escapeEntry(entry json.RawMessage, maxEntrySize int) (json.RawMessage, error) {
	entry = envelope.Escape(entry)
	if len(entry) > maxEntrySize {
		return nil, base.NewEntrySizeError(maxEntrySize)
	}
	return entry, nil
}

// withCallerParsing returns the context for reads whose pages go to decodePage.
func withCallerParsing(ctx context.Context) context.Context {
	return rawmode.With(ctx, rawmode.CallerParses)
}

// decodePage decodes a page whose size, depth and UTF-8 have been checked.
func decodePage[T any](page Page) ([]T, error) {
	items := make([]T, len(page.Entries))
	if err := decodePageInto(items, page); err != nil {
		return nil, err
	}
	return items, nil
}

func decodePageInto[T any](items []T, page Page) error {
	itemCodec := codec.For[T]()
	return forEachEntry(page, func(i int) error { return itemCodec.Unmarshal(page.Entries[i], &items[i]) })
}

// forEachEntry calls visit for every entry, on all cores, and locates the first failure.
func forEachEntry(page Page, visit func(i int) error) error {
	if len(page.Entries) == 0 {
		return nil
	}
	failedIndex, err := par.Each(len(page.Entries), rawjson.GetTotalSize(page.Entries), visit)
	if err != nil {
		return page.locateError(failedIndex, err)
	}
	return nil
}
