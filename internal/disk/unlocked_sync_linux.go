package disk

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// HasUnlockedSync reports whether this system can have a file that [File.SupportsUnlockedSync].
const HasUnlockedSync = true

// A pending sync locks one byte, far from any range that another program would.
const (
	// pendingSyncOffset is added to the offset of a write.
	pendingSyncOffset = 1 << 62
	// readerSyncOffset is added to the monotonic time at which a reader begins its fsync.
	readerSyncOffset = pendingSyncOffset + 1<<61
)

// SupportsUnlockedSync reports whether f is on a local file system that reports
// writeback errors to every descriptor.
func (f File) SupportsUnlockedSync() bool {
	var info unix.Statfs_t
	if unix.Fstatfs(int(f.osFile.Fd()), &info) != nil {
		return false
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return true
	}
	return false
}

// BeginPendingSync announces a write at offset whose fsync will be unlocked. It reports
// false if that is not possible, as for a user who could not set the failure flag.
func (f File) BeginPendingSync(offset int64) bool {
	var info unix.Stat_t
	if unix.Fstat(int(f.osFile.Fd()), &info) != nil {
		return false
	}
	if user := os.Geteuid(); user != 0 && user != int(info.Uid) {
		return false
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: pendingSyncOffset + offset, Len: 1}
	return unix.FcntlFlock(f.osFile.Fd(), unix.F_OFD_SETLK, &lock) == nil
}

// BeginReaderSync announces the fsync of a caller that writes nothing. It can be the only one
// to learn that the bytes of a killed writer were lost.
func (f File) BeginReaderSync() {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: readerSyncOffset + readMonotonicClock(), Len: 1}
	_ = unix.FcntlFlock(f.osFile.Fd(), unix.F_OFD_SETLK, &lock) // only another program's lock refuses it
}

// readMonotonicClock returns nanoseconds that processes can compare.
func readMonotonicClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every Linux has this clock
	return now.Nano()
}

// endPendingSync does not rely on Close, since a child process shares the descriptor until it execs.
func (f File) endPendingSync() {
	lock := unix.Flock_t{Type: unix.F_UNLCK, Start: pendingSyncOffset}
	_ = unix.FcntlFlock(f.osFile.Fd(), unix.F_OFD_SETLK, &lock) // fails only on a closed descriptor
}

// hasPendingSync considers the writers of the bytes before end, and the readers that began
// by readerCutoff. Later ones could keep the caller waiting indefinitely.
func (f File) hasPendingSync(end, readerCutoff int64) (bool, error) {
	for _, lock := range [...]unix.Flock_t{
		{Type: unix.F_RDLCK, Start: pendingSyncOffset, Len: max(end, 1)},
		{Type: unix.F_WRLCK, Start: readerSyncOffset, Len: readerCutoff + 1},
	} {
		if err := unix.FcntlFlock(f.osFile.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
			return false, &fs.PathError{Op: "fcntl", Path: f.osFile.Name(), Err: err}
		}
		// Another program's lock on the whole file starts earlier.
		if lock.Type != unix.F_UNLCK && lock.Start >= pendingSyncOffset {
			return true, nil
		}
	}
	return false, nil
}

func (f File) setFailureFlag() {
	info, err := f.osFile.Stat()
	if err == nil {
		_ = f.osFile.Chmod(info.Mode() | fs.ModeSticky) // the owner is refused only once the file system takes no writes
	}
}

// sleepBriefly avoids time.Sleep, which an idle runtime rounds up to a millisecond.
func sleepBriefly() {
	duration := unix.NsecToTimespec(int64(10 * time.Microsecond))
	_ = unix.Nanosleep(&duration, nil) // an interrupted sleep is only shorter
}
