package project

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/disk"
)

// A gitCheckout describes the git worktree that holds a project. Both paths are
// empty unless it is a linked worktree of a repository that has a main one.
type gitCheckout struct {
	isInGit            bool
	linkedTop, mainTop string
}

func (c gitCheckout) isLinked() bool { return c.mainTop != "" }

// getMainPath returns the main worktree's counterpart of a path in the linked one.
func (c gitCheckout) getMainPath(linkedPath string) string {
	return filepath.Join(c.mainTop, strings.TrimPrefix(linkedPath, c.linkedTop))
}

// findGitCheckout reads git's own files (see gitrepository-layout(5)), so that
// opening a project needs no git executable. directories are in ascending order.
func findGitCheckout(directories []string) gitCheckout {
	var checkout gitCheckout
	for _, directory := range directories {
		info, err := os.Stat(filepath.Join(directory, ".git"))
		if err != nil {
			continue
		}
		checkout.isInGit = true
		if info.IsDir() {
			break
		}
		gitDirectory := readGitPath(directory, ".git", "gitdir:")
		commonDirectory := readGitPath(gitDirectory, "commondir", "")
		if commonDirectory == "" {
			continue // a submodule, whose superproject may be a linked worktree
		}
		checkout.mainTop = findMainWorktree(commonDirectory)
		if checkout.isLinked() {
			checkout.linkedTop = directory
		}
		break
	}
	return checkout
}

// readGitPath returns the existing directory whose path follows prefix in the
// file directory/fileName, or "". A relative path starts at directory.
func readGitPath(directory, fileName, prefix string) string {
	if directory == "" {
		return ""
	}
	content, _ := os.ReadFile(filepath.Join(directory, fileName)) // an unreadable file names no path
	path, hasPrefix := strings.CutPrefix(string(content), prefix)
	if !hasPrefix {
		return ""
	}
	return resolveGitPath(directory, path)
}

func resolveGitPath(directory, path string) string {
	path = filepath.FromSlash(strings.TrimSpace(path))
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = directory + string(filepath.Separator) + path
	}
	resolved, err := resolveDirectory(path)
	if err != nil {
		return ""
	}
	return resolved
}

var (
	bareSettingPattern     = regexp.MustCompile(`(?mi)^\s*bare\s*=\s*true\b`)
	worktreeSettingPattern = regexp.MustCompile(`(?mi)^\s*worktree\s*=\s*(.+?)\s*$`)
)

// findMainWorktree returns the top of a repository's main worktree, or "" if it
// is bare or does not record one.
func findMainWorktree(commonDirectory string) string {
	// With extensions.worktreeConfig, both settings move to the second file.
	for _, fileName := range []string{"config", "config.worktree"} {
		config, _ := os.ReadFile(filepath.Join(commonDirectory, fileName)) // either may be missing
		if bareSettingPattern.Match(config) {
			return ""
		}
		match := worktreeSettingPattern.FindSubmatch(config)
		if match == nil {
			continue
		}
		path := string(match[1])
		if unquoted, err := strconv.Unquote(path); err == nil {
			path = unquoted
		}
		return resolveGitPath(commonDirectory, path)
	}
	if filepath.Base(commonDirectory) != ".git" {
		return ""
	}
	return filepath.Dir(commonDirectory)
}

// isCheckoutOf reports whether the file at path equals the version of
// trackedPath in the HEAD of trackedPath's worktree. It is false if git fails.
func isCheckoutOf(ctx context.Context, path, trackedPath string) bool {
	directory, fileName := filepath.Split(trackedPath)
	committedHash, err := runGit(ctx, directory, "rev-parse", "--verify", "--quiet", "HEAD:./"+fileName)
	if err != nil {
		return false
	}
	// --path applies the line-ending conversion of the tracked file.
	actualHash, err := runGit(ctx, directory, "hash-object", "--path="+fileName, "--", path)
	return err == nil && actualHash == committedHash
}

func runGit(ctx context.Context, directory string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir = directory
	// A git hook's variables would select the repository of the hook.
	command.Env = slices.DeleteFunc(command.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"}, name)
	})
	output, err := command.Output()
	return string(output), err
}

// The .gitignore files of the stores and of the mock runs. Each ignores itself.
const (
	storeIgnoreRules = `# Written by agentstorage. Lock, staging and cache files are local to one checkout.
/.gitignore
/.locks/
/*/**/lock
/*/**/items.*.*
!/*/**/items.json.state
!/*/**/items.*.damaged
`
	mockIgnoreRules = "*\n"
)

// createGitIgnore writes directory/.gitignore, unless that exists. A failure
// only leaves files visible to git, so it is not reported.
func createGitIgnore(directory, rules string) {
	path := filepath.Join(directory, ".gitignore")
	if pathExists(path) {
		return
	}
	file, err := disk.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return
	}
	_, err = file.Write([]byte(rules))
	file.Close()
	if err != nil {
		_ = disk.Remove(path) // so that the next open tries again
	}
}
