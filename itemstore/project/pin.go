package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// A store's files show its backend, but there are none before the first write
// or after an rm -rf. Two files under .locks/<name>/ cover those intervals:
//
//   - The pin names the backend in use. Every open handle holds a shared lock on
//     it, and a new handle adopts the backend of a pin that is locked. The system
//     releases the locks of a process that dies.
//   - The open lock is held while a pin or a marker is read, written or removed.
//
// The open lock is taken before the pin's lock, and before any lock of the store.
const pinFileName = lockFileName + ".backend"

// withOpenLock calls action with the path of a store's pin, under its open lock.
func (d storeDirectory) withOpenLock(ctx context.Context, name string, lockTimeout time.Duration, action func(pinPath string) error) error {
	directory, err := d.resolveLockPath(name)
	if err != nil {
		return err
	}
	// Only the store directory needs an fsync. Exclusive retries, and reports any error.
	err = disk.MkdirAll(d.path)
	if err == nil {
		_ = createDirectories(d.path, directory)
	}
	if d.isInGit {
		createGitIgnore(d.path, storeIgnoreRules)
	}
	lock, err := disk.NewLocker(lockTimeout).Exclusive(ctx, filepath.Join(directory, lockFileName))
	if err != nil {
		return fmt.Errorf("open store %q: %w", name, err)
	}
	defer d.removeEmptyDirectories(directory)
	defer lock.UnlockAndRemove() //nolint:errcheck // the next holder removes the file
	return action(filepath.Join(directory, pinFileName))
}

// createDirectories creates directory and its ancestors below top, without an fsync.
func createDirectories(top, directory string) error {
	if directory == top {
		return nil
	}
	if err := createDirectories(top, filepath.Dir(directory)); err != nil {
		return err
	}
	err := createOwnedDirectory(directory)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// createOwnedDirectory is os.Mkdir, but root gives the directory to the owner of its parent.
func createOwnedDirectory(path string) error {
	err := os.Mkdir(path, disk.DirMode)
	if err == nil {
		disk.InheritOwner(path)
	}
	return err
}

// removeEmptyDirectories removes directory and its empty ancestors below d.
func (d storeDirectory) removeEmptyDirectories(directory string) {
	for ; directory != d.path; directory = filepath.Dir(directory) {
		err := os.Remove(directory)
		if err != nil {
			return
		}
	}
}

// pinStore decides the location of a real store, and binds other handles to it
// until release is called.
func (p *Project) pinStore(ctx context.Context, name string, lockTimeout time.Duration) (location storeLocation, release func(), err error) {
	stored, err := p.inspectRealStore(ctx, name)
	if err != nil {
		return storeLocation{}, nil, err
	}
	_, err = stored.reconcileBackend(p.requested)
	if err != nil {
		return storeLocation{}, nil, err
	}
	// Another host may have created the store. A new one gets its marker with its
	// first write, so that a mistyped name or URL leaves none.
	isInCatalog, err := p.catalog.hasStore(ctx, name)
	if err != nil {
		return storeLocation{}, nil, err
	}
	requested, err := p.catalog.resolveBackend(ctx, p.requested)
	if err != nil {
		return storeLocation{}, nil, err
	}

	directory := stored.parent
	var pinLock *flock.Flock
	err = directory.withOpenLock(ctx, name, lockTimeout, func(pinPath string) error {
		location, err = directory.updatePin(name, pinPath, requested, isInCatalog)
		if err == nil {
			pinLock, err = lockPin(pinPath)
		}
		return err
	})
	if stored.exists() && isUnwritable(err) {
		// The store may be readable although its directory is not writable.
		return stored, func() {}, nil
	}
	if err != nil {
		return storeLocation{}, nil, err
	}
	return location, func() { directory.releasePin(name, pinLock, lockTimeout) }, nil
}

// isUnwritable reports the error of a directory that is read-only or full.
func isUnwritable(err error) bool {
	causes := []error{fs.ErrPermission, syscall.EROFS, syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// updatePin decides a store's location, and writes its pin and marker if they
// are missing, or the marker if it lacks the schema. The caller holds the open lock.
func (d storeDirectory) updatePin(name, pinPath string, requested backend, isInCatalog bool) (storeLocation, error) {
	pinnedBackend, err := d.readLockedPin(pinPath)
	if err != nil {
		return storeLocation{}, err
	}
	stored, err := d.inspectStore(name)
	if err != nil {
		return storeLocation{}, err
	}
	location := stored
	if !pinnedBackend.isZero() {
		location.backend = pinnedBackend
	}
	if stored.exists() && !stored.backend.isCompatible(location.backend) {
		return storeLocation{}, fmt.Errorf("%w: store %q is kept %v, but agents that are still running have it %v; restart them",
			ErrBackend, name, stored, location)
	}
	location, err = location.reconcileBackend(requested)
	if err == nil && pinnedBackend.isZero() {
		err = writeBackendFile(pinPath, location.backend, false)
	}
	if err == nil && isInCatalog && stored != location {
		err = writeBackendFile(location.getFilePath(), location.backend, true)
	}
	return location, err
}

func lockPin(pinPath string) (*flock.Flock, error) {
	pinLock := flock.New(pinPath, flock.SetFlag(os.O_RDONLY))
	isLocked, err := pinLock.TryRLock()
	if err == nil && !isLocked {
		err = fmt.Errorf("%w: another program holds %s", agentstorage.ErrLocked, pinPath)
	}
	return pinLock, err
}

// readLockedPin returns the backend in a pin that a handle has locked. It removes
// a pin that none has.
func (d storeDirectory) readLockedPin(pinPath string) (backend, error) {
	probe := flock.New(pinPath, flock.SetFlag(os.O_RDONLY))
	isUnused, err := probe.TryLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return backend{}, nil
	case err != nil:
		return backend{}, err
	case isUnused:
		return backend{}, errors.Join(probe.Unlock(), disk.Remove(pinPath))
	}
	return readBackendFile(pinPath, d.requested)
}

// releasePin unlocks a pin, and removes it if no other handle has it locked.
func (d storeDirectory) releasePin(name string, pinLock *flock.Flock, lockTimeout time.Duration) {
	_ = pinLock.Unlock() // fails only on a descriptor that is not open
	if !pathExists(pinLock.Path()) {
		return // the open lock would recreate a project that has been deleted
	}
	// An unlocked pin has no effect, so a failure to remove it is not reported.
	_ = d.withOpenLock(context.Background(), name, lockTimeout, func(pinPath string) error {
		_, err := d.readLockedPin(pinPath)
		return err
	})
}
