package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// CanRemoveOpenFiles reports whether a file that is open can be removed or renamed
// over. Go opens files without FILE_SHARE_DELETE.
const CanRemoveOpenFiles = false

var (
	errWouldBlock  error = windows.ERROR_LOCK_VIOLATION
	errIsDirectory error = syscall.EISDIR
)

func openFile(path string, flag int) (file *os.File, err error) {
	err = retryWhileInUse(func() error {
		file, err = os.OpenFile(path, flag, FileMode)
		return err
	})
	return file, err
}

// truncateFile uses the name, since a handle opened for appending lacks FILE_WRITE_DATA.
func truncateFile(file *os.File, size int64) error { return os.Truncate(file.Name(), size) }

// renameFile asks for MOVEFILE_WRITE_THROUGH, as there is no fsync of a directory.
func renameFile(from, to string) error {
	fromName, fromErr := windows.UTF16PtrFromString(from)
	toName, toErr := windows.UTF16PtrFromString(to)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = retryWhileInUse(func() error {
			return windows.MoveFileEx(fromName, toName, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
		})
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// retryWhileInUse retries a change that Windows refuses while a reader or a virus
// scanner has the file open, or while its deletion is pending.
func retryWhileInUse(change func() error) error {
	// Frequent attempts are needed to find a gap between busy readers.
	const maxAttempts = 1000
	backoff := syncutil.Backoff{Initial: time.Millisecond, Max: 8 * time.Millisecond}
	for attempt := 1; ; attempt++ {
		err := change()
		isInUse := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !isInUse || attempt == maxAttempts {
			return err
		}
		time.Sleep(backoff.NextDelay())
	}
}

// newLockRange returns the position of the locked byte. Windows refuses reads and
// writes of a locked range through other handles, so it is far beyond any content,
// which LockFileEx permits.
func newLockRange() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: lockOffset >> 32} }

const lockOffset = 1 << 62

func lockFile(file *os.File, isExclusive, shouldBlock bool) error {
	var flags uint32
	if isExclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	if !shouldBlock {
		flags |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, newLockRange())
	if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

func unlockFile(file *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, newLockRange()) // closing the handle unlocks too
}

func syncData(file *os.File) error { return file.Sync() }

// syncDirectory does nothing: Windows has no fsync of a directory, and NTFS journals names.
func syncDirectory(string) error { return nil }

func makeAbsolute(path string) (string, error) { return filepath.Abs(path) }

// setModified uses the handle. A time that is set by name is overwritten when a
// handle that has written is closed.
func setModified(file *os.File, unixNano int64) error {
	modified := windows.NsecToFiletime(unixNano)
	return windows.SetFileTime(windows.Handle(file.Fd()), nil, nil, &modified)
}

func openHandle(path string, access, shareMode, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return windows.InvalidHandle, err
	}
	return windows.CreateFile(name, access, shareMode, nil, windows.OPEN_EXISTING, flags, 0)
}

// statPath opens the file, since only a handle gives its index and its current size.
func statPath(path string, followLink bool) (version FileVersion, isRegular bool, err error) {
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	if !followLink && isSymlink(path) {
		return FileVersion{}, false, nil
	}
	var handle windows.Handle
	err = retryWhileInUse(func() error {
		handle, err = openHandle(path, windows.FILE_READ_ATTRIBUTES, shareAll, windows.FILE_FLAG_BACKUP_SEMANTICS)
		return err
	})
	if err != nil {
		return FileVersion{}, false, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // nothing was written
	return statHandle(handle, path)
}

func statFile(file *os.File) (version FileVersion, isRegular bool, err error) {
	return statHandle(windows.Handle(file.Fd()), file.Name())
}

// fileBasicInfo is FILE_BASIC_INFO, which x/sys lacks.
type fileBasicInfo struct {
	_                                                       [0]int64 // the times are LARGE_INTEGERs, and the kernel refuses a misaligned buffer
	creationTime, lastAccessTime, lastWriteTime, changeTime windows.Filetime
	attributes, _                                           uint32
}

func statHandle(handle windows.Handle, path string) (FileVersion, bool, error) {
	fileType, err := windows.GetFileType(handle)
	if err == nil && fileType != windows.FILE_TYPE_DISK {
		return FileVersion{}, false, nil
	}
	var (
		info  windows.ByHandleFileInformation
		basic fileBasicInfo
	)
	err = errors.Join(windows.GetFileInformationByHandle(handle, &info),
		windows.GetFileInformationByHandleEx(handle, windows.FileBasicInfo, (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic))))
	if err != nil {
		return FileVersion{}, false, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return FileVersion{
		ID:       uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
		Size:     int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow),
		Modified: info.LastWriteTime.Nanoseconds(),
		Changed:  basic.changeTime.Nanoseconds(),
		Links:    info.NumberOfLinks,
	}, info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY == 0, nil
}

// IsOpenForWriting reports whether any process, this one included, has the file at
// path open for writing. An open without FILE_SHARE_WRITE fails exactly then.
func IsOpenForWriting(path string) bool {
	handle, err := openHandle(path, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE, 0)
	if err == nil {
		_ = windows.CloseHandle(handle) // nothing was written
	}
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION)
}

// InheritOwner does nothing: a new file inherits the access rules of its directory.
func InheritOwner(string) {}

func inheritAccess(*os.File, string, bool) {}

func copyOwner(*os.File, fs.FileInfo) {}
