package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// Dir is filepath.Dir without the cleaning, which is wrong for "link/..".
func Dir(path string) string {
	dir, _ := filepath.Split(path)
	for len(dir) > len(filepath.VolumeName(dir))+1 && os.IsPathSeparator(dir[len(dir)-1]) {
		dir = dir[:len(dir)-1]
	}
	if dir == "" {
		return "."
	}
	return dir
}

// ValidatePath refuses an empty path, and one that starts with a "~" that no shell expanded.
func ValidatePath(path string) error {
	if path == "" {
		return base.Invalidf("the path is empty")
	}
	if strings.HasPrefix(filepath.ToSlash(path)+"/", "~/") {
		return base.Invalidf("the location's ~ was not expanded by a shell; write the home directory in full")
	}
	return nil
}

// Abs validates path, and makes it independent of the working directory.
func Abs(path string) (string, error) {
	if err := ValidatePath(path); err != nil {
		return "", err
	}
	return makeAbsolute(path)
}

// Resolve follows path for as long as it is a symbolic link, even to a file
// that does not exist yet. Side files go beside the result, so that every
// path to a file finds the same ones.
func Resolve(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // not a link; opening it reports anything worse
		}
		if !filepath.IsAbs(target) {
			target = Dir(path) + string(filepath.Separator) + target
		}
		path = target
	}
	return "", errors.New("too many levels of symbolic links")
}
