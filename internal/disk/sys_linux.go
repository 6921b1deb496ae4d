package disk

import (
	"errors"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func syncData(file *os.File) error {
	err := retryInterrupted(func() error { return unix.Fdatasync(int(file.Fd())) })
	if err != nil {
		return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
	}
	return nil
}

// setModified is futimens, which x/sys has only to the microsecond.
func setModified(file *os.File, unixNano int64) error {
	times := [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(unixNano)}
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, file.Fd(), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return &fs.PathError{Op: "chtimes", Path: file.Name(), Err: errno}
	}
	return nil
}

// IsOpenForWriting reports whether any process, this one included, is known to have
// the file at path open for writing. The kernel refuses a read lease exactly then.
// Only the file's owner and root may ask.
func IsOpenForWriting(path string) bool {
	file, err := Open(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	descriptor := file.osFile.Fd()
	_, err = unix.FcntlInt(descriptor, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(descriptor, unix.F_SETLEASE, unix.F_UNLCK) // closing releases it too
	}
	return errors.Is(err, unix.EAGAIN) && !isNetworkFileSystem(int(descriptor))
}

// isNetworkFileSystem reports a file system that also refuses a lease for lack of a
// delegation from its server.
func isNetworkFileSystem(descriptor int) bool {
	var info unix.Statfs_t
	if unix.Fstatfs(descriptor, &info) != nil {
		return false
	}
	kind := uint32(info.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}
