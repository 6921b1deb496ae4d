package jsonl

import (
	"bufio"
	"context"
	"encoding/json"
	"iter"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/par"
)

const stagingBufferSize = 256 << 10

type entrySequence = iter.Seq2[json.RawMessage, error]

// Replace follows the stages that package logfile describes.
func (l *log) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if edit.Clear {
		return l.WrapError("clear", l.clearLog(ctx, edit.With))
	}
	return l.WrapError("rewrite", l.rewriteLog(ctx, edit))
}

func (l *log) clearLog(ctx context.Context, entries entrySequence) error {
	if entries == nil && l.IsAbsent() {
		return nil
	}
	tx, err := l.BeginWrite(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	replacement, err := tx.Stage(stagingBufferSize)
	if err != nil {
		return err
	}
	defer replacement.Discard()
	replacement.Erase, replacement.IgnoreChanges = true, true
	// A file that cannot be inspected can still be cleared.
	if v, err := l.openReadView(tx); err == nil {
		replacement.TornBatch = v.tornBatch
		v.file.Close()
	}
	if err := writeLines(replacement.Writer, entries); err != nil {
		return err
	}
	l.lastAppend.Store(nil)
	return replacement.Commit(ctx)
}

func (l *log) rewriteLog(ctx context.Context, edit agentstorage.Edit) error {
	tx, v, err := l.beginWrite(ctx, (*log).openReadView)
	if err != nil {
		return err
	}
	defer tx.Close()
	defer v.file.Close()
	return v.applyEdit(ctx, tx, edit)
}

func (v *view) applyEdit(ctx context.Context, tx *logfile.Tx, edit agentstorage.Edit) error {
	if err := v.checkEnds(ctx, "rewrite"); err != nil {
		return err
	}
	at, err := v.resolveCursor(ctx, edit.At)
	if err != nil {
		return err
	}
	if edit.Exact && at.offset != v.tip.offset {
		return driver.ErrNotAtEnd
	}
	if err := v.checkEntriesBefore(ctx, at.offset); err != nil {
		return err
	}
	replacement, err := tx.Stage(stagingBufferSize)
	if err != nil {
		return err
	}
	defer replacement.Discard()
	replacement.Erase = edit.Erase
	for _, entries := range []entrySequence{v.iterateFirst(ctx, edit.Keep, at.offset), edit.With, v.iterateRange(ctx, at.offset, v.end)} {
		if err := writeLines(replacement.Writer, entries); err != nil {
			return err
		}
	}
	return v.commitReplacement(ctx, tx, replacement)
}

// commitReplacement closes the view's file, since Windows cannot rename over an open one.
func (v *view) commitReplacement(ctx context.Context, tx *logfile.Tx, replacement *logfile.Replacement) error {
	if !replacement.Erase {
		if err := v.quarantineTornTail(tx); err != nil {
			return err
		}
	}
	v.file.Close()
	v.lastAppend.Store(nil)
	replacement.TornBatch = v.tornBatch
	return replacement.Commit(ctx)
}

// iterateRuns yields the lines from the offset start until one reaches end, in constant memory.
func (v *view) iterateRuns(ctx context.Context, start, end int64) iter.Seq2[lineRun, error] {
	return func(yield func(lineRun, error) bool) {
		for start < end {
			run, err := v.readForward(position{digest: newDigest(start)}, int(min(end-start, maxReadSize)))
			if err == nil {
				err = ctx.Err()
			}
			if !yield(run, err) || err != nil {
				return
			}
			start = run.next.offset
		}
	}
}

// checkEntriesBefore refuses corruption in the part that an edit may drop, which
// holding a cursor does not rule out.
func (v *view) checkEntriesBefore(ctx context.Context, end int64) error {
	for run, err := range v.iterateRuns(ctx, 0, end) {
		if err != nil {
			return err
		}
		size := int(run.next.offset - run.next.start)
		i, err := par.Each(len(run.entries), size, func(i int) error { return v.checkEntry(run.entries[i]) })
		if err != nil {
			return v.locateError("rewrite", run.entries[i], run.ends[i], err)
		}
	}
	return nil
}

// iterateRange yields the entries between two offsets.
func (v *view) iterateRange(ctx context.Context, start, end int64) entrySequence {
	return func(yield func(json.RawMessage, error) bool) {
		for run, err := range v.iterateRuns(ctx, start, end) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i, entry := range run.entries {
				if run.ends[i] > end || !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// iterateFirst yields the first count entries, which must all precede the offset end.
func (v *view) iterateFirst(ctx context.Context, count int, end int64) entrySequence {
	if count == 0 {
		return nil
	}
	return func(yield func(json.RawMessage, error) bool) {
		foundCount := 0
		for entry, err := range v.iterateRange(ctx, 0, end) {
			foundCount++
			if !yield(entry, err) || err != nil || foundCount == count {
				return
			}
		}
		yield(nil, base.Invalidf("cannot keep %d entries of %d", count, foundCount))
	}
}

func writeLines(w *bufio.Writer, entries entrySequence) error {
	if entries == nil {
		return nil
	}
	for entry, err := range entries {
		if err == nil {
			err = writeLine(w, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeLine(w *bufio.Writer, line []byte) error {
	_, _ = w.Write(line) // the writer keeps the error for the next call
	return w.WriteByte('\n')
}
