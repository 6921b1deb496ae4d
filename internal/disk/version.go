package disk

import (
	"errors"
	"io/fs"
	"time"
)

// A FileVersion detects a change to a file with one stat. The zero FileVersion is
// that of a missing file.
//
// The kernel timestamps writes with a clock that ticks every few milliseconds, so
// two contents can share a version. Our writers therefore [File.Mark] a file with
// an mtime that the kernel would not assign, and readers check [FileVersion.Trusted].
type FileVersion struct {
	ID       uint64 // the inode number, or the file index on Windows
	Size     int64
	Modified int64  // mtime, in Unix nanoseconds
	Changed  int64  // ctime, which a program that restores mtime cannot restore
	Links    uint32 // the number of hard links
	// HasFailedSync is the failure flag that [File.SyncAndPublish] sets.
	HasFailedSync bool
}

const (
	// markNanoseconds is the part below a microsecond of a marked mtime. Windows stores hundreds.
	markNanoseconds = 700
	// mtimeTick exceeds one step of the kernel's clock on Linux and Windows.
	mtimeTick = 20 * time.Millisecond
	// coarseMtimeTick is one step on file systems that store whole seconds, such as FAT.
	coarseMtimeTick = 2 * time.Second
)

// ErrNotRegular reports a directory, device or pipe where a file is expected.
var ErrNotRegular = errors.New("not a regular file; give the path of a file")

// Stat returns the version of the regular file at path.
func Stat(path string) (FileVersion, error) { return requireRegular(statPath(path, true)) }

// Lstat is [Stat], but a symbolic link is [ErrNotRegular].
func Lstat(path string) (FileVersion, error) { return requireRegular(statPath(path, false)) }

// Version returns the version of an open file.
func (f File) Version() (FileVersion, error) { return requireRegular(statFile(f.osFile)) }

func requireRegular(version FileVersion, isRegular bool, err error) (FileVersion, error) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return FileVersion{}, nil
	case err == nil && !isRegular:
		return FileVersion{}, ErrNotRegular
	}
	return version, err
}

// StatDirectory returns the version of a directory, which changes with its names.
func StatDirectory(path string) (FileVersion, error) {
	version, _, err := statPath(path, true)
	return requireRegular(version, true, err)
}

// Exists reports whether there was a file.
func (v FileVersion) Exists() bool { return v != FileVersion{} }

// Hash returns a checksum of the version, for storing where the fields do not fit.
func (v FileVersion) Hash() uint32 {
	const multiplier = 0x9e3779b97f4a7c15 // odd, with evenly spread bits
	var hash uint64
	for _, field := range [...]uint64{v.ID, uint64(v.Size), uint64(v.Modified), uint64(v.Changed)} {
		hash = (hash ^ hash>>32 ^ field) * multiplier
	}
	return uint32(hash >> 32)
}

// Mark sets the file's mtime to now, such that any later write changes its version.
// Only the owner may do so; for others the file stays unmarked, which is slower
// and equally safe.
func (f File) Mark() { _ = f.SetModified(time.Now().UnixMicro()*1000 + markNanoseconds) }

// SetModified sets the file's mtime.
func (f File) SetModified(unixNano int64) error { return setModified(f.osFile, unixNano) }

// hasMark excludes an mtime that the kernel assigned, which equals ctime.
func (v FileVersion) hasMark() bool {
	return v.Modified%1000 == markNanoseconds && v.Modified != v.Changed
}

// Marked reports whether [File.Mark] was the last change to the file. A copy
// that preserves a marked mtime has a later ctime.
func (v FileVersion) Marked() bool {
	return v.hasMark() && time.Duration(v.Changed-v.Modified).Abs() < mtimeTick
}

// Age returns the time since the file's mtime.
func (v FileVersion) Age() time.Duration { return time.Since(time.Unix(0, v.Modified)) }

// Trusted reports whether any write from now on changes the version. Call it
// before reading the content that the version is to identify.
func (v FileVersion) Trusted() bool {
	if v.Modified%int64(time.Second) == 0 {
		return v.Age().Abs() > coarseMtimeTick
	}
	return v.hasMark() || v.Age().Abs() > mtimeTick
}
