// Package postgres stores logs, sets and item stores in PostgreSQL 15 or later.
//
// Importing it registers the schemes postgres:// and postgresql://:
//
//	set, err := logset.Open[Entry](ctx, "postgres://app@db/app?prefix=chats")
//
// [New] returns a catalog on an existing pool, for logset.New, and [LogInTx]
// returns a log that commits with the caller's own transaction.
package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	prefix      string
	lockTimeout time.Duration
	logger      *slog.Logger
	isReadOnly  bool
}

// Prefix names the catalog. Catalogs with different prefixes share the tables
// and nothing else. The default is "logs", as in a set's location.
func Prefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// LockTimeout bounds each wait for a log's lock or for a connection from the
// pool, after which the call fails with ErrLocked. The default is 30 seconds.
func LockTimeout(timeout time.Duration) Option { return func(c *config) { c.lockTimeout = timeout } }

// Logger receives reports of failures that the catalog recovers from. The
// default is slog.Default.
func Logger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// ReadOnly makes every write fail with fs.ErrPermission. [New] then creates no
// tables, and a database without them has no logs.
func ReadOnly() Option { return func(c *config) { c.isReadOnly = true } }

// maxPrefixSize keeps a prefix and an ID within the size limit of a B-tree key.
const maxPrefixSize = 1024

func validatePrefix(prefix string) error {
	if prefix == "" || len(prefix) > maxPrefixSize || !utf8.ValidString(prefix) || strings.ContainsRune(prefix, 0) {
		return base.Invalidf("postgres: Prefix must be 1 to %d bytes of UTF-8 without NUL, got %.80q", maxPrefixSize, prefix)
	}
	return nil
}

func newConfig(opts []Option) (config, error) {
	c := config{prefix: "logs", lockTimeout: base.DefaultLockTimeout, logger: slog.Default()}
	for _, opt := range opts {
		opt(&c)
	}
	if c.lockTimeout <= 0 {
		return c, base.Invalidf("postgres: LockTimeout must be > 0, got %v", c.lockTimeout)
	}
	if c.logger == nil {
		return c, base.Invalidf("postgres: Logger must not be nil")
	}
	return c, validatePrefix(c.prefix)
}

// A Catalog is the logs of one prefix in a database. It is safe for concurrent use.
type Catalog struct {
	config
	schemaName  string // see serverInfo
	guard       *syncutil.CloseGuard
	pool        *poolSession
	clockSample atomic.Pointer[clockSample]
	watcher     *watcher
	notifier    *notifier
	// hasSchema is false only in a read-only catalog, until a writer has created the tables.
	hasSchema atomic.Bool
}

var (
	_ driver.Catalog = (*Catalog)(nil)
	_ driver.Sweeper = (*Catalog)(nil)
)

// New returns a catalog on pool, which it never closes. It checks the server
// and, if the first schema of the search_path has no tables yet, creates [Schema].
// A search_path that resolves to a later schema is an fs.ErrInvalid error.
//
// The catalog must be closed before the pool.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Catalog, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if pool == nil {
		return nil, base.Invalidf("postgres: the pool must not be nil")
	}
	server, err := inspectServer(ctx, pool, config.lockTimeout)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return newCatalog(ctx, pool, server, config)
}

func newCatalog(ctx context.Context, pool *pgxpool.Pool, server serverInfo, config config) (*Catalog, error) {
	c := &Catalog{config: config, schemaName: server.schemaName, guard: syncutil.NewCloseGuard()}
	c.pool = &poolSession{pool: pool, lockTimeout: config.lockTimeout}
	c.watcher = newWatcher(c, !server.isBehindPooler)
	c.notifier = newNotifier(c)
	if err := c.prepareSchema(ctx); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return c, nil
}

// OpenLog implements [driver.Catalog].
func (c *Catalog) OpenLog(id string) (agentstorage.RawLog, error) {
	if err := driver.ValidateID(id); err != nil {
		return nil, err
	}
	return c.newLog(id), nil
}

// Close waits for the calls in progress, and ends the catalog's goroutines and
// its LISTEN connection. Later calls fail with ErrClosed.
func (c *Catalog) Close() error {
	c.guard.Close()
	return nil
}
