package itemstore

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An Option configures [New] or [OpenFile].
type Option func(*options)

type options struct {
	agent          string
	now            func() time.Time
	hasCustomClock bool
	logger         *slog.Logger
	onClose        func() error
	lockTimeout    time.Duration
	isReadOnly     bool
	isLazy         bool
	doneStatuses   []string
	retryPolicy    retryPolicy
	// checkpointThreshold is the replay cost of the log's tail at which a checkpoint is due.
	checkpointThreshold int
	// checkpointPauseFactor is the pause after a checkpoint, in multiples of its duration.
	// It bounds the share of time that checkpoints take under a steady load.
	checkpointPauseFactor int
}

// Agent names the caller. It fills Item.CreatedBy, Item.UpdatedBy, Lease.Holder and Event.By.
func Agent(name string) Option { return func(o *options) { o.agent = toValidUTF8(name) } }

type agentKey struct{}

// WithAgent returns a context whose calls use name in place of the [Agent] option.
func WithAgent(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, agentKey{}, toValidUTF8(name))
}

func (o *options) getAgent(ctx context.Context) string {
	name, isSet := ctx.Value(agentKey{}).(string)
	if !isSet {
		return o.agent
	}
	return name
}

// Clock sets the source of items' times and of lease expiry. The default is the
// clock of the log's server if it has one, and otherwise time.Now. now is called
// concurrently. ClaimRequest.Wait still counts real time.
func Clock(now func() time.Time) Option {
	return func(o *options) { o.now, o.hasCustomClock = now, true }
}

// Logger sets where the store reports what it recovers from, such as a failed
// compaction. The default is slog.Default.
func Logger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// ReadOnly makes a store that never writes or creates anything. Writes return [ErrReadOnly].
func ReadOnly() Option { return func(o *options) { o.isReadOnly = true } }

// Lazy defers reading the store until the first call, so that a corrupt store
// opens and [Store.Reset] can clear it.
func Lazy() Option { return func(o *options) { o.isLazy = true } }

// OnClose makes the first [Store.Close] call closeLog last and return its error.
// closeLog is not called if opening fails.
func OnClose(closeLog func() error) Option { return func(o *options) { o.onClose = closeLog } }

// LockTimeout bounds [OpenFile]'s wait for each lock. The default is 30 s.
// Under [New], the log's own options apply instead.
func LockTimeout(timeout time.Duration) Option { return func(o *options) { o.lockTimeout = timeout } }

// GetLockTimeout returns the LockTimeout that opts set, or the default.
func GetLockTimeout(opts ...Option) time.Duration {
	o, _ := newOptions(opts) // opening a store reports invalid options
	return o.lockTimeout
}

// DoneStatuses sets the statuses in which an item no longer blocks others. The
// default is done, completed and closed. Give every handle of a store the same.
func DoneStatuses(statuses ...string) Option {
	return func(o *options) { o.doneStatuses = copyValidStrings(statuses) }
}

// MaxAttempts sets the default of ClaimRequest.MaxAttempts, which is otherwise 5.
func MaxAttempts(count int) Option { return func(o *options) { o.retryPolicy.maxAttempts = count } }

// RetryBackoff sets the delay of [Store.Retry]. It starts at initial and doubles with
// each consecutive failure up to limit, and jitter then subtracts up to half. The
// defaults are 2 s and 10 min.
func RetryBackoff(initial, limit time.Duration) Option {
	return func(o *options) { o.retryPolicy.initialDelay, o.retryPolicy.maxDelay = initial, limit }
}

func newOptions(opts []Option) (options, error) {
	o := options{
		now:                   time.Now,
		logger:                slog.Default(),
		lockTimeout:           base.DefaultLockTimeout,
		doneStatuses:          []string{"done", "completed", "closed"},
		retryPolicy:           retryPolicy{maxAttempts: 5, initialDelay: 2 * time.Second, maxDelay: 10 * time.Minute},
		checkpointThreshold:   256 << 10,
		checkpointPauseFactor: 19,
	}
	for _, opt := range opts {
		opt(&o)
	}
	retry := o.retryPolicy
	switch {
	case o.now == nil:
		return o, base.Invalidf("Clock must not be nil")
	case o.logger == nil:
		return o, base.Invalidf("Logger must not be nil")
	case o.lockTimeout <= 0:
		return o, base.Invalidf("LockTimeout must be > 0, got %v", o.lockTimeout)
	case len(o.doneStatuses) == 0 || slices.Contains(o.doneStatuses, ""):
		return o, base.Invalidf("DoneStatuses needs one or more non-empty statuses, got %q", o.doneStatuses)
	case retry.maxAttempts <= 0:
		return o, base.Invalidf("MaxAttempts must be > 0, got %d", retry.maxAttempts)
	case retry.initialDelay <= 0 || retry.maxDelay < retry.initialDelay:
		return o, base.Invalidf("RetryBackoff needs 0 < initial <= limit, got %v and %v", retry.initialDelay, retry.maxDelay)
	}
	return o, nil
}
