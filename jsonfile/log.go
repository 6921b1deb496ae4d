package jsonfile

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/memlog"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

type log struct {
	*logfile.File
	mutex  sync.Mutex // held to derive a snapshot from the cached one, whose memory it extends
	cached atomic.Pointer[snapshot]
}

// A snapshot is the document in one version of the file.
type snapshot struct {
	document
	version   disk.FileVersion
	isTrusted bool
}

var (
	_ agentstorage.RawLog             = (*log)(nil)
	_ agentstorage.BackwardReader     = (*log)(nil)
	_ agentstorage.CapabilityReporter = (*log)(nil)
)

func (l *log) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	current, err := l.readSnapshot(ctx)
	if err != nil {
		return agentstorage.Page{}, err
	}
	page, err := current.Next(from, limit)
	return page, l.WrapError("read", err)
}

func (l *log) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	current, err := l.readSnapshot(ctx)
	if err != nil {
		return agentstorage.Page{}, err
	}
	return current.Last(n), nil
}

func (l *log) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	current, err := l.readSnapshot(ctx)
	if err != nil {
		return agentstorage.Page{}, agentstorage.Start, err
	}
	page, start, err := current.Before(at, n)
	return page, start, l.WrapError("read", err)
}

func (l *log) Wait(ctx context.Context, at agentstorage.Cursor) error {
	cached := l.cached.Load()
	if cached == nil || !cached.isTrusted || cached.End() != at {
		return syncutil.Sleep(ctx, disk.PollInterval)
	}
	return l.WaitForChange(ctx, cached.version)
}

func (l *log) readSnapshot(ctx context.Context) (*snapshot, error) {
	current := l.cached.Load()
	version, err := l.Stat()
	if err == nil && current != nil && current.isTrusted && current.version == version && version.Exists() {
		return current, nil
	}
	err = l.View(ctx, func(tx *logfile.Tx) (err error) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		current, err = l.loadSnapshot(tx, "read")
		return err
	})
	return current, l.WrapError("read", err)
}

// loadSnapshot returns the snapshot on disk. The caller holds l.mutex.
func (l *log) loadSnapshot(tx *logfile.Tx, op string) (*snapshot, error) {
	record, err := tx.ReadRecord()
	if err != nil {
		return nil, err
	}
	var current snapshot
	if cached := l.cached.Load(); cached != nil {
		current = *cached
	}
	if !current.isTrusted || current.version != tx.Version {
		current.version, current.isTrusted = tx.Version, tx.Version.Trusted()
		current.document, err = l.loadDocument(tx, current.document, op)
		if err != nil {
			return nil, err
		}
	}
	current.Generation = record.Generation
	path := tx.Path
	current.Locate = func(i int, err error) error { return driver.WrapError("read", l.Name(), findEntryLine(path, i), err) }
	l.cached.Store(&current)
	return &current, nil
}

func (l *log) loadDocument(tx *logfile.Tx, previous document, op string) (document, error) {
	if err := l.checkBeforeLoading(tx); err != nil {
		return document{}, err
	}
	text, err := os.ReadFile(tx.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return document{}, err
	}
	parsed, line, err := previous.parseFile(text, l.MaxEntrySize)
	if err != nil {
		return document{}, driver.WrapError(op, l.Name(), line, l.addRemedy(text, err))
	}
	return parsed, nil
}

func (l *log) Append(ctx context.Context, from agentstorage.Cursor, decide logfile.DecideFunc) (agentstorage.Cursor, error) {
	call := l.NewAppendCall(from, decide)
	for {
		end, err := l.tryAppend(ctx, &call)
		shouldRetry, err := call.CheckResult(err)
		if !shouldRetry {
			return end, err
		}
	}
}

func (l *log) tryAppend(ctx context.Context, call *logfile.AppendCall) (agentstorage.Cursor, error) {
	tx, err := l.BeginWrite(ctx)
	if err != nil {
		return agentstorage.Start, err
	}
	defer tx.Close()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	current, err := l.loadSnapshot(tx, "append")
	if err != nil {
		return agentstorage.Start, err
	}
	entries, err := current.Decide(call.From, call.Decide)
	if err != nil {
		return agentstorage.Start, err
	}
	if len(entries) == 0 {
		return current.End(), nil
	}
	next := *current
	isFirst := len(next.Entries()) == 0
	if isFirst {
		next.Generation = next.Generation.WithNewNonce()
	}
	if isFirst || tx.LockVersion.Size == 0 {
		if err := tx.WriteRecord(logfile.Record{Generation: next.Generation}, false); err != nil {
			return agentstorage.Start, err
		}
	}
	next.State = next.Append(entries...)
	replacement, err := l.stageDocument(tx, &next.document)
	if err != nil {
		return agentstorage.Start, err
	}
	defer replacement.Discard()
	next.version, err = replacement.CommitExtension()
	if err != nil {
		return agentstorage.Start, err
	}
	next.isTrusted = next.version.Trusted()
	l.cached.Store(&next)
	return next.End(), nil
}

func (l *log) stageDocument(tx *logfile.Tx, d *document) (*logfile.Replacement, error) {
	if err := d.renderEntries(); err != nil {
		return nil, err
	}
	text := d.getFileText()
	if err := l.checkFileSize(int64(len(text))); err != nil {
		return nil, err
	}
	replacement, err := tx.Stage(1) // the text needs no buffer
	if err != nil {
		return nil, err
	}
	_, _ = replacement.Write(text) // committing reports an error
	return replacement, nil
}

func (l *log) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if edit.Clear && edit.With == nil && l.IsAbsent() {
		return nil
	}
	entries, err := memlog.Drain(edit)
	if err != nil {
		return err
	}
	op := "rewrite"
	if edit.Clear {
		op = "clear"
	}
	return l.WrapError(op, l.applyEdit(ctx, edit, entries))
}

func (l *log) applyEdit(ctx context.Context, edit agentstorage.Edit, entries []json.RawMessage) error {
	tx, err := l.BeginWrite(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var next document
	if !edit.Clear {
		current, err := l.loadSnapshot(tx, "rewrite")
		if err != nil {
			return err
		}
		next.State = current.State
	}
	next.State, err = next.Replace(edit, entries)
	if err != nil {
		return err
	}
	replacement, err := l.stageDocument(tx, &next)
	if err != nil {
		return err
	}
	defer replacement.Discard()
	replacement.Erase, replacement.IgnoreChanges = edit.Clear || edit.Erase, edit.Clear
	// Without a version, the next call reads the file, but need not parse it.
	l.cached.Store(&snapshot{document: next})
	return replacement.Commit(ctx)
}
