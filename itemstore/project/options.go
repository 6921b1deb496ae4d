package project

import (
	"cmp"
	"log/slog"
	"os"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// The environment variables that [Open] reads.
const (
	// EnvBackend holds the default for [Backend].
	EnvBackend = "AGENTSTORAGE_BACKEND"
	// EnvMock names a mock run to join, as [JoinMock] does.
	EnvMock = "AGENTSTORAGE_MOCK"
	// EnvWorktree holds the default for [Worktree].
	EnvWorktree = "AGENTSTORAGE_WORKTREE"
)

// The arguments of [Worktree].
const (
	MainWorktree   = "main"
	LinkedWorktree = "linked"
)

// An Option configures [Open].
type Option func(*options)

type options struct {
	backendText    string
	worktreeChoice string
	agent          string
	isMock         bool
	joinsMock      bool
	mockRunName    string
	readOnly       bool
	lockTimeout    time.Duration
	logger         *slog.Logger
}

// Backend sets where new stores go: "json", "jsonl", or the location of a
// catalog that several processes can share, such as
// "redis://host:6379/0?prefix=newsroom". A scheme other than those of Redis needs
// the import of the package that registers it. The empty string leaves the
// choice to [EnvBackend], and then to "json".
//
// A store on disk keeps its format whichever of the two is requested. Any other
// difference from the store's location is [ErrBackend].
func Backend(backend string) Option { return func(o *options) { o.backendText = backend } }

// Worktree selects whose stores a linked git worktree uses: those of the
// [MainWorktree] or its own, those of the [LinkedWorktree]. The empty string
// leaves the choice to [EnvWorktree].
//
// With neither, it uses the main worktree's copy of a store unless only its own
// copy has been written. If both have, opening the store is [ErrWorktree].
func Worktree(choice string) Option { return func(o *options) { o.worktreeChoice = choice } }

// Agent names the caller, as itemstore.Agent does. In [Project.AgentStore] it
// overrides the name from the file, unless it is empty.
func Agent(name string) Option { return func(o *options) { o.agent = name } }

// Mock makes every store a scratch copy, seeded from the real one on first use.
// It starts a new run, unless [EnvMock] names one to join.
func Mock() Option { return func(o *options) { o.isMock = true } }

// JoinMock is [Mock] in the run with this name; see [Project.MockRun].
func JoinMock(run string) Option {
	return func(o *options) { o.isMock, o.joinsMock, o.mockRunName = true, true, run }
}

// ReadOnly makes a project that creates and changes nothing. Opening a store
// that does not exist is [ErrNoStore], and a write is itemstore.ErrReadOnly.
// In a mock run, a store that has no copy yet shows the real one.
func ReadOnly() Option { return func(o *options) { o.readOnly = true } }

// LockTimeout bounds each wait for a lock, on any backend. The default is 30 s.
// itemstore.LockTimeout overrides it for the lock files of one store.
func LockTimeout(timeout time.Duration) Option { return func(o *options) { o.lockTimeout = timeout } }

// Logger sets where the project and its stores report what they recover from.
// The default is slog.Default.
func Logger(l *slog.Logger) Option { return func(o *options) { o.logger = l } }

// newOptions applies opts, takes defaults from the environment, and validates the result.
func newOptions(opts []Option) (options, error) {
	o := options{logger: slog.Default(), lockTimeout: base.DefaultLockTimeout}
	for _, opt := range opts {
		opt(&o)
	}
	o.backendText = cmp.Or(o.backendText, os.Getenv(EnvBackend))
	o.worktreeChoice = cmp.Or(o.worktreeChoice, os.Getenv(EnvWorktree))
	switch {
	case o.logger == nil:
		return o, base.Invalidf("Logger must not be nil")
	case o.worktreeChoice != "" && o.worktreeChoice != MainWorktree && o.worktreeChoice != LinkedWorktree:
		return o, base.Invalidf("the worktree, given as an option or in %s, must be %q or %q, got %.80q",
			EnvWorktree, MainWorktree, LinkedWorktree, o.worktreeChoice)
	}
	return o, base.ValidateLimits(base.DefaultMaxEntrySize, o.lockTimeout)
}
