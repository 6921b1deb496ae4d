package project

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// lockDirectoryName is the one subdirectory of a storeDirectory that is not a store.
const lockDirectoryName = ".locks"

// A storeDirectory holds one subdirectory for each store. It may itself be a
// symbolic link, to another disk for example, but nothing in it may.
type storeDirectory struct {
	path      string
	requested backend // see readBackendFile
	isInGit   bool    // it is in a git worktree, and so needs a .gitignore
}

// resolvePath returns the subdirectory for a valid name. It need not exist.
func (d storeDirectory) resolvePath(name string) (string, error) {
	directory := d.path
	for part := range strings.SplitSeq(name, "/") {
		directory = filepath.Join(directory, part)
		info, err := os.Lstat(directory)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", err
		case isLink(info.Mode()):
			return "", newLinkError(directory)
		case !info.IsDir():
			return "", base.Invalidf("%s is a file, where a store needs a directory; use another name", directory)
		}
	}
	return directory, nil
}

// resolveLockPath returns the directory of a store's open lock and pin. It is
// outside the store's own directory, so that it survives an rm -rf of that.
func (d storeDirectory) resolveLockPath(name string) (string, error) {
	return d.resolvePath(lockDirectoryName + "/" + name)
}

// inspectStore returns the location that the files in a store's directory show.
func (d storeDirectory) inspectStore(name string) (storeLocation, error) {
	if err := validateName(name); err != nil {
		return storeLocation{}, err
	}
	directory, err := d.resolvePath(name)
	if err != nil {
		return storeLocation{}, err
	}
	entries, err := os.ReadDir(directory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return storeLocation{}, err
	}
	location := storeLocation{parent: d, name: name}
	for _, entry := range entries {
		if isLink(entry.Type()) && isReservedFileName(entry.Name()) {
			return storeLocation{}, newLinkError(filepath.Join(directory, entry.Name()))
		}
		found, err := d.identifyBackend(directory, entry.Name())
		switch {
		case err != nil:
			return storeLocation{}, err
		case found.isZero():
		case location.exists():
			return storeLocation{}, location.newSplitError(found)
		default:
			location.backend = found
		}
	}
	return location, nil
}

// identifyBackend returns the backend that an existing file shows, if any.
func (d storeDirectory) identifyBackend(directory, fileName string) (backend, error) {
	switch fileName {
	case jsonFileName:
		return jsonBackend, nil
	case jsonlFileName:
		return jsonlBackend, nil
	case markerFileName, redisMarkerFileName:
		return readBackendFile(filepath.Join(directory, fileName), d.requested)
	}
	return backend{}, nil
}

// listNames returns the names that may be stores: parent, and those below it.
func (d storeDirectory) listNames(parent string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(d.path, parent))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil && parent == "":
		return nil, err
	case err != nil:
		return []string{parent}, nil //nolint:nilerr // it is listed with that error, and hides no other store
	}
	var names []string
	for _, entry := range entries {
		name := path.Join(parent, entry.Name())
		switch {
		case parent != "" && isReservedFileName(entry.Name()):
			names = append(names, parent)
		case validateName(name) != nil:
		case isLink(entry.Type()):
			names = append(names, name)
		case entry.IsDir():
			nestedNames, _ := d.listNames(name) // only the top level fails
			names = append(names, nestedNames...)
		}
	}
	return names, nil
}

// isLink includes Windows junctions, which Go reports as irregular.
func isLink(mode fs.FileMode) bool {
	return mode&fs.ModeSymlink != 0 || mode&fs.ModeIrregular != 0 && filepath.Separator == '\\'
}

func newLinkError(path string) error {
	return base.Invalidf("%s is a symbolic link, which could lead out of the project; replace it with its target", path)
}
