package conformance

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage"
)

// A Rule is one of the rules of [agentstorage.Storage].
type Rule int

// The rules, with the numbers that they have there.
const (
	Durable Rule = iota + 1
	AllOrNothing
	Shared
	Fresh
	Owned
	CheapToRepeat
	Faithful
	HonestAboutDamage
	Bounded
)

func (r Rule) isValid() bool { return Durable <= r && r <= Bounded }

func (r Rule) String() string {
	if !r.isValid() {
		return fmt.Sprintf("Rule(%d)", int(r))
	}
	return [...]string{
		"Durable", "AllOrNothing", "Shared", "Fresh", "Owned", "CheapToRepeat", "Faithful", "HonestAboutDamage", "Bounded",
	}[r-Durable]
}

// An Option tells [Run] or [Benchmark] about the backend.
type Option func(*config)

type config struct {
	requireLog, requireExtensions, discards, sameHandle, oneHandle, wholeLog, largeEntries bool

	waived                 []Rule
	transactions           transactor
	corrupters             []corrupter
	caseTimeout            time.Duration // for a whole case
	allocationRetryTimeout time.Duration // for a cost to come out under its limit
}

type corrupter = func(t *testing.T) (open Opener[agentstorage.Entry], corruptData func() error)

// RequireLog fails a backend that is not an [agentstorage.Log]. Otherwise the
// cases that need one are skipped.
func RequireLog() Option { return func(c *config) { c.requireLog = true } }

// RequireExtensions fails a backend whose [agentstorage.RawLog] does not read
// backward at a cost that is independent of the position, or whose error for a
// malformed cursor does not match fs.ErrInvalid. Otherwise those two cases are
// skipped for such a backend.
func RequireExtensions() Option { return func(c *config) { c.requireExtensions = true } }

type transactor = func(t *testing.T) (open Opener[agentstorage.Entry], begin func() (log agentstorage.Log[agentstorage.Entry], rollback func() error, err error))

// Transactions lets the suite check a backend whose logs can join a caller's
// transaction. Like Run's own argument, fresh sets up a new, empty log. begin
// starts a transaction, and returns the same log within it.
func Transactions(fresh func(t *testing.T) (open Opener[agentstorage.Entry], begin func() (log agentstorage.Log[agentstorage.Entry], rollback func() error, err error))) Option {
	return func(c *config) { c.transactions = fresh }
}

// Damage lets the suite check rule 8. Like Run's own argument, fresh sets up
// a new, empty log. The suite appends 250 entries to it, closes its handles,
// and calls corruptData, which must corrupt or remove a part of what is stored.
// Give the option once for each kind of corruption.
func Damage(fresh func(t *testing.T) (open Opener[agentstorage.Entry], corruptData func() error)) Option {
	return func(c *config) { c.corrupters = append(c.corrupters, fresh) }
}

// LargeEntries adds the cases with entries of 64 and 128 MiB, which take
// seconds and about a gigabyte of memory.
func LargeEntries() Option { return func(c *config) { c.largeEntries = true } }

// Discards declares that the backend keeps nothing, like package none.
func Discards() Option { return func(c *config) { c.discards = true } }

// SameHandle declares that the data lives in its one handle, as in package
// mem. The Opener returns that handle every time, and the suite never closes it.
func SameHandle() Option { return func(c *config) { c.sameHandle = true } }

// OneHandleAtATime declares that a handle must be closed before the next one
// is opened, as with a database file that one process owns.
func OneHandleAtATime() Option { return func(c *config) { c.oneHandle = true } }

// WholeLog declares that the backend loads and rewrites the log as a whole,
// like package jsonfile. Of rule 6, only the repeated Read is then checked.
func WholeLog() Option { return func(c *config) { c.wholeLog = true } }

// Waive declares rules that the backend does not promise, and skips their cases.
func Waive(rules ...Rule) Option {
	return func(c *config) { c.waived = append(c.waived, rules...) }
}

func newConfig(opts []Option) (*config, error) {
	cfg := &config{caseTimeout: 2 * time.Minute, allocationRetryTimeout: 6 * time.Second}
	for _, opt := range opts {
		opt(cfg)
	}
	if i := slices.IndexFunc(cfg.waived, func(r Rule) bool { return !r.isValid() }); i >= 0 {
		return nil, fmt.Errorf("conformance.Waive: there is no %v", cfg.waived[i])
	}
	if slices.ContainsFunc(cfg.corrupters, func(d corrupter) bool { return d == nil }) {
		return nil, errors.New("conformance.Damage: the function is nil")
	}
	if cfg.discards && (cfg.requireLog || len(cfg.corrupters) > 0) {
		return nil, errors.New("conformance.Discards: a backend that keeps nothing has no cursors and no corruption")
	}
	return cfg, nil
}
