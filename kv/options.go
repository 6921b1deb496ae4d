package kv

import (
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An Option configures a log.
type Option func(*config)

type config struct {
	prefix          string
	segmentSize     int
	maxEntrySize    int
	lockTimeout     time.Duration
	isSingleProcess bool
}

// Prefix sets what the log's keys start with. Any two prefixes name two logs.
// The default is "apeira".
func Prefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// SegmentSize sets the most entries in one key. The default is 100. A segment
// also closes at 1 MiB. Handles on one log need not agree on it.
func SegmentSize(entries int) Option { return func(c *config) { c.segmentSize = entries } }

// MaxEntrySize sets the largest entry, in bytes, that is written or read.
// The default is 128 MiB.
func MaxEntrySize(bytes int) Option { return func(c *config) { c.maxEntrySize = bytes } }

// LockTimeout sets how long a call waits for the log's other writers before it
// fails with ErrLocked. The default is 30 seconds.
func LockTimeout(timeout time.Duration) Option { return func(c *config) { c.lockTimeout = timeout } }

// SingleProcess states that no other process uses the log. On a backend that is
// not [Atomic], a write then skips the eight calls that lock out other
// processes, and a read the two that detect them.
func SingleProcess() Option { return func(c *config) { c.isSingleProcess = true } }

// maxPrefixSize leaves room in bbolt's keys.
const maxPrefixSize = 8 << 10

func newConfig(backend Backend, opts []Option) (config, error) {
	c := config{prefix: "apeira", segmentSize: 100, maxEntrySize: base.DefaultMaxEntrySize, lockTimeout: base.DefaultLockTimeout}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case backend == nil:
		return c, base.Invalidf("kv: the backend is nil")
	case c.prefix == "" || len(c.prefix) > maxPrefixSize:
		return c, base.Invalidf("kv: Prefix must have 1 to %d bytes, got %d", maxPrefixSize, len(c.prefix))
	case c.segmentSize <= 0:
		return c, base.Invalidf("kv: SegmentSize must be > 0, got %d", c.segmentSize)
	}
	return c, base.ValidateLimits(c.maxEntrySize, c.lockTimeout)
}
