package jsonl

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

var errNotALog = fmt.Errorf("%w: the file is not a JSON Lines log; check the path", agentstorage.ErrCorrupt)

// Repair moves every line of the log at path that is not an entry to the side
// file path+".damaged", and returns how many it moved. It keeps all other lines,
// and the whole entries that a corrupt line contains.
//
// It does not write a log that needs no repair. It refuses a file of another format
// and, with ErrLocked, one that another program has open for writing. Processes that
// use this package may go on using the log; their cursors become stale.
func Repair(ctx context.Context, path string, opts ...Option) (moved int, err error) {
	l, err := openLog(path, opts...)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	moved, err = l.repairFile(ctx)
	if err != nil {
		return 0, l.WrapError("repair", err)
	}
	return moved, nil
}

func (l *log) repairFile(ctx context.Context) (int, error) {
	if l.IsAbsent() {
		return 0, nil
	}
	tx, v, err := l.beginWrite(ctx, (*log).openReadView)
	if err != nil {
		return 0, err
	}
	defer tx.Close()
	defer v.file.Close()
	corruptCount, err := v.countCorruptLines(ctx)
	if err != nil {
		return 0, err
	}
	if corruptCount == 0 {
		return 0, v.rewriteAfterFailedSync(ctx, tx)
	}
	replacement, err := tx.Stage(stagingBufferSize)
	if err != nil {
		return 0, err
	}
	defer replacement.Discard()
	replacement.KeepForeign = true
	if err := replacement.CheckNoOtherWriter(ctx); err != nil {
		return 0, err
	}
	err = tx.Quarantine(func(w io.Writer) error {
		quarantine := bufio.NewWriter(w)
		err := v.classifyLines(ctx, &lineClassifier{
			keep:       func(entry []byte) { _ = writeLine(replacement.Writer, entry) }, // Flush reports an error
			quarantine: func(line []byte) { _ = writeLine(quarantine, line) },
		})
		if err != nil {
			return err
		}
		return quarantine.Flush()
	})
	if err != nil {
		return 0, err
	}
	return corruptCount, v.commitReplacement(ctx, tx, replacement)
}

// countCorruptLines counts a torn tail as one line, and refuses a file of another format.
func (v *view) countCorruptLines(ctx context.Context) (int, error) {
	// A log starts with an entry, or has an object somewhere. A number alone on a
	// later line is as likely to be a cell of a CSV file.
	corruptCount, isLog := 0, false
	err := v.classifyLines(ctx, &lineClassifier{
		keep:       func(entry []byte) { isLog = isLog || corruptCount == 0 || entry[0] == '{' },
		quarantine: func([]byte) { corruptCount++ },
	})
	if err == nil && corruptCount > 0 {
		err = v.diagnoseFormat()
	}
	if err != nil {
		return 0, err
	}
	if corruptCount > 0 && !isLog {
		text := trimLine(logfile.ReadHead(v.path))
		if len(text) > 0 && text[0] != '{' && text[0] != 0 {
			return 0, errNotALog
		}
	}
	if v.hasTornTail() {
		corruptCount++
	}
	return corruptCount, nil
}

func (v *view) classifyLines(ctx context.Context, classifier *lineClassifier) error {
	classifier.maxEntrySize = v.MaxEntrySize
	for line, err := range v.iterateRange(ctx, 0, v.end) {
		if err != nil {
			return err
		}
		if len(line) > v.MaxEntrySize {
			return base.NewEntrySizeError(v.MaxEntrySize)
		}
		classifier.addLine(line)
	}
	classifier.flushPending(false)
	return nil
}
