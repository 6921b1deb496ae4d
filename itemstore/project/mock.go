package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// mockRunRetention is how long an unused mock run is kept.
const mockRunRetention = 7 * 24 * time.Hour

var mockRunNamePattern = regexp.MustCompile(`^\d{1,20}-\d{1,20}$`)

// A mockRun is a directory of scratch copies.
//
// Its pins are never removed or locked. They record that a store has been
// seeded, so that a copy that is then reset or deleted stays empty.
type mockRun struct {
	name   string
	copies storeDirectory
}

// openMockRun returns the run in runsPath that the options or the environment
// select, or nil.
func openMockRun(runsPath string, isInGit bool, o options) (*mockRun, error) {
	name := o.mockRunName
	if !o.joinsMock {
		name = getInheritedRunName()
	}
	isNew := name == "" && !o.joinsMock
	if isNew && !o.isMock {
		return nil, nil
	}
	var (
		run *mockRun
		err error
	)
	if isNew {
		run, err = startMockRun(runsPath, o)
	} else {
		run, err = joinMockRun(runsPath, name, o)
	}
	if err == nil && isInGit && !o.readOnly {
		createGitIgnore(runsPath, mockIgnoreRules)
	}
	return run, err
}

func newMockRun(runsPath, name string) (*mockRun, error) {
	if !mockRunNamePattern.MatchString(name) {
		return nil, base.Invalidf("%.80q, given as an option or in %s, is not the name of a mock run; those are like 1767225600000-4242, and are in %s",
			name, EnvMock, runsPath)
	}
	path, err := storeDirectory{path: runsPath}.resolvePath(name)
	return &mockRun{name: name, copies: storeDirectory{path: path}}, err
}

func startMockRun(runsPath string, o options) (*mockRun, error) {
	for unixMillis := time.Now().UnixMilli(); ; unixMillis++ {
		run, err := newMockRun(runsPath, fmt.Sprintf("%d-%d", unixMillis, os.Getpid()))
		if err != nil || o.readOnly {
			return run, err
		}
		err = run.createDirectory()
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("start mock run %s: %w", run.name, err)
		}
		err = removeExpiredRuns(runsPath)
		if err != nil {
			o.logger.Warn("could not remove an expired mock run", "error", err)
		}
		return run, nil
	}
}

func joinMockRun(runsPath, name string, o options) (*mockRun, error) {
	run, err := newMockRun(runsPath, name)
	switch {
	case err != nil:
		return nil, err
	case o.readOnly && o.joinsMock:
		_, err = os.Stat(run.copies.path)
	case !o.readOnly:
		err = run.createDirectory()
	}
	if errors.Is(err, fs.ErrExist) {
		// A new mtime marks the run as in use. Only the owner may set it.
		_ = os.Chtimes(run.copies.path, time.Time{}, time.Now())
		return run, nil
	}
	if err != nil {
		return nil, fmt.Errorf("open mock run %s: %w", name, err)
	}
	return run, nil
}

// createDirectory fails with fs.ErrExist if the run's directory exists.
func (r *mockRun) createDirectory() error {
	if err := disk.MkdirAll(filepath.Dir(r.copies.path)); err != nil {
		return err
	}
	return createOwnedDirectory(r.copies.path)
}

// removeExpiredRuns removes the runs in which nothing has changed for mockRunRetention.
func removeExpiredRuns(runsPath string) error {
	entries, err := os.ReadDir(runsPath)
	for _, entry := range entries {
		path := filepath.Join(runsPath, entry.Name())
		if entry.IsDir() && mockRunNamePattern.MatchString(entry.Name()) && isExpired(path) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

func isExpired(directory string) bool {
	errRecent := errors.New("modified recently")
	return filepath.WalkDir(directory, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) < mockRunRetention {
			return errRecent
		}
		return err
	}) == nil
}
