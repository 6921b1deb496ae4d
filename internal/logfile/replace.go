package logfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// errChangedDuringWrite reports another program's write that a rename would discard.
var errChangedDuringWrite = fmt.Errorf("%w: another program wrote the file while it was being rewritten; try again", agentstorage.ErrConflict)

// minDeferredFreeSize is the size from which freeing a replaced file takes milliseconds.
const minDeferredFreeSize = 4 << 20

// A Replacement is the staged next content of a log. The caller must call Discard.
type Replacement struct {
	*bufio.Writer
	// Erase also removes the side files that hold copies of old entries.
	Erase bool
	// IgnoreChanges commits even if another program has written the log meanwhile.
	IgnoreChanges bool
	// KeepForeign writes no record for a log that we have never written.
	KeepForeign bool
	// TornBatch is the batch that hides the end of the old file, if any.
	TornBatch *Batch

	tx      *Tx
	staging *disk.AtomicFile
}

// Stage starts a replacement of the log.
func (tx *Tx) Stage(bufferSize int) (*Replacement, error) {
	if err := tx.RemoveOrphanMetadata(); err != nil {
		return nil, err
	}
	staging, err := disk.NewAtomicFile(tx.Path, !tx.file.NoSync)
	if err != nil {
		return nil, err
	}
	return &Replacement{Writer: bufio.NewWriterSize(staging, bufferSize), tx: tx, staging: staging}, nil
}

// Discard removes the staging file, unless it was committed.
func (r *Replacement) Discard() { r.staging.Discard() }

func (r *Replacement) flushStagingFile() error {
	if err := r.Flush(); err != nil {
		return err
	}
	_, err := r.staging.Finish()
	return err
}

func (r *Replacement) checkUnchanged() error {
	current, err := disk.Stat(r.tx.Path)
	expected := r.tx.Version
	switch {
	case err != nil || r.IgnoreChanges:
		return err
	case expected.Exists() && !current.Exists():
		return fmt.Errorf("%w: %w", errChangedDuringWrite, fs.ErrNotExist)
	case current.ID != expected.ID || current.Size != expected.Size || current.Modified != expected.Modified:
		return errChangedDuringWrite
	}
	return nil
}

func (r *Replacement) rename() error {
	if err := r.checkUnchanged(); err != nil {
		return err
	}
	if !disk.CanRemoveOpenFiles {
		r.tx.releaseLinkLock()
	} else if r.tx.Version.Size >= minDeferredFreeSize {
		r.tx.replacedFile, _ = disk.Open(r.tx.Path, os.O_RDONLY) // without it the rename is only slower
	}
	return r.staging.Commit()
}

// CommitExtension commits content that only adds entries, so that cursors stay
// valid, and returns the log's new version.
func (r *Replacement) CommitExtension() (disk.FileVersion, error) {
	if err := r.flushStagingFile(); err != nil {
		return disk.FileVersion{}, err
	}
	if err := r.rename(); err != nil {
		return disk.FileVersion{}, err
	}
	return r.staging.CommittedVersion(), nil
}

// Commit replaces the log, and makes every cursor stale.
func (r *Replacement) Commit(ctx context.Context) error {
	tx := r.tx
	if err := r.flushStagingFile(); err != nil {
		return err
	}
	previous, err := tx.ReadRecord()
	if err != nil {
		return err
	}
	if err := r.CheckNoOtherWriter(ctx); err != nil {
		return err
	}
	if r.Erase {
		if err := tx.removeEntryCopies(); err != nil {
			return err
		}
	}
	if r.KeepForeign && tx.LockVersion.Size == 0 {
		return r.rename()
	}
	// The new generation goes first: a crash before the rename then invalidates good
	// cursors, where the other order would accept stale ones.
	record := Record{Generation: driver.NewGeneration()}
	if r.TornBatch != nil {
		batch := *r.TornBatch
		batch.FileID = tx.Version.ID
		record.Batch = &batch
	}
	err = tx.WriteRecord(record, true)
	if err == nil && tx.lock.IsCreated && tx.Version.Exists() {
		err = tx.SyncDirectory()
	}
	if err == nil {
		err = r.rename()
	}
	if err == nil && r.Erase {
		// Another handle may have written a checkpoint since the first removal. From now
		// on its writer finds its cursor stale, and removes it too.
		_ = RemoveCheckpoint(tx.Path)
	}
	if err == nil && record.Batch == nil {
		tx.RecordOwnWrite(record, r.staging.CommittedVersion())
	}
	if err != nil && !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		_ = tx.WriteRecord(previous, false) // at worst, cursors become stale
	}
	return err
}

// CheckNoOtherWriter refuses to rename over a file that others would go on writing.
// Commit calls it too.
func (r *Replacement) CheckNoOtherWriter(ctx context.Context) error {
	tx := r.tx
	record, err := tx.ReadRecord()
	if err != nil {
		return err
	}
	if record.IsWrittenThroughOtherLink(tx.Version) {
		return fmt.Errorf("%w: the log is also written through another of its %d hard links, and a rewrite would separate them; "+
			"replace that link with a symbolic link", agentstorage.ErrLocked, tx.Version.Links)
	}
	tx.CloseAppendFile()
	// Our other processes close their descriptors within disk.DescriptorLifetime.
	deadline := time.Now().Add(min(20*disk.DescriptorLifetime, max(tx.file.LockTimeout, 2*disk.DescriptorLifetime)))
	for disk.IsOpenForWriting(tx.Path) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: another program has the file open for writing, and its later entries would be lost; stop it and try again",
				agentstorage.ErrLocked)
		}
		if err := syncutil.Sleep(ctx, disk.PollInterval); err != nil {
			return err
		}
	}
	return nil
}

// removeEntryCopies deletes the side files that can hold bytes of the log's entries.
func (tx *Tx) removeEntryCopies() error {
	if err := disk.Remove(tx.Path + DamagedSuffix); err != nil {
		return err
	}
	return RemoveCheckpoint(tx.Path)
}

// RemoveCheckpoint deletes the checkpoint of the log at a resolved path. It retries
// while another handle, which adds at most a few files, is writing the checkpoint.
func RemoveCheckpoint(logPath string) (err error) {
	const maxAttempts = 10
	for range maxAttempts {
		err = os.RemoveAll(logPath + CheckpointSuffix)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return err
}

// Remove deletes the log and its side files, and reports whether there was a log.
// Unless idleSince is zero, it keeps one that was modified since then, or is foreign.
func (f *File) Remove(ctx context.Context, idleSince time.Time) (bool, error) {
	if f.IsAbsent() {
		return false, nil
	}
	// Taking the lock of a foreign log could block its program.
	if !idleSince.IsZero() && IsForeign(f.path) {
		return false, f.refuseForeignLog(idleSince)
	}
	tx, err := f.BeginWrite(ctx)
	if err != nil {
		return false, f.WrapError("remove", err)
	}
	defer tx.Close()
	exists := tx.Version.Exists()
	if exists && !idleSince.IsZero() && !time.Unix(0, tx.Version.Modified).Before(idleSince) {
		return false, nil
	}
	if err := tx.removeLog(); err != nil {
		return false, f.WrapError("remove", err)
	}
	_ = RemoveCheckpoint(tx.Path) // again, as in Replacement.Commit
	err = tx.removeRemainingFiles()
	if err != nil && exists { // a power cut could restore the log
		err = fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	return exists, f.WrapError("remove", err)
}

// refuseForeignLog returns no error for a log that is too recent to remove anyway,
// which includes one whose first append is in progress.
func (f *File) refuseForeignLog(idleSince time.Time) error {
	version, err := f.Stat()
	if err == nil && version.Exists() && time.Unix(0, version.Modified).Before(idleSince) {
		err = driver.ErrForeignLog
	}
	return f.WrapError("remove", err)
}

// removeLog deletes the log last, so that after a failure it can still be found.
func (tx *Tx) removeLog() error {
	tx.CloseAppendFile()
	tx.releaseLinkLock()
	if err := tx.removeEntryCopies(); err != nil {
		return err
	}
	for _, suffix := range []string{disk.StagingSuffix, MetadataSuffix + disk.StagingSuffix, ""} {
		if err := disk.Remove(tx.Path + suffix); err != nil {
			return err
		}
	}
	tx.Version = disk.FileVersion{}
	return nil
}

func (tx *Tx) removeRemainingFiles() error {
	if err := tx.RemoveOrphanMetadata(); err != nil {
		return err
	}
	err := tx.lock.UnlockAndRemove()
	tx.lock = disk.Lock{}
	disk.NotifyChange(tx.file.path)
	if err != nil {
		return err
	}
	if err := tx.SyncDirectory(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
