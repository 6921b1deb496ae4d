// Package checkpoint stores the files of an item store's checkpoint: immutable,
// memory-mapped segments, and a manifest that lists the current ones.
//
// A checkpoint is derived from a log and disposable. Every read verifies a checksum,
// so a missing, truncated or modified file is detected and never trusted.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

const (
	lockName      = "lock"
	manifestName  = "manifest"
	segmentSuffix = ".segment"
)

// ErrBusy reports that another handle holds the directory's lock.
var ErrBusy = errors.New("another handle is writing the checkpoint")

// A Directory holds the checkpoint of one log.
type Directory struct{ logPath string }

// NewDirectory returns the directory beside the log at logPath. It creates nothing.
func NewDirectory(logPath string) Directory { return Directory{logPath: logPath} }

// getSuffix returns what the path of a file in the directory adds to the log's.
func getSuffix(name string) string {
	return logfile.CheckpointSuffix + string(filepath.Separator) + name
}

func (d Directory) getPath(name string) string { return d.logPath + getSuffix(name) }

func getSegmentName(id uint64) string { return fmt.Sprintf("%016x%s", id, segmentSuffix) }

// TryLock takes the right to write, or returns ErrBusy. It creates the directory but not
// its parents, so it does not bring back a deleted store.
func (d Directory) TryLock() (unlock func(), err error) {
	if err := disk.MkdirBeside(d.logPath, logfile.CheckpointSuffix); err != nil {
		return nil, err
	}
	file, err := disk.OpenSideFile(d.logPath, getSuffix(lockName), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	file.Close()
	lock := flock.New(d.getPath(lockName), flock.SetFlag(os.O_RDWR))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !isLocked {
		return nil, ErrBusy
	}
	return func() { _ = lock.Unlock() }, nil // fails only on a closed descriptor
}

// WaitForWriter returns once no handle holds the lock, or ctx ends. It creates nothing.
func (d Directory) WaitForWriter(ctx context.Context) {
	lock := flock.New(d.getPath(lockName), flock.SetFlag(os.O_RDONLY))
	_, _ = lock.TryRLockContext(ctx, time.Millisecond) // without a lock file there is no writer
	_ = lock.Unlock()
}

// HasSegment reports whether the file of a segment exists with its size.
func (d Directory) HasSegment(layout Layout) bool {
	info, err := os.Stat(d.getPath(getSegmentName(layout.ID)))
	return err == nil && info.Size() == layout.getFileSize()
}

// removeUnlisted deletes the segments and staging files that manifest does not list.
// Handles that have mapped them can still read them.
func (d Directory) removeUnlisted(manifest *Manifest) error {
	files, err := os.ReadDir(d.getPath(""))
	for _, file := range files {
		isListed := slices.ContainsFunc(manifest.Segments, func(s SegmentState) bool { return getSegmentName(s.ID) == file.Name() })
		if !isListed && strings.Contains(file.Name(), segmentSuffix) {
			err = errors.Join(err, disk.Remove(d.getPath(file.Name())))
		}
	}
	return err
}

// RemoveUncommitted deletes the segments that were written for a manifest that was not.
// The caller holds the lock. The next manifest deletes any that this fails to.
func (d Directory) RemoveUncommitted() {
	manifest, err := d.ReadManifest()
	if err != nil {
		manifest = &Manifest{}
	}
	_ = d.removeUnlisted(manifest)
}

// Remove deletes the checkpoint.
func (d Directory) Remove() error { return logfile.RemoveCheckpoint(d.logPath) }

// commitFile makes a file's content durable before its rename. The directory needs no
// fsync: if the rename is lost, the checkpoint is only older or missing.
func commitFile(file *disk.AtomicFile) error {
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Commit()
}
