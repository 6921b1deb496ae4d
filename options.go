package agentstorage

import "github.com/agentstorage/agentstorage/internal/base"

// An Option configures [Typed] or [WithTransform].
type Option func(*options)

type options struct {
	maxEntrySize int
	logID        string
	checkKey     bool
	readOnly     bool
	onClose      func() error
}

// MaxEntrySize sets the largest entry, in bytes of JSON, that is written or
// read. The default is 128 MiB.
func MaxEntrySize(bytes int) Option { return func(o *options) { o.maxEntrySize = bytes } }

// LogID sets the log's ID within its set, which a [Transform] receives.
func LogID(id string) Option { return func(o *options) { o.logID = id } }

// CheckKey makes the handle read the last entry before its first write, and
// refuse the write with [ErrEncrypted] if that entry is encrypted. Sets and
// transformed logs always do.
func CheckKey() Option { return func(o *options) { o.checkKey = true } }

// ReadOnly makes every write fail with an fs.ErrPermission error.
func ReadOnly() Option { return func(o *options) { o.readOnly = true } }

// OnClose makes [Handle.Close] call release instead of closing the [RawLog].
func OnClose(release func() error) Option { return func(o *options) { o.onClose = release } }

// applyOptions returns defaults with opts applied.
func applyOptions(defaults options, opts []Option) (options, error) {
	for _, opt := range opts {
		opt(&defaults)
	}
	if defaults.maxEntrySize <= 0 {
		return options{}, base.Invalidf("MaxEntrySize must be > 0, got %d", defaults.maxEntrySize)
	}
	return defaults, nil
}
