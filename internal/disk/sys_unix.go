//go:build unix

package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// CanRemoveOpenFiles reports whether a file that is open can be removed or renamed over.
const CanRemoveOpenFiles = true

var (
	errWouldBlock  error = unix.EWOULDBLOCK
	errIsDirectory error = unix.EISDIR
)

// openFile sets O_NONBLOCK so that a pipe does not block the open. It has no effect
// on a regular file, and saves os.OpenFile four calls that set and unset it.
func openFile(path string, flag int) (*os.File, error) {
	return os.OpenFile(path, flag|unix.O_NONBLOCK, FileMode)
}

func truncateFile(file *os.File, size int64) error { return file.Truncate(size) }

func renameFile(from, to string) error { return os.Rename(from, to) }

func retryWhileInUse(change func() error) error { return change() }

func retryInterrupted(call func() error) error {
	for {
		err := call()
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func lockFile(file *os.File, isExclusive, shouldBlock bool) error {
	operation := unix.LOCK_SH
	if isExclusive {
		operation = unix.LOCK_EX
	}
	if !shouldBlock {
		operation |= unix.LOCK_NB
	}
	err := retryInterrupted(func() error { return unix.Flock(int(file.Fd()), operation) })
	if err != nil {
		return &fs.PathError{Op: "flock", Path: file.Name(), Err: err}
	}
	return nil
}

func unlockFile(file *os.File) {
	_ = retryInterrupted(func() error { return unix.Flock(int(file.Fd()), unix.LOCK_UN) }) // fails only on a closed descriptor
}

func syncDirectory(path string) error {
	directory, err := Open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer directory.Close()
	err = directory.osFile.Sync()
	// Some network and FUSE file systems cannot fsync a directory.
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// makeAbsolute does not clean the path, which is wrong for "link/..".
func makeAbsolute(path string) (string, error) {
	if path[0] == '/' {
		return path, nil
	}
	workingDirectory, err := os.Getwd()
	return workingDirectory + "/" + path, err
}

// statPath is os.Stat without its allocations, since it is all that most reads do.
func statPath(path string, followLink bool) (version FileVersion, isRegular bool, err error) {
	var info unix.Stat_t
	err = retryInterrupted(func() error {
		if followLink {
			return unix.Stat(path, &info)
		}
		return unix.Lstat(path, &info)
	})
	return convertStat(&info, path, err)
}

func statFile(file *os.File) (version FileVersion, isRegular bool, err error) {
	var info unix.Stat_t
	err = retryInterrupted(func() error { return unix.Fstat(int(file.Fd()), &info) })
	return convertStat(&info, file.Name(), err)
}

func convertStat(info *unix.Stat_t, path string, err error) (FileVersion, bool, error) {
	if err != nil {
		return FileVersion{}, false, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	version := FileVersion{ID: info.Ino, Size: info.Size, Modified: info.Mtim.Nano(), Changed: info.Ctim.Nano(), Links: uint32(info.Nlink)}
	version.HasFailedSync = info.Mode&unix.S_ISVTX != 0
	return version, info.Mode&unix.S_IFMT == unix.S_IFREG, nil
}
