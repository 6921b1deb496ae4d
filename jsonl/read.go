package jsonl

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// takeView holds the lock only to make the view, whose file the caller closes. Its entries are durable.
func (l *log) takeView(ctx context.Context) (*view, error) {
	var v *view
	err := l.View(ctx, func(tx *logfile.Tx) (err error) {
		if v != nil {
			v.file.Close()
		}
		v, err = l.openReadView(tx)
		return err
	})
	if err == nil && v.mayHaveUnsyncedRecords(0) {
		err = v.waitUntilDurable(ctx)
	}
	if err == nil {
		v.skipper = l.corruptLines
		return v, nil
	}
	if v != nil {
		v.file.Close()
	}
	return nil, l.WrapError("read", err)
}

// isAtEnd reports, with one stat, whether no entry follows a cursor.
func (l *log) isAtEnd(at agentstorage.Cursor) (disk.FileVersion, bool) {
	if at == agentstorage.Start {
		return disk.FileVersion{}, false
	}
	c, err := parseCursor(at)
	if err != nil || c.flags&flagLast == 0 {
		return disk.FileVersion{}, false
	}
	version, err := l.Stat()
	return version, err == nil && c.isAtEnd(version)
}

func (l *log) Wait(ctx context.Context, at agentstorage.Cursor) error {
	if version, isAtEnd := l.isAtEnd(at); isAtEnd {
		return l.WaitForChange(ctx, version)
	}
	if c, err := parseCursor(at); err == nil && c.flags&flagTrusted != 0 {
		return ctx.Err()
	}
	return syncutil.Sleep(ctx, disk.PollInterval)
}

func (l *log) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	if _, isAtEnd := l.isAtEnd(from); isAtEnd {
		return agentstorage.Page{End: from}, nil
	}
	return l.readAfter(ctx, from, limit)
}

func (l *log) readAfter(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	v, err := l.takeView(ctx)
	if err != nil {
		return agentstorage.Page{}, err
	}
	defer v.file.Close()
	start, err := v.resolveCursor(ctx, from)
	if err != nil {
		return agentstorage.Page{}, l.WrapError("read", err)
	}
	return v.readPage(start, limit)
}

func (v *view) readPage(from position, limit int) (agentstorage.Page, error) {
	run, err := v.readForward(from, limit)
	if err != nil {
		return agentstorage.Page{}, v.WrapError("read", err)
	}
	page := v.newPage(&run)
	if last := run.last; run.next.offset < v.end {
		page.More = func(context.Context) (agentstorage.Page, error) { return v.readNextPage(last, limit) }
	}
	return page, nil
}

// readNextPage continues to the view's end. It takes no lock, so that a Replace in
// progress can read its own log.
func (v *view) readNextPage(from position, limit int) (agentstorage.Page, error) {
	reopened := *v
	reopened.tip, reopened.tail = nil, nil
	var err error
	reopened.file, err = disk.Open(v.path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		err = driver.ErrStaleCursor
	}
	if err != nil {
		return agentstorage.Page{}, v.WrapError("read", err)
	}
	defer reopened.file.Close()
	if err := reopened.checkSameLog(from); err != nil {
		return agentstorage.Page{}, v.WrapError("read", err)
	}
	return reopened.readPage(from, limit)
}

// checkSameLog relies on a replacement recording its generation before its rename.
func (v *view) checkSameLog(from position) error {
	version, err := v.file.Version()
	if err != nil {
		return err
	}
	generation, err := logfile.PeekGeneration(v.path)
	if err != nil {
		return err
	}
	if version.ID != v.version.ID || version.Size < v.end || generation != v.record.Generation {
		return driver.ErrStaleCursor
	}
	return v.verifyEntry(from)
}

func (l *log) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	v, err := l.takeView(ctx)
	if err != nil {
		return agentstorage.Page{}, err
	}
	defer v.file.Close()
	var minCoverage int64
	if base.IsStreaming(ctx) {
		minCoverage = digestBlockSize
	}
	run, err := v.readBackward(ctx, v.end, max(n, 1), minCoverage)
	if err != nil {
		return agentstorage.Page{}, l.WrapError("read", err)
	}
	page := v.newPage(&run)
	page.Entries = page.Entries[:min(n, len(page.Entries))]
	return page, nil
}

func (l *log) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	v, err := l.takeView(ctx)
	if err != nil {
		return agentstorage.Page{}, agentstorage.Start, err
	}
	defer v.file.Close()
	run, err := v.readBefore(ctx, at, n)
	if err != nil {
		return agentstorage.Page{}, agentstorage.Start, l.WrapError("read", err)
	}
	page := v.newPage(&run)
	if len(page.Entries) <= n {
		return page, agentstorage.Start, nil
	}
	return agentstorage.Page{
		Entries: page.Entries[1:],
		End:     page.End,
		After:   func(i int) agentstorage.Cursor { return page.After(i + 1) },
		Locate:  func(i int, err error) error { return page.Locate(i+1, err) },
	}, page.After(0), nil
}

// readBefore returns one entry more than count, whose position starts the page.
func (v *view) readBefore(ctx context.Context, at agentstorage.Cursor, count int) (lineRun, error) {
	end := v.end
	if at != agentstorage.End {
		p, err := v.resolveCursor(ctx, at)
		if err != nil {
			return lineRun{}, err
		}
		end = p.offset
	}
	return v.readBackward(ctx, end, int(min(int64(count), end))+1, 0)
}

// newPage presents a run. The view must not change afterwards.
func (v *view) newPage(run *lineRun) agentstorage.Page {
	isAtEnd := run.next.offset == v.end
	page := agentstorage.Page{Entries: run.entries, End: v.newCursor(run.last, isAtEnd)}
	listPositions := sync.OnceValue(run.listPositions)
	page.After = func(i int) agentstorage.Cursor {
		if i == len(run.entries)-1 {
			return v.newCursor(run.last, isAtEnd)
		}
		return v.newCursor(listPositions()[i], false)
	}
	page.Locate = func(i int, err error) error { return v.locateError("read", run.entries[i], run.ends[i], err) }
	return page
}
