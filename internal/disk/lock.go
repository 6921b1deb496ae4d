package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// LockSuffix is added to the path of a file to name its lock file.
const LockSuffix = ".lock"

// ErrLockIsDirectory reports the lock of a program that locks with mkdir, as
// Claude Code and proper-lockfile do.
var ErrLockIsDirectory = errors.New("the lock is a directory")

// A Locker takes advisory locks on files. The system releases the locks of a
// process that dies, so none needs cleaning up.
type Locker struct {
	timeout      time.Duration
	lastCallTime atomic.Int64 // in Unix nanoseconds
}

// NewLocker returns a Locker that waits at most timeout for a lock.
func NewLocker(timeout time.Duration) *Locker { return &Locker{timeout: timeout} }

// A Lock is a held lock. Within a process, it excludes even other shared locks.
type Lock struct {
	// Version is that of the lock file when the lock was acquired.
	Version FileVersion
	// IsCreated reports that acquiring the lock created its file.
	IsCreated bool
	slot      *lockSlot
}

// A lockRequest is one call to acquire a lock.
type lockRequest struct {
	path        string
	isExclusive bool
	mayCreate   bool
	shouldPool  bool
	timeout     time.Duration
	timer       *time.Timer // started by the first wait
}

// newRequest pools descriptors only if the previous call would have left them open
// for this one. A log that is used once then costs no timer, and no slot of the pool.
func (l *Locker) newRequest(path string, isExclusive bool) lockRequest {
	now := time.Now().UnixNano()
	idleTime := time.Duration(now - l.lastCallTime.Swap(now))
	return lockRequest{path: path, isExclusive: isExclusive, shouldPool: idleTime < DescriptorLifetime, timeout: l.timeout}
}

// Exclusive locks path against every other holder, creating the file and its
// directory. If path is a directory, it waits for that to be removed.
func (l *Locker) Exclusive(ctx context.Context, path string) (Lock, error) {
	request := l.newRequest(path, true)
	request.mayCreate = true
	return request.acquire(ctx)
}

// Shared locks path against writers. It creates nothing, and returns
// fs.ErrNotExist or [ErrLockIsDirectory] if there is no file to lock.
func (l *Locker) Shared(ctx context.Context, path string) (Lock, error) {
	return l.LockExisting(ctx, path, false)
}

// LockExisting locks the file at path without opening it for writing.
func (l *Locker) LockExisting(ctx context.Context, path string, isExclusive bool) (Lock, error) {
	request := l.newRequest(path, isExclusive)
	return request.acquire(ctx)
}

func (r *lockRequest) acquire(ctx context.Context) (Lock, error) {
	defer func() {
		if r.timer != nil {
			r.timer.Stop()
		}
	}()
	for {
		lock, err := r.acquireFile(ctx)
		if !r.mayCreate || !errors.Is(err, ErrLockIsDirectory) {
			return lock, err
		}
		// The slot is free during this wait, so that readers can proceed.
		if err := r.waitForDirectoryLock(ctx); err != nil {
			return Lock{}, err
		}
	}
}

func (r *lockRequest) acquireFile(ctx context.Context) (Lock, error) {
	slot, err := acquireSlot(ctx, r)
	if err != nil {
		return Lock{}, err
	}
	slot.shouldPool = r.shouldPool
	for {
		isCreated, err := r.openLockFile(slot)
		if err != nil {
			slot.release()
			return Lock{}, err
		}
		if err := r.lockOrReleaseSlot(ctx, slot); err != nil {
			return Lock{}, err
		}
		// A lock on a file that has been deleted excludes nobody.
		version, err := Stat(r.path)
		if err == nil && version.Exists() && version.ID == slot.lockID {
			return Lock{Version: version, IsCreated: isCreated, slot: slot}, nil
		}
		unlockFile(slot.lockFile.osFile)
		slot.closeFiles()
		if err != nil && !errors.Is(err, ErrNotRegular) {
			slot.release()
			return Lock{}, err
		}
	}
}

// openLockFile leaves slot with a descriptor that suits the request.
func (r *lockRequest) openLockFile(slot *lockSlot) (isCreated bool, err error) {
	if slot.lockFile.IsOpen() && (slot.isWritable || !r.mayCreate) {
		return false, nil
	}
	slot.closeFiles()
	var file File
	if r.mayCreate {
		file, isCreated, err = openOrCreateLockFile(r.path)
	}
	isWritable := file.IsOpen()
	// Locking needs only read access.
	if !r.mayCreate || errors.Is(err, fs.ErrPermission) && fileExists(r.path) {
		file, err = Open(r.path, os.O_RDONLY)
	}
	var version FileVersion
	if err == nil {
		version, err = file.Version()
	}
	if err == nil {
		slot.lockFile, slot.lockID, slot.isWritable = file, version.ID, isWritable
		return isCreated, nil
	}
	file.Close()
	if errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if errors.Is(err, errIsDirectory) || errors.Is(err, ErrNotRegular) || isDirectory(r.path) {
		return false, ErrLockIsDirectory
	}
	return false, err
}

func openOrCreateLockFile(path string) (file File, isCreated bool, err error) {
	const maxAttempts = 100 // another process may keep removing the file or its directory
	mainPath := strings.TrimSuffix(path, LockSuffix)
	for range maxAttempts {
		file, err = Open(path, os.O_RDWR)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, false, err
		}
		file, err = OpenSideFile(mainPath, path[len(mainPath):], os.O_RDWR|os.O_CREATE|os.O_EXCL)
		if errors.Is(err, fs.ErrNotExist) {
			err = MkdirAll(Dir(path))
			if err == nil {
				err = fs.ErrNotExist
			}
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return file, err == nil, err
		}
	}
	return File{}, false, err
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (r *lockRequest) waitForDirectoryLock(ctx context.Context) error {
	select {
	case <-r.startTimer():
		return fmt.Errorf("%w: %s is another program's lock directory, and remained for LockTimeout (%v); if that program has exited, remove it",
			base.ErrLocked, r.path, r.timeout)
	default:
		return syncutil.Sleep(ctx, PollInterval)
	}
}

// lockOrReleaseSlot locks the slot's file. After an error the slot has been
// released, or will be by the goroutine that is still blocked on the lock.
func (r *lockRequest) lockOrReleaseSlot(ctx context.Context, slot *lockSlot) error {
	file, isExclusive := slot.lockFile.osFile, r.isExclusive
	err := lockFile(file, isExclusive, false)
	if !errors.Is(err, errWouldBlock) {
		return slot.releaseOnError(err)
	}
	// The holder may be checking that no other process has the data file open.
	slot.closeDataFile()
	// Blocking lets the kernel queue the processes, where polling would starve some.
	result, abandoned := make(chan error), make(chan struct{})
	go func() {
		select {
		case result <- lockFile(file, isExclusive, true):
		case <-abandoned:
			Lock{slot: slot}.Unlock()
		}
	}()
	select {
	case err := <-result:
		return slot.releaseOnError(err)
	case <-ctx.Done():
		err = ctx.Err()
	case <-r.startTimer():
		err = r.newTimeoutError()
	}
	close(abandoned)
	return err
}

func (r *lockRequest) startTimer() <-chan time.Time {
	if r.timer == nil {
		r.timer = time.NewTimer(r.timeout)
	}
	return r.timer.C
}

func (r *lockRequest) newTimeoutError() error {
	return fmt.Errorf("%w: %s not acquired within LockTimeout (%v); look for a stuck process that holds it",
		base.ErrLocked, r.path, r.timeout)
}

// IsHeld reports whether l came from a successful call.
func (l Lock) IsHeld() bool { return l.slot != nil }

// File returns the lock file, which the caller must not close.
func (l Lock) File() File { return l.slot.lockFile }

// WritableFile is File, or fs.ErrPermission if that could only be opened for reading.
func (l Lock) WritableFile() (File, error) {
	if !l.slot.isWritable {
		return File{}, &fs.PathError{Op: "write", Path: l.slot.path, Err: fs.ErrPermission}
	}
	return l.slot.lockFile, nil
}

// DataFile returns the descriptor that KeepDataFile stored, if it is still open
// and its file has that ID. An open descriptor keeps an inode number from reuse.
func (l Lock) DataFile(id uint64) File {
	if l.slot.dataID != id {
		l.slot.closeDataFile()
	}
	return l.slot.dataFile
}

// KeepDataFile stores the descriptor of the file that the lock guards, for this and
// later holders, and closes the previous one. The zero File stores none.
func (l Lock) KeepDataFile(file File, id uint64) {
	l.slot.closeDataFile()
	l.slot.dataFile, l.slot.dataID = file, id
}

// ForgetDataFile leaves the descriptor that KeepDataFile stored for its caller to close.
func (l Lock) ForgetDataFile() { l.slot.dataFile = File{} }

// Unlock releases the lock.
func (l Lock) Unlock() {
	unlockFile(l.slot.lockFile.osFile)
	l.slot.release()
}

// UnlockAndRemove deletes the lock file and releases the lock, which must be
// exclusive. Processes that were waiting for it start again on a new file.
func (l Lock) UnlockAndRemove() (err error) {
	defer l.slot.release()
	if CanRemoveOpenFiles {
		err = Remove(l.slot.path)
	}
	unlockFile(l.slot.lockFile.osFile)
	l.slot.closeFiles()
	if !CanRemoveOpenFiles {
		_ = os.Remove(l.slot.path) // fails exactly when another process has it open
	}
	return err
}
