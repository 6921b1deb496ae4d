package project

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// dataDirectoryName is the directory under the root that holds the stores.
const dataDirectoryName = ".agentuse"

// resolveDirectory returns a directory's absolute path without symbolic links.
func resolveDirectory(path string) (string, error) {
	path, err := disk.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = base.Invalidf("%s is not a directory", path)
	}
	return path, err
}

// listSearchDirectories returns start and its ancestors. It excludes the home
// directory, where .agentuse holds a user's settings and .git their dotfiles,
// and the root of the file system.
func listSearchDirectories(start string) []string {
	homePath, _ := os.UserHomeDir() // without one, nothing is the same file
	home, _ := os.Stat(homePath)
	var directories []string
	for directory := start; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		info, err := os.Stat(directory)
		if err != nil || os.SameFile(info, home) {
			break
		}
		directories = append(directories, directory)
	}
	return directories
}

// findRoot returns the first of directories that is a project's root, or start.
func findRoot(start string, directories []string, checkout gitCheckout) string {
	for _, directory := range directories {
		isRoot := slices.ContainsFunc([]string{dataDirectoryName, ".git", "package.json"}, func(name string) bool {
			return pathExists(filepath.Join(directory, name))
		})
		// An untracked data directory marks a root only in the main worktree.
		if isRoot || checkout.isLinked() && pathExists(filepath.Join(checkout.getMainPath(directory), dataDirectoryName)) {
			return directory
		}
	}
	return start
}
