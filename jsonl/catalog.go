package jsonl

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A Catalog keeps each log of a set in a JSON Lines file of one directory, and
// its metadata in a side file. Any number of processes may share the directory.
type Catalog struct {
	root   string // absolute, and ending in a separator
	config logfile.Config
	names  nameCache

	reads, writes *callLimiter
	scans         syncutil.Semaphore
}

var (
	_ driver.Catalog = (*Catalog)(nil)
	_ driver.Sweeper = (*Catalog)(nil)
)

// OpenCatalog returns the catalog in directory, for logset.New. A missing
// directory is an empty catalog: nothing is created until the first write.
func OpenCatalog(directory string, opts ...Option) (*Catalog, error) {
	config, err := logfile.NewConfig(opts...)
	if err != nil {
		return nil, err
	}
	root, err := disk.Abs(directory)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(root)
	if err == nil && !info.IsDir() {
		return nil, base.Invalidf("%s is a file, and a set is a directory; for a bbolt file, put bolt: before it", directory)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// filepath.Join would clean the path, which is wrong for "link/..".
	if !os.IsPathSeparator(root[len(root)-1]) {
		root += pathSeparator
	}
	return &Catalog{
		root:   root,
		config: config,
		reads:  newCallLimiter(maxConcurrentReads, maxReadsPerLog, config.LockTimeout),
		writes: newCallLimiter(maxConcurrentWrites, 1, config.LockTimeout),
		scans:  syncutil.NewSemaphore(maxConcurrentScans),
	}, nil
}

func (c *Catalog) getLogPath(id string) string { return c.root + encodeFileName(id) }

// OpenLog implements [driver.Catalog].
func (c *Catalog) OpenLog(id string) (agentstorage.RawLog, error) {
	file, err := logfile.New(c.getLogPath(id), c.config)
	if err != nil {
		return nil, err
	}
	return &limitedLog{log: &log{File: file}, id: id, reads: c.reads, writes: c.writes}, nil
}

// Stat implements [driver.Catalog].
func (c *Catalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	err := c.reads.acquire(ctx, id)
	if err != nil {
		return driver.Info{}, err
	}
	defer c.reads.release(id)
	path := c.getLogPath(id)
	info, err := logfile.ReadInfo(path)
	if err != nil {
		return driver.Info{}, driver.WrapError("stat", path, 0, err)
	}
	info.ID = id
	info.Foreign = logfile.IsForeign(path)
	return info, nil
}

// UpdateInfo implements [driver.Catalog].
func (c *Catalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	file, err := logfile.New(c.getLogPath(id), c.config)
	if err != nil {
		return err
	}
	err = c.writes.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer c.writes.release(id)
	return file.UpdateInfo(ctx, id, update)
}

// Remove implements [driver.Catalog].
func (c *Catalog) Remove(ctx context.Context, id string, idleSince time.Time) (bool, error) {
	name := encodeFileName(id)
	file, err := logfile.New(c.root+name, c.config)
	if err != nil {
		return false, err
	}
	err = c.writes.acquire(ctx, id)
	if err != nil {
		return false, err
	}
	defer c.writes.release(id)
	removed, err := file.Remove(ctx, idleSince)
	// The directories of a long name reveal its ID. Removing one that is not
	// empty fails, and a writer recreates one that it finds missing.
	for directory := filepath.Dir(name); directory != "."; directory = filepath.Dir(directory) {
		_ = os.Remove(c.root + directory)
	}
	return removed, err
}

// RemoveOrphans implements [driver.Sweeper]. It removes the side files of logs
// that do not exist, which a refused first write or a crash leaves. The lock file
// is created first and removed last, so side files without one are not ours.
func (c *Catalog) RemoveOrphans(ctx context.Context, prefix string, idleSince time.Time) error {
	names, err := c.listFileNames(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		logName, isLockFile := strings.CutSuffix(name, logfile.LockSuffix)
		if !isLockFile {
			continue
		}
		id, ok := decodeFileName(logName)
		if !ok || !strings.HasPrefix(id, prefix) || !isOrphan(c.root+logName, idleSince) {
			continue
		}
		// A writer may have created the log since, and not yet its record.
		_, err := c.Remove(ctx, id, idleSince)
		if err != nil && !errors.Is(err, driver.ErrForeignLog) {
			return err
		}
	}
	return nil
}

// isOrphan reports whether no log is at path, and its lock file predates idleSince.
func isOrphan(path string, idleSince time.Time) bool {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	lock, err := os.Stat(path + logfile.LockSuffix)
	return err == nil && lock.ModTime().Before(idleSince)
}

// Close implements [driver.Catalog]. It closes the pooled descriptors of the directory's logs.
func (c *Catalog) Close() error {
	disk.CloseIdleDescriptors(c.root)
	return nil
}
