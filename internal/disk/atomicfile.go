package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/agentstorage/agentstorage/internal/base"
)

// StagingSuffix names the file in which a replacement is written. The name is
// fixed, so crashes leave at most one.
const StagingSuffix = ".rewrite"

// An AtomicFile is the staged next content of a file. Its writer must hold that file's lock.
type AtomicFile struct {
	File
	path      string
	durable   bool
	staged    FileVersion // set by Finish
	isRenamed bool
}

// NewAtomicFile starts a replacement for path that keeps its mode and, if
// permitted, its owner. The caller must call Discard, whether or not it commits.
func NewAtomicFile(path string, durable bool) (*AtomicFile, error) {
	return NewAtomicSideFile(path, "", durable)
}

// NewAtomicSideFile is [NewAtomicFile] for mainPath+suffix. If that file does not
// exist yet, it gets its owner as with [OpenSideFile].
func NewAtomicSideFile(mainPath, suffix string, durable bool) (*AtomicFile, error) {
	path := mainPath + suffix
	replaced, statErr := os.Stat(path)
	if statErr == nil && replaced.Mode().Perm()&0o200 == 0 {
		// A rename checks only the directory, and would replace a write-protected file.
		probe, err := Open(path, os.O_WRONLY)
		if err != nil {
			return nil, err
		}
		probe.Close()
	}
	file, err := createStagingFile(mainPath, suffix+StagingSuffix)
	if err != nil {
		return nil, err
	}
	staging := &AtomicFile{File: file, path: path, durable: durable}
	if statErr != nil {
		return staging, nil //nolint:nilerr // there is no file whose mode to keep
	}
	copyOwner(file.osFile, replaced)
	err = file.osFile.Chmod(replaced.Mode().Perm())
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		staging.Discard()
		return nil, err
	}
	return staging, nil
}

// createStagingFile replaces a staging file that a crash left.
func createStagingFile(mainPath, suffix string) (File, error) {
	const flag = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := OpenSideFile(mainPath, suffix, flag)
	if !errors.Is(err, fs.ErrExist) {
		return file, err
	}
	if err := Remove(mainPath + suffix); err != nil {
		return File{}, err
	}
	return OpenSideFile(mainPath, suffix, flag)
}

// Finish ends the writing and returns the staging file's version. It does the
// slow part of Commit, for a caller that has a last check to make.
func (a *AtomicFile) Finish() (FileVersion, error) {
	a.Mark()
	if a.durable {
		if err := a.Sync(); err != nil {
			return FileVersion{}, err
		}
	}
	var err error
	a.staged, err = a.Version()
	return a.staged, err
}

// Commit renames the staging file over the target. After an error the target is
// unchanged, unless the error is ErrOutcomeUnknown.
func (a *AtomicFile) Commit() error {
	if !a.staged.Exists() {
		if _, err := a.Finish(); err != nil {
			return err
		}
	}
	if err := a.osFile.Close(); err != nil {
		return err
	}
	if err := injectFault(Event{Op: OpRename, Path: a.path + StagingSuffix, To: a.path}); err != nil {
		return err
	}
	if err := renameFile(a.path+StagingSuffix, a.path); err != nil {
		return err
	}
	a.isRenamed = true
	if !a.durable {
		return nil
	}
	if err := SyncDir(Dir(a.path)); err != nil {
		return fmt.Errorf("%w: %w; read before trying again", base.ErrOutcomeUnknown, err)
	}
	return nil
}

// CommittedVersion returns the version that Commit gave the target, which differs
// from that of Finish because a rename updates ctime. If another program has
// written the target since, the result matches no current version.
func (a *AtomicFile) CommittedVersion() FileVersion {
	current, err := Stat(a.path)
	expected := a.staged
	expected.Changed = current.Changed
	if err != nil || current != expected {
		return a.staged
	}
	return current
}

// Discard removes the staging file, unless it was committed.
func (a *AtomicFile) Discard() {
	if !a.isRenamed {
		a.Close()
		_ = Remove(a.path + StagingSuffix) // otherwise the next replacement removes it
	}
}
