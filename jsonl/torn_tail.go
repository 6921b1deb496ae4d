package jsonl

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// tornTailTimeout is how long an unfinished line must stay unchanged to count as abandoned.
const tornTailTimeout = 2 * time.Second

func (v *view) hasTornTail() bool { return v.end < v.version.Size }

// excludeTornTail moves v.end back before an unfinished write. Other corruption
// stays inside, for a read to report.
func (v *view) excludeTornTail() error {
	if err := v.excludeTornBatch(); err != nil {
		return err
	}
	// There has been no power cut since this handle's own last append.
	if v.isItemLog && v.tornBatch == nil && (!v.isHeadValid || v.hasFailedSync()) {
		if err := v.excludeHole(); err != nil {
			return err
		}
	}
	start, err := v.findLineStart(v.end)
	if err != nil || start == v.end {
		return err
	}
	line, err := v.peekRange(start, v.end)
	if err != nil {
		return err
	}
	written := bytes.TrimRight(line, "\x00")
	text := trimLine(written)
	if len(text) == 0 || codec.Check(text, math.MaxInt) == nil {
		v.end = start + int64(len(written))
		v.lacksFinalNewline = len(written) > 0 && (start > 0 || string(written) != rawjson.BOM)
		return nil
	}
	isTorn := rawjson.IsTruncated(text)
	if isTorn && text[0] != '{' {
		// With no entry before it, this is as likely to be a file of another format.
		before, err := v.readBackward(context.Background(), start, 1, 0)
		if err != nil {
			return err
		}
		isTorn = len(before.entries) > 0
	}
	if isTorn {
		v.end = start
	} else {
		v.lacksFinalNewline = true
	}
	return nil
}

// excludeTornBatch hides the recorded batch if the file ends inside it. The record can
// outlive its append, and be copied with the log, so the checksums identify the batch.
func (v *view) excludeTornBatch() error {
	batch := v.record.Batch
	if batch == nil || batch.Start < 0 || v.end <= batch.Start || v.end >= batch.End-1 { // the last newline is optional
		return nil
	}
	// A replacement keeps the batch of the old file, and resets DurableFileID.
	if batch.FileID != v.version.ID && v.record.DurableFileID == 0 {
		return nil
	}
	written, err := v.peekRange(batch.Start, v.end)
	if err != nil {
		return err
	}
	for _, checksum := range batch.Checksums {
		line, rest, isWhole := bytes.Cut(written, newline)
		if driver.UpdateChecksum(0, line) != checksum && (isWhole || !isEntryPrefix(line)) {
			return nil
		}
		if !isWhole {
			v.end, v.tornBatch = batch.Start, batch
			return nil
		}
		written = rest
	}
	return nil
}

func isEntryPrefix(text []byte) bool {
	text = bytes.TrimRight(text, "\x00")
	return len(text) == 0 || rawjson.IsTruncated(text) || text[0] == '-' || '0' <= text[0] && text[0] <= '9'
}

// A viewOpener is openReadView or openAppendView.
type viewOpener func(*log, *logfile.Tx) (*view, error)

// beginWrite locks the log, and returns the view that open makes of it. While the file
// ends in a line that another program may still be writing, it waits without the lock.
func (l *log) beginWrite(ctx context.Context, open viewOpener) (*logfile.Tx, *view, error) {
	var observer tailObserver
	for {
		tx, err := l.BeginWrite(ctx)
		if err != nil {
			return nil, nil, err
		}
		v, err := l.openIfTailIsFinal(tx, open, &observer)
		if v != nil {
			return tx, v, nil
		}
		tx.Close()
		if err != nil {
			return nil, nil, err
		}
		if time.Since(observer.firstSeen) >= l.LockTimeout {
			return nil, nil, fmt.Errorf("%w: another program has not finished the file's last line within LockTimeout (%v); "+
				"try again when it has, or has exited", agentstorage.ErrLocked, l.LockTimeout)
		}
		if err := syncutil.Sleep(ctx, disk.PollInterval); err != nil {
			return nil, nil, err
		}
	}
}

// openIfTailIsFinal returns no view if the file has a torn tail that may still grow.
func (l *log) openIfTailIsFinal(tx *logfile.Tx, open viewOpener, observer *tailObserver) (*view, error) {
	v, err := open(l, tx)
	if err != nil || !v.hasTornTail() || v.tornBatch != nil {
		return v, err
	}
	// Our own descriptor would count as a writer.
	v.file.Close()
	tx.CloseAppendFile()
	idleTime := observer.measureIdleTime(v.version)
	// Only a crash leaves NUL bytes.
	isIdle := idleTime >= tornTailTimeout || v.hasHole || v.tail[len(v.tail)-1] == 0
	if !isIdle || disk.IsOpenForWriting(tx.Path) {
		return nil, nil
	}
	reopened, err := open(l, tx)
	if err != nil || reopened.version == v.version {
		return reopened, err
	}
	reopened.file.Close()
	tx.CloseAppendFile()
	return nil, nil
}

// A tailObserver times a torn tail by our own clock too, since mtime may be in the future.
type tailObserver struct {
	version               disk.FileVersion
	firstSeen, lastGrowth time.Time
}

func (o *tailObserver) measureIdleTime(version disk.FileVersion) time.Duration {
	now := time.Now()
	if o.firstSeen.IsZero() {
		o.firstSeen = now
	}
	if version != o.version {
		o.version, o.lastGrowth = version, now
	}
	return max(version.Age(), now.Sub(o.lastGrowth))
}

// quarantineTornTail copies the torn tail to the side file, before it is dropped.
func (v *view) quarantineTornTail(tx *logfile.Tx) error {
	size := v.version.Size - v.end
	if size == 0 {
		return nil
	}
	err := tx.Quarantine(func(w io.Writer) error {
		_, err := io.Copy(w, io.MultiReader(io.NewSectionReader(v.file, v.end, size), bytes.NewReader(newline)))
		return err
	})
	if err == nil {
		v.Logger.Warn("agentstorage: quarantined a torn tail", "log", v.Name(), "bytes", size, "kept_in", tx.Path+logfile.DamagedSuffix)
	}
	return err
}

// HasTornTail implements [logfile.Inspector].
func (l *log) HasTornTail(ctx context.Context) (bool, error) {
	v, err := l.takeView(ctx)
	if err != nil {
		return false, err
	}
	v.file.Close()
	return v.hasTornTail(), nil
}
