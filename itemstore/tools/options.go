package tools

import (
	"net/url"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

const (
	// DefaultOutputCap is the default for [OutputCap].
	DefaultOutputCap = 64 << 10
	// DefaultMaxWait is the default for [MaxWait]. It is below the 60 s timeout
	// of most MCP clients.
	DefaultMaxWait = 50 * time.Second

	minOutputCap = 1 << 10
)

// An Option configures [New].
type Option func(*options)

type options struct {
	outputCap, maxAttempts int
	maxWait, defaultLease  time.Duration
	agent, browserURL      string
	toolNames              []string // nil offers every tool
	now                    func() time.Time

	isMock, isReadOnly, isForceDisabled, isShared bool
}

// OutputCap sets the maximum size of a result, at least 1 KiB. A read over it
// fails and says how to narrow the read; a write over it returns less detail.
// math.MaxInt removes the limit.
func OutputCap(bytes int) Option { return func(o *options) { o.outputCap = bytes } }

// MaxWait limits the wait argument of store_claim.
func MaxWait(duration time.Duration) Option { return func(o *options) { o.maxWait = duration } }

// Lease sets the lease of a claim that has no lease argument. With 0, the
// default, such a claim never expires.
func Lease(duration time.Duration) Option { return func(o *options) { o.defaultLease = duration } }

// MaxAttempts sets itemstore.ClaimRequest.MaxAttempts for every claim. With 0,
// the default, the store's limit applies.
func MaxAttempts(count int) Option { return func(o *options) { o.maxAttempts = count } }

// Agent names the caller in place of the store's itemstore.Agent, so that the
// sets of several agents can share one store handle.
func Agent(name string) Option { return func(o *options) { o.agent = name } }

// Shared is for a set whose callers cannot be told apart. It remembers no lease
// token, so each caller passes its own as if.lease.
func Shared() Option { return func(o *options) { o.isShared = true } }

// ReadOnly offers only store_get and store_list.
func ReadOnly() Option { return func(o *options) { o.isReadOnly = true } }

// Only offers only the named tools. store_batch then accepts only the operations
// whose tools are named, and upsert needs store_update or store_update_if.
func Only(names ...string) Option {
	return func(o *options) { o.toolNames = append([]string{}, names...) }
}

// NoForce removes the force argument, so that no call overrides another agent's
// lease or deletes an unfinished blocker.
func NoForce() Option { return func(o *options) { o.isForceDisabled = true } }

// Browser sets the store browser's address, such as "http://127.0.0.1:12233" or
// "127.0.0.1:12233". Each write's result then has a url that highlights its row.
func Browser(address string) Option { return func(o *options) { o.browserURL = address } }

// Mock adds "mock": true to every result. It is for a store of a mock run.
func Mock() Option { return func(o *options) { o.isMock = true } }

// Clock replaces time.Now as the origin of the durations in since and notBefore.
func Clock(now func() time.Time) Option { return func(o *options) { o.now = now } }

func newOptions(opts []Option) (o options, err error) {
	o = options{outputCap: DefaultOutputCap, maxWait: DefaultMaxWait, now: time.Now}
	for _, apply := range opts {
		apply(&o)
	}
	switch {
	case o.outputCap < minOutputCap:
		err = base.Invalidf("OutputCap must be >= %d, got %d", minOutputCap, o.outputCap)
	case o.maxWait < 0:
		err = base.Invalidf("MaxWait must be >= 0, got %v", o.maxWait)
	case o.defaultLease < 0:
		err = base.Invalidf("Lease must be >= 0, got %v", o.defaultLease)
	case o.maxAttempts < 0:
		err = base.Invalidf("MaxAttempts must be >= 0, got %d", o.maxAttempts)
	case o.now == nil:
		err = base.Invalidf("Clock must not be nil")
	case o.browserURL != "":
		o.browserURL, err = normalizeBrowserURL(o.browserURL)
	}
	return o, err
}

func normalizeBrowserURL(address string) (string, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" ||
		parsed.User != nil || strings.ContainsAny(address, "?#") {
		// The address is not quoted, since it may contain a secret.
		return "", base.Invalidf("Browser must be an address like http://127.0.0.1:12233, with no password or query")
	}
	return strings.TrimRight(parsed.String(), "/"), nil
}
