package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// durableDirectories holds directories whose own names are known to be durable.
// Forgetting one costs an fsync of its parent.
var durableDirectories = directorySet{paths: map[string]bool{}}

type directorySet struct {
	mutex sync.Mutex
	paths map[string]bool
}

func (s *directorySet) contains(path string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.paths[path]
}

func (s *directorySet) setMember(path string, isMember bool) {
	const maxPaths = 1024
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.paths) >= maxPaths {
		clear(s.paths)
	}
	s.paths[path] = isMember
}

// SyncDir makes the names in a directory durable, and the path to it: the process
// that created the directory may have died before the fsync of its parent.
func SyncDir(directory string) error {
	if err := injectFault(Event{Op: OpSyncDir, Path: directory}); err != nil {
		return err
	}
	if err := syncDirectory(directory); err != nil {
		return err
	}
	if durableDirectories.contains(directory) {
		return nil
	}
	info, err := os.Lstat(directory)
	if err != nil {
		return err
	}
	// MkdirAll creates only directories with DirMode, and only in a parent that it can open.
	if parent := Dir(directory); info.Mode().Perm() == DirMode && parent != directory {
		err := SyncDir(parent)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	durableDirectories.setMember(directory, true)
	return nil
}

// MkdirAll durably creates directory and its parents, as [InheritOwner] describes.
func MkdirAll(directory string) error {
	if _, err := os.Stat(directory); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := Dir(directory)
	if parent != directory {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := injectFault(Event{Op: OpMkdir, Path: directory}); err != nil {
		return err
	}
	durableDirectories.setMember(directory, false)
	err := os.Mkdir(directory, DirMode)
	switch {
	case err == nil:
		InheritOwner(directory)
	case isSymlink(directory):
		return fmt.Errorf("%s is a link to a directory that does not exist", directory)
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	return SyncDir(parent)
}

// MkdirBeside creates the directory mainPath+suffix if it is missing, with the access of
// [OpenSideFile]. It does not fsync, and creates no parent.
func MkdirBeside(mainPath, suffix string) error {
	err := os.Mkdir(mainPath+suffix, DirMode)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	directory, err := os.Open(mainPath + suffix)
	if err != nil {
		return err
	}
	inheritAccess(directory, mainPath, true)
	return directory.Close()
}

func isSymlink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}
