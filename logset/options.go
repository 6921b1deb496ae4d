package logset

import (
	"log/slog"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

const defaultCacheBudget = 256 << 20

// An Option configures [Open], [New] or [OpenLog].
type Option func(*config)

type config struct {
	driver.Options
	cacheBudget int64
	keyPrefix   string
	transforms  []agentstorage.Transform
}

// CacheBudget bounds the memory, in bytes, that the whole set holds between
// calls to make a repeated Read cheap. The least recently used logs are evicted
// first. The default is 256 MiB, and 0 keeps nothing.
func CacheBudget(bytes int64) Option { return func(c *config) { c.cacheBudget = bytes } }

// MaxEntrySize sets the largest entry, in bytes of JSON, that is written or
// read. The default is 128 MiB.
func MaxEntrySize(bytes int) Option { return func(c *config) { c.MaxEntrySize = bytes } }

// LockTimeout sets how long a call waits for a log's other writers before it
// fails with ErrLocked. The default is 30 seconds. A catalog given to [New]
// keeps its own timeout.
func LockTimeout(timeout time.Duration) Option { return func(c *config) { c.LockTimeout = timeout } }

// Logger sets where the backend reports what it recovers from. The default is
// slog.Default. A catalog given to [New] keeps its own logger.
func Logger(logger *slog.Logger) Option { return func(c *config) { c.Logger = logger } }

// ReadOnly makes every write fail with an fs.ErrPermission error. The backend
// creates nothing, and takes a shared lock where it has one.
func ReadOnly() Option { return func(c *config) { c.ReadOnly = true } }

// MustExist makes [Open] fail with fs.ErrNotExist if the set's file or directory
// does not exist, and [OpenLog] if the log does not.
func MustExist() Option { return func(c *config) { c.MustExist = true } }

// Transform passes every entry, and every log's metadata, through transform on
// its way to and from storage. The read cache holds decoded entries. Give it
// at most once.
func Transform(transform agentstorage.Transform) Option {
	return func(c *config) { c.transforms = append(c.transforms, transform) }
}

// KeyPrefix declares that the set's key is only for the logs whose IDs start with
// prefix, as with a key for each user. The set then checks its key against those
// logs alone, and adding entries or metadata to another is an fs.ErrInvalid error.
func KeyPrefix(prefix string) Option { return func(c *config) { c.keyPrefix = prefix } }

func newConfig(opts []Option) (config, error) {
	c := config{Options: driver.DefaultOptions(), cacheBudget: defaultCacheBudget}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case c.cacheBudget < 0:
		return config{}, base.Invalidf("CacheBudget must be >= 0, got %d", c.cacheBudget)
	case c.Logger == nil:
		return config{}, base.Invalidf("Logger must not be nil")
	case len(c.transforms) > 1:
		return config{}, base.Invalidf("Transform must be given at most once, got %d", len(c.transforms))
	case len(c.transforms) == 1 && c.transforms[0] == nil:
		return config{}, base.Invalidf("Transform must not be nil")
	}
	return c, base.ValidateLimits(c.MaxEntrySize, c.LockTimeout)
}

// getTransform returns the transform, or nil.
func (c config) getTransform() agentstorage.Transform {
	if len(c.transforms) == 0 {
		return nil
	}
	return c.transforms[0]
}

// A BulkOption configures [Set.Prune], [Set.RotateKeys] or [Copy].
type BulkOption func(*bulkConfig)

type bulkConfig struct {
	prefix         string
	onLog          func(Info)
	dryRun         bool
	overwrite      bool
	allowPlaintext bool
}

// Prefix limits the call to the logs whose IDs start with prefix.
func Prefix(prefix string) BulkOption { return func(c *bulkConfig) { c.prefix = prefix } }

// OnLog calls report, one call at a time, with the ID and Modified of each log
// that is removed, rotated or copied.
func OnLog(report func(Info)) BulkOption { return func(c *bulkConfig) { c.onLog = report } }

// DryRun makes [Set.Prune] count and report the logs without removing them.
func DryRun() BulkOption { return func(c *bulkConfig) { c.dryRun = true } }

// Overwrite makes [Copy] replace a destination log that has diverged.
func Overwrite() BulkOption { return func(c *bulkConfig) { c.overwrite = true } }

// AllowPlaintext permits [Copy] from an encrypted set to one that is not.
func AllowPlaintext() BulkOption { return func(c *bulkConfig) { c.allowPlaintext = true } }

func newBulkConfig(opts []BulkOption) bulkConfig {
	var c bulkConfig
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

func (c bulkConfig) reportLog(info driver.Info) {
	if c.onLog != nil {
		c.onLog(Info{ID: info.ID, Modified: info.Modified})
	}
}
