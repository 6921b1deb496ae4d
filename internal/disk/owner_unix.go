//go:build unix

package disk

import (
	"io/fs"
	"os"
	"syscall"
)

// InheritOwner gives a file or directory that root has just created the owner of
// its directory, who could not use it otherwise. For other users it does nothing.
func InheritOwner(path string) {
	if os.Geteuid() != 0 {
		return
	}
	parent, err := os.Stat(Dir(path))
	if err != nil {
		return
	}
	if user, group := getOwner(parent); user != 0 {
		_ = os.Lchown(path, user, group) // some file systems have no owners
	}
}

// inheritAccess keeps a new file from locking out the users of the file at
// mainPath or, if there is none, the owner of the directory.
func inheritAccess(file *os.File, mainPath string, isSideFile bool) {
	const sharedWrite = 0o022
	isRoot := os.Geteuid() == 0
	if isSideFile {
		main, err := os.Stat(mainPath)
		if err == nil {
			isShared := main.Mode()&sharedWrite != 0
			if user, _ := getOwner(main); isShared || isRoot && user != 0 {
				copyOwner(file, main)
			}
			if isShared {
				shareMode(file, main.Mode())
			}
			return
		}
	}
	if !isRoot {
		return
	}
	parent, err := os.Stat(Dir(mainPath))
	if err != nil {
		return
	}
	if user, _ := getOwner(parent); user != 0 {
		copyOwner(file, parent)
	}
}

// shareMode gives file the read and write permissions of mode. A directory can also be
// searched by whoever can read it.
func shareMode(file *os.File, mode fs.FileMode) {
	permissions := mode.Perm()&0o666 | FileMode
	if info, err := file.Stat(); err == nil && info.IsDir() {
		permissions |= permissions & 0o444 >> 2
	}
	_ = file.Chmod(permissions) // some file systems have no modes
}

// copyOwner gives file the user and group of source or, if only that is permitted, its group.
func copyOwner(file *os.File, source fs.FileInfo) {
	user, group := getOwner(source)
	err := file.Chown(user, group)
	if err != nil {
		_ = file.Chown(-1, group)
	}
}

func getOwner(info fs.FileInfo) (user, group int) {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
