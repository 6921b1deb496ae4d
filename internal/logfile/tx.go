package logfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/agentstorage/agentstorage/internal/disk"
)

// A Tx is access to a log under its lock.
type Tx struct {
	// Path is the log's, with symbolic links followed.
	Path string
	// Version is the log's when the lock was acquired.
	Version disk.FileVersion
	// LockVersion is the lock file's, and zero for a reader without the lock. Its
	// Size follows the transaction's own writes.
	LockVersion disk.FileVersion

	file           *File
	lockPath       string
	lock, linkLock disk.Lock
	isWritable     bool
	storedRecord   []byte // what this transaction last wrote to the lock file
	// replacedFile keeps the rename from freeing the old log's blocks while readers wait for the lock.
	replacedFile disk.File
	// hasUnreadableHistory is set for a reader that may not open a lock file with a WriteHistory.
	hasUnreadableHistory bool
}

// BeginWrite acquires the exclusive lock. The caller must close the transaction.
func (f *File) BeginWrite(ctx context.Context) (*Tx, error) {
	tx := &Tx{file: f, isWritable: true}
	if err := tx.acquireLocks(ctx); err != nil {
		tx.Close()
		return nil, err
	}
	return tx, nil
}

func (tx *Tx) acquireLocks(ctx context.Context) (err error) {
	locker := tx.file.locker
	tx.Path, tx.lockPath, err = tx.file.resolvePaths()
	if err != nil {
		return err
	}
	if tx.isWritable {
		tx.lock, err = locker.Exclusive(ctx, tx.lockPath)
	} else {
		tx.lock, err = locker.Shared(ctx, tx.lockPath)
	}
	if err != nil {
		return err
	}
	tx.LockVersion = tx.lock.Version
	tx.Version, err = disk.Lstat(tx.Path)
	if errors.Is(err, disk.ErrNotRegular) {
		return tx.retryThroughLink(ctx)
	}
	if err != nil || tx.Version.Links <= 1 {
		return err
	}
	// Each hard link has its own lock file, so writers meet on the log itself.
	tx.linkLock, err = locker.LockExisting(ctx, tx.Path, tx.isWritable)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	tx.Version, err = disk.Lstat(tx.Path)
	return err
}

// retryThroughLink handles a log that has been replaced by a symbolic link.
func (tx *Tx) retryThroughLink(ctx context.Context) error {
	if _, err := disk.Stat(tx.Path); err != nil {
		return err
	}
	tx.Close()
	tx.file.isDirect.Store(false)
	return tx.acquireLocks(ctx)
}

// Close releases the lock. It removes a lock file that the transaction created and
// left empty, which would block programs that lock the same name with mkdir.
func (tx *Tx) Close() {
	defer tx.replacedFile.Close()
	tx.releaseLinkLock()
	switch {
	case !tx.lock.IsHeld():
		return
	case tx.lock.IsCreated && tx.LockVersion.Size == 0:
		_ = tx.lock.UnlockAndRemove() // an empty lock file is valid
	default:
		tx.lock.Unlock()
	}
	tx.lock = disk.Lock{}
	if tx.isWritable {
		disk.NotifyChange(tx.file.path)
	}
}

// CloseAndKeepAppendFile is Close, but the descriptor from OpenForAppend passes to the
// caller, who must close it.
func (tx *Tx) CloseAndKeepAppendFile() {
	tx.lock.ForgetDataFile()
	tx.Close()
}

func (tx *Tx) releaseLinkLock() {
	if tx.linkLock.IsHeld() {
		tx.linkLock.Unlock()
		tx.linkLock = disk.Lock{}
	}
}

// View calls read while no writer of ours is active. It creates nothing, so where
// there is no lock to take, it calls read again if a writer has appeared.
func (f *File) View(ctx context.Context, read func(*Tx) error) error {
	tx := &Tx{file: f}
	defer tx.Close()
	for ctx.Err() == nil {
		lockErr := tx.acquireLocks(ctx)
		if lockErr == nil {
			return read(tx)
		}
		isUnavailable := errors.Is(lockErr, fs.ErrNotExist) || errors.Is(lockErr, fs.ErrPermission) || errors.Is(lockErr, disk.ErrLockIsDirectory)
		if !isUnavailable || tx.lock.IsHeld() {
			return lockErr
		}
		isConsistent, err := tx.viewUnlocked(lockErr, read)
		if isConsistent {
			return err
		}
	}
	return ctx.Err()
}

func (tx *Tx) viewUnlocked(lockErr error, read func(*Tx) error) (isConsistent bool, err error) {
	before, err := statLockFile(tx.lockPath)
	switch {
	case err != nil:
		return true, err
	case before.Exists() && !errors.Is(lockErr, fs.ErrPermission):
		return false, nil
	case hasBatch(before.Size):
		return true, fmt.Errorf("an append is unfinished; to read now, make the lock file readable too: %w", lockErr)
	}
	tx.hasUnreadableHistory = before.Size > headerSize
	tx.Version, err = disk.Stat(tx.Path)
	if err != nil {
		return true, err
	}
	err = read(tx)
	after, statErr := statLockFile(tx.lockPath)
	if statErr != nil {
		return true, statErr
	}
	return after == before, err
}

// statLockFile treats another program's lock directory as a missing file.
func statLockFile(path string) (disk.FileVersion, error) {
	version, err := disk.Stat(path)
	if errors.Is(err, disk.ErrNotRegular) {
		return disk.FileVersion{}, nil
	}
	return version, err
}

// OpenForAppend returns a descriptor of the log, which must exist unless create is
// set. It stays open for later transactions, so the caller must not close it.
func (tx *Tx) OpenForAppend(create bool) (disk.File, error) {
	flag := os.O_RDWR | os.O_APPEND
	if create {
		flag |= os.O_CREATE | os.O_EXCL
	} else if file := tx.lock.DataFile(tx.Version.ID); file.IsOpen() {
		return file, nil
	}
	file, err := disk.Open(tx.Path, flag)
	if err != nil {
		return disk.File{}, err
	}
	tx.Version, err = file.Version()
	if err != nil {
		file.Close()
		return disk.File{}, err
	}
	tx.lock.KeepDataFile(file, tx.Version.ID)
	return file, nil
}

// CloseAppendFile closes the descriptor that OpenForAppend keeps.
func (tx *Tx) CloseAppendFile() { tx.lock.KeepDataFile(disk.File{}, 0) }

// SyncDirectory makes the names of the log and its side files durable, unless NoSync is set.
func (tx *Tx) SyncDirectory() error {
	if tx.file.NoSync {
		return nil
	}
	return disk.SyncDir(disk.Dir(tx.Path))
}

// Quarantine durably appends what fill writes to the side file for corrupt bytes.
func (tx *Tx) Quarantine(fill func(io.Writer) error) error {
	file, err := disk.OpenSideFile(tx.Path, DamagedSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := fill(file); err != nil || tx.file.NoSync {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return tx.SyncDirectory()
}
