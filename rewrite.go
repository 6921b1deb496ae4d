package agentstorage

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawmode"
	"github.com/agentstorage/agentstorage/internal/spool"
)

// maxRewriteBufferSize is how much of its result a rewrite holds in memory.
const maxRewriteBufferSize = 4 << 20

// Rewrite calls rewrite once for each entry, oldest first, and atomically stores
// the results. A nil result drops the entry. It returns the number of entries
// that were changed or dropped. rewrite may modify its argument, and must not
// use the log; an error from it changes nothing.
//
// Unchanged entries keep their bytes, and entries appended meanwhile are kept as
// they are. If nothing changed, nothing is written. Otherwise every cursor is
// stale, and the old bytes are erased from the backend's files. It fails with
// [ErrConflict] if the log was replaced meanwhile. Its memory use does not grow
// with the log.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func Rewrite[T any](ctx context.Context, s Storage[T], rewrite func(entry json.RawMessage) (json.RawMessage, error)) (changed int, err error) {
	log, err := requireLog("Rewrite", s)
	if err != nil {
		return 0, err
	}
	if rewrite == nil {
		return 0, base.Invalidf("Rewrite: the rewrite function is nil")
	}
	raw := log.Raw()
	r := &rewriter{raw: raw, rewrite: rewrite, maxEntrySize: getMaxEntrySize(raw), output: spool.New(maxRewriteBufferSize)}
	defer r.output.Close()

	edit, err := r.prepareEdit(ctx)
	if err != nil || r.changedCount == 0 {
		return 0, err
	}
	if err := raw.Replace(rawmode.With(ctx, rawmode.Get(ctx)|rawmode.KeepSpacing), edit); err != nil {
		return 0, err
	}
	return r.changedCount, nil
}

// A rewriter is one call of [Rewrite].
//
// The backend keeps the entries before the first change. The results from there
// on are buffered, so that a small rewrite runs the caller's function under no
// lock. When the buffer is full, a backend with ReadDuringReplace streams the
// remainder during Replace; for any other, the buffer spills to an encrypted
// temporary file.
type rewriter struct {
	raw          RawLog
	rewrite      func(json.RawMessage) (json.RawMessage, error)
	maxEntrySize int
	output       *spool.Spool

	visitedCount int
	keptCount    int // the entries before the first change
	changedCount int
}

func (r *rewriter) prepareEdit(ctx context.Context) (Edit, error) {
	canStream := GetCapabilities(r.raw).ReadDuringReplace
	edit := Edit{Erase: true, With: r.output.All()}
	for page, err := range readPages(ctx, r.raw, Start) {
		if err != nil {
			return Edit{}, err
		}
		if err := r.bufferPage(page); err != nil {
			return Edit{}, err
		}
		edit.At, edit.Keep = page.End, r.keptCount
		if !r.output.IsFull() || page.More == nil {
			continue
		}
		if canStream {
			return r.streamRemainder(ctx, edit)
		}
		if err := r.output.Spill(); err != nil {
			return Edit{}, fmt.Errorf("rewrite: %w", err)
		}
	}
	return edit, nil
}

func (r *rewriter) bufferPage(page Page) error {
	for _, entry := range page.Entries {
		result, err := r.rewriteEntry(entry)
		switch {
		case err != nil:
			return err
		case r.changedCount == 0:
			r.keptCount++
		case result != nil:
			r.output.Add(bytes.Clone(result)) // or each would keep its whole page in memory
		}
	}
	return nil
}

// streamRemainder extends edit over the entries after edit.At, which are
// rewritten as the backend consumes them.
func (r *rewriter) streamRemainder(ctx context.Context, edit Edit) (Edit, error) {
	remainingCount, end, err := countEntries(rawmode.With(ctx, rawmode.Get(ctx)|rawmode.CallerParses), r.raw, edit.At)
	if err != nil {
		return Edit{}, err
	}
	first, err := r.raw.Next(ctx, edit.At, pageSize)
	if err != nil {
		return Edit{}, err
	}
	remainder := takeEntries(streamEntries(ctx, first), remainingCount, func(actualCount int) error {
		return fmt.Errorf("rewrite: %w: expected %d more entries, found %d", ErrConflict, remainingCount, actualCount)
	})
	buffered := edit.With
	edit.At = end
	edit.With = func(yield func(json.RawMessage, error) bool) {
		for _, results := range []entrySequence{buffered, mapSequence(remainder, r.rewriteEntry)} {
			for result, err := range results {
				isDropped := result == nil && err == nil
				if !isDropped && !yield(result, err) || err != nil {
					return
				}
			}
		}
	}
	return edit, nil
}

// rewriteEntry returns what replaces entry, or nil if it is dropped.
func (r *rewriter) rewriteEntry(entry json.RawMessage) (json.RawMessage, error) {
	r.visitedCount++
	result, err := r.rewrite(bytes.Clone(entry))
	if err == nil && result != nil && !bytes.Equal(result, entry) {
		result, err = codec.Normalize(result, r.maxEntrySize)
	}
	if err != nil {
		return nil, fmt.Errorf("rewrite entry %d: %w", r.visitedCount, err)
	}
	if bytes.Equal(result, entry) {
		return entry, nil
	}
	r.changedCount++
	return result, nil
}
