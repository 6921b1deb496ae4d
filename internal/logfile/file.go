package logfile

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// Side files are named by adding these, or disk.StagingSuffix, to the log's path.
const (
	LockSuffix     = disk.LockSuffix
	DamagedSuffix  = ".damaged"
	MetadataSuffix = ".meta"
	// CheckpointSuffix names the directory that an item store derives from the log.
	CheckpointSuffix = ".checkpoint"
)

// Config holds a file backend's options.
type Config struct {
	NoSync       bool
	LockTimeout  time.Duration
	MaxEntrySize int
	Logger       *slog.Logger
}

// NewConfig applies opts to the defaults, and validates the result.
func NewConfig[O ~func(*Config)](opts ...O) (Config, error) {
	config := Config{LockTimeout: base.DefaultLockTimeout, MaxEntrySize: base.DefaultMaxEntrySize, Logger: slog.Default()}
	for _, opt := range opts {
		opt(&config)
	}
	if config.Logger == nil {
		return Config{}, base.Invalidf("Logger must not be nil")
	}
	return config, base.ValidateLimits(config.MaxEntrySize, config.LockTimeout)
}

// An Inspector is a raw log that can show the command what is wrong with its file.
type Inspector interface {
	// SkipCorrupt makes reads omit the lines that are not entries, and pass each to
	// report once, as an *agentstorage.Error. Call it before the first read.
	SkipCorrupt(report func(error))
	// HasTornTail reports whether the file ends in an unfinished write.
	HasTornTail(ctx context.Context) (bool, error)
}

// A File is the location of a log. Every call looks the path up again, so it
// follows a file that is replaced or deleted.
type File struct {
	Config
	name           string // as the user gave it, for messages
	path, lockPath string
	locker         *disk.Locker
	// isDirect is set while path is known not to be a symbolic link.
	isDirect atomic.Bool
}

// New checks the path. It creates nothing.
func New(name string, config Config) (*File, error) {
	path, err := disk.Abs(name)
	if err == nil && os.IsPathSeparator(name[len(name)-1]) {
		err = disk.ErrNotRegular
	}
	if err == nil {
		_, err = disk.Stat(path)
	}
	if err != nil {
		return nil, driver.WrapError("open", name, 0, err)
	}
	return &File{Config: config, name: name, path: path, lockPath: path + LockSuffix, locker: disk.NewLocker(config.LockTimeout)}, nil
}

// Name returns the path as it was given.
func (f *File) Name() string { return f.name }

// Stat returns the log's version, without taking its lock.
func (f *File) Stat() (disk.FileVersion, error) { return disk.Stat(f.path) }

// WrapError adds the operation and the path to err, unless it is nil or has them.
func (f *File) WrapError(op string, err error) error { return driver.WrapError(op, f.name, 0, err) }

// WaitForChange blocks until the log may no longer have version.
func (f *File) WaitForChange(ctx context.Context, version disk.FileVersion) error {
	return disk.WaitForChange(ctx, f.path, version)
}

// Capabilities implements agentstorage.CapabilityReporter.
func (f *File) Capabilities() agentstorage.Capabilities {
	path, _, _ := f.resolvePaths() // an empty Path is valid, and a read reports the error
	return agentstorage.Capabilities{GroupCommit: true, ReadDuringReplace: true, Path: path}
}

// Close closes the pooled descriptors, and ends calls to WaitForChange. The File stays usable.
func (f *File) Close() error {
	disk.NotifyChange(f.path)
	if path, _, err := f.resolvePaths(); err == nil {
		disk.CloseIdleDescriptors(path) // the lock file's and, with hard links, the log's own
	}
	return nil
}

// resolvePaths returns the paths of the log and its lock file, with symbolic links followed.
func (f *File) resolvePaths() (path, lockPath string, err error) {
	if f.isDirect.Load() {
		return f.path, f.lockPath, nil
	}
	path, err = disk.Resolve(f.path)
	f.isDirect.Store(path == f.path)
	return path, path + LockSuffix, err
}

// IsAbsent reports whether neither the log nor any of its side files exists.
func (f *File) IsAbsent() bool {
	path, _, err := f.resolvePaths()
	if err != nil {
		return false
	}
	for _, suffix := range []string{"", LockSuffix, MetadataSuffix, DamagedSuffix, disk.StagingSuffix} {
		version, err := disk.Stat(path + suffix)
		if err != nil || version.Exists() {
			return false
		}
	}
	return true
}
