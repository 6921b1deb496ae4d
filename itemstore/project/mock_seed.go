package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore/internal/statefile"
)

// inspectCopy returns the location of a store's copy, and the format that it
// was seeded in, if it was.
func (r *mockRun) inspectCopy(name string) (location storeLocation, seededBackend backend, err error) {
	location, err = r.copies.inspectStore(name)
	if err != nil {
		return storeLocation{}, backend{}, err
	}
	lockDirectory, err := r.copies.resolveLockPath(name)
	if err == nil {
		seededBackend, err = readBackendFile(filepath.Join(lockDirectory, pinFileName), jsonBackend)
	}
	// A marker that was copied here by hand must not lead the run to the real items.
	for _, b := range []backend{location.backend, seededBackend} {
		if !b.isZero() && !b.isFile() {
			return storeLocation{}, backend{}, fmt.Errorf("%w: a mock run keeps store %q on disk, not %v; start a new run",
				ErrBackend, name, location.withBackend(b))
		}
	}
	return location, seededBackend, err
}

// seedCopy returns the location of a store's copy, and makes the copy on first use.
func (p *Project) seedCopy(ctx context.Context, name string, lockTimeout time.Duration) (location storeLocation, err error) {
	if err := validateName(name); err != nil {
		return storeLocation{}, err
	}
	err = p.mockRun.copies.withOpenLock(ctx, name, lockTimeout, func(pinPath string) error {
		var seededBackend backend
		location, seededBackend, err = p.mockRun.inspectCopy(name)
		switch {
		case err != nil:
			return err
		case location.exists(): // a copy is created atomically, so it is complete
		case !seededBackend.isZero():
			location.backend = seededBackend
		default:
			location, err = p.copyRealStore(ctx, location, lockTimeout)
			if err != nil {
				return fmt.Errorf("copy store %q for the mock run: %w", name, err)
			}
		}
		if location.backend == seededBackend {
			return nil
		}
		return writeBackendFile(pinPath, location.backend, true)
	})
	return location, err
}

// copyRealStore copies a real store, if it exists: items.json as it is, and a
// log as items.jsonl.
func (p *Project) copyRealStore(ctx context.Context, destination storeLocation, lockTimeout time.Duration) (storeLocation, error) {
	source, err := p.locateRealStore(ctx, destination.name)
	isMissing := errors.Is(err, ErrNoStore)
	if err == nil || isMissing {
		source, err = source.reconcileBackend(p.requested)
	}
	destination.backend = jsonlBackend
	if source.backend == jsonBackend {
		destination.backend = jsonBackend
	}
	switch {
	case err != nil || isMissing:
		return destination, err
	case source.backend == jsonBackend:
		return destination, copyDocument(destination.getFilePath(), source.getFilePath())
	}
	return destination, p.copyLog(ctx, destination, source, lockTimeout)
}

func (p *Project) copyLog(ctx context.Context, destination, source storeLocation, lockTimeout time.Duration) error {
	sourceLog, err := p.openLog(ctx, source, lockTimeout)
	if err != nil {
		return err
	}
	defer sourceLog.Close()
	destinationLog, err := p.openLog(ctx, destination, lockTimeout)
	if err != nil {
		return err
	}
	defer destinationLog.Close()
	const maxAttempts = 5 // real agents may compact the log while it is read
	for range maxAttempts {
		err = agentstorage.Copy(ctx, destinationLog, sourceLog)
		if !errors.Is(err, agentstorage.ErrConflict) {
			break
		}
	}
	return err
}

// copyDocument copies an items.json and its side file, without a lock. Writers
// update the side file first and replace items.json atomically, so the two match
// unless items.json changes during the copy.
func copyDocument(destinationPath, sourcePath string) error {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		before, _ := disk.Stat(sourcePath) // copyFile reports an error
		err := copyFile(destinationPath+statefile.Suffix, sourcePath+statefile.Suffix)
		if err == nil {
			err = copyFile(destinationPath, sourcePath)
		}
		after, _ := disk.Stat(sourcePath)
		if err != nil || before == after || attempt == maxAttempts {
			return err
		}
	}
}

// copyFile does nothing if the source does not exist.
func copyFile(destinationPath, sourcePath string) error {
	version, err := disk.Stat(sourcePath) // refuses a pipe, on which Open would block
	if err != nil || !version.Exists() {
		return err
	}
	source, err := os.Open(sourcePath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer source.Close()
	return replaceFile(destinationPath, source, true)
}
