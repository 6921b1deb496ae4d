// Package disk is the only package that writes, fsyncs, locks and watches files.
package disk

import (
	"errors"
	"io/fs"
	"os"
)

// New files and directories are private to their owner.
const (
	FileMode fs.FileMode = 0o600
	DirMode  fs.FileMode = 0o700
)

// A File is an open file whose changes pass the fault injection points. The
// zero File is not open.
type File struct{ osFile *os.File }

// Open is os.OpenFile. A file that it creates has [FileMode] and, if the
// process is root, the owner of its directory.
func Open(path string, flag int) (File, error) { return OpenSideFile(path, "", flag) }

// OpenSideFile opens mainPath+suffix. If it creates that file, whoever can write
// the file at mainPath can write it too; without one it acts as [Open] does.
func OpenSideFile(mainPath, suffix string, flag int) (File, error) {
	path := mainPath + suffix
	if flag&os.O_CREATE == 0 {
		file, err := openFile(path, flag)
		return File{file}, err
	}
	if err := injectFault(Event{Op: OpCreate, Path: path}); err != nil {
		return File{}, err
	}
	// O_EXCL ensures that only a new file changes owner, never the target of a link.
	file, err := openFile(path, flag|os.O_EXCL)
	if err == nil {
		inheritAccess(file, mainPath, suffix != "")
	} else if flag&os.O_EXCL == 0 && errors.Is(err, fs.ErrExist) {
		file, err = openFile(path, flag&^os.O_CREATE)
	}
	return File{file}, err
}

// IsOpen reports whether f came from a successful open.
func (f File) IsOpen() bool { return f.osFile != nil }

// ReadAt is os.File.ReadAt.
func (f File) ReadAt(buffer []byte, offset int64) (int, error) {
	return f.osFile.ReadAt(buffer, offset)
}

// Close closes the file. It returns no error, since Sync reports write failures.
func (f File) Close() {
	if f.osFile != nil {
		_ = f.osFile.Close()
	}
}

// Write is os.File.Write.
func (f File) Write(data []byte) (int, error) {
	if err := injectFault(Event{Op: OpWrite, Path: f.osFile.Name(), File: f.osFile, Data: data, Offset: -1}); err != nil {
		return 0, err
	}
	return f.osFile.Write(data)
}

// WriteAt writes all of data at offset.
func (f File) WriteAt(data []byte, offset int64) error {
	if err := injectFault(Event{Op: OpWrite, Path: f.osFile.Name(), File: f.osFile, Data: data, Offset: offset}); err != nil {
		return err
	}
	_, err := f.osFile.WriteAt(data, offset)
	return err
}

// Truncate is os.File.Truncate.
func (f File) Truncate(size int64) error {
	if err := injectFault(Event{Op: OpTruncate, Path: f.osFile.Name(), File: f.osFile, Offset: size}); err != nil {
		return err
	}
	return truncateFile(f.osFile, size)
}

// Sync makes the file's content and size durable.
func (f File) Sync() error {
	if err := injectFault(Event{Op: OpSync, Path: f.osFile.Name(), File: f.osFile}); err != nil {
		return err
	}
	return syncData(f.osFile)
}

// SyncMetadata is Sync that also makes the file's modification time durable.
func (f File) SyncMetadata() error {
	if err := injectFault(Event{Op: OpSync, Path: f.osFile.Name(), File: f.osFile}); err != nil {
		return err
	}
	return f.osFile.Sync()
}

// Remove deletes a file, if it exists.
func Remove(path string) error {
	if err := injectFault(Event{Op: OpRemove, Path: path}); err != nil {
		return err
	}
	err := retryWhileInUse(func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
