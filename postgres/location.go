package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/location"
)

func init() {
	driver.Register("postgres", parseLocation)
	driver.Register("postgresql", parseLocation)
}

// defaultConnectTimeout applies to a URL without connect_timeout, for which pgx would wait two minutes.
const defaultConnectTimeout = 5 * time.Second

// serverParameters are the server settings that a URL may name. pgx would send
// any unknown parameter to the server, a mistyped "prefix" included.
var serverParameters = []string{
	"application_name", "client_encoding", "options", "role", "search_path", "statement_timeout", "timezone",
}

// An endpoint is a database and the prefix of a catalog in it.
type endpoint struct {
	poolConfig *pgxpool.Config
	prefix     string
}

// parseLocation is the [driver.Opener] of this package's schemes. Like libpq, it
// completes the URL from the PG* environment variables and the files they name.
func parseLocation(text string, kind driver.Kind) (driver.Location, error) {
	_, rest, _ := strings.Cut(text, ":")
	address, query, _ := strings.Cut(rest, "?")
	address, hasSlashes := strings.CutPrefix(address, "//")
	authority, path, _ := strings.Cut(address, "/")
	// An unescaped password would spread into the parts that messages show.
	if !hasSlashes || strings.Count(authority, "@") > 1 || strings.Contains(path+query, "@") || strings.Contains(rest, "#") {
		return driver.Location{}, errMalformedURL
	}
	prefix, _, err := location.CutPrefix(query, kind)
	if err != nil {
		return driver.Location{}, err
	}
	if strings.Contains(strings.ToLower(path+prefix.Value), "password=") {
		return driver.Location{}, errMisplacedPassword
	}
	if err := validatePrefix(prefix.Stored); err != nil {
		return driver.Location{}, err
	}
	poolConfig, err := parsePoolConfig(address, removeParameters(query, "prefix"))
	if err != nil {
		return driver.Location{}, err
	}
	return driver.Location{
		Name:        formatName(&poolConfig.ConnConfig.Config, prefix.Value),
		Sharing:     driver.MultiProcess,
		OpenCatalog: endpoint{poolConfig: poolConfig, prefix: prefix.Stored}.openCatalog,
	}, nil
}

var errMalformedURL = base.Invalidf("the PostgreSQL URL is not like postgres://user:password@host:port/database?prefix=p; " +
	"percent-encode any / ? # @ or %% in its password or parameters")

var errMisplacedPassword = base.Invalidf("the PostgreSQL URL has password= in its database name or prefix, which messages show; " +
	"start the query with ? and join parameters with &")

// removeParameters keeps the other parameters as written, since libpq and
// net/url disagree on the meaning of "+".
func removeParameters(query string, names ...string) string {
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		escapedName, _, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(escapedName)
		return pair == "" || slices.Contains(names, name)
	})
	return strings.Join(pairs, "&")
}

func parsePoolConfig(address, query string) (*pgxpool.Config, error) {
	// The rest of a password with an unescaped "&" looks like another parameter.
	canQuoteQuery := removeParameters(query, "password", "sslpassword") == query
	config, err := pgxpool.ParseConfig("postgres://" + address + "?" + query)
	if err != nil {
		// pgx quotes the URL and redacts it on a best-effort basis, so only an
		// error that recurs without the credentials is safe to show.
		_, err = pgxpool.ParseConfig("postgres://localhost?" + query)
		if err == nil || !canQuoteQuery {
			return nil, errMalformedURL
		}
		// pgx does not redact a password under a mistyped name, so its quotation of the URL is removed.
		_, reason, _ := strings.CutLast(err.Error(), "`: ")
		return nil, base.Invalidf("the PostgreSQL URL's parameters are invalid: %s", reason)
	}
	for _, name := range slices.Sorted(maps.Keys(config.ConnConfig.RuntimeParams)) {
		if slices.Contains(serverParameters, name) {
			continue
		}
		if !canQuoteQuery {
			name = "(not shown, as it may be part of the password)"
		}
		return nil, base.Invalidf("unknown parameter %q in the PostgreSQL URL; pass a server setting as options=-c%%20name%%3Dvalue", name)
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, defaultConnectTimeout)
	if config.ConnConfig.ValidateConnect == nil && len(listServers(&config.ConnConfig.Config)) > 1 {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	return config, nil
}

// listServers returns the distinct host:port pairs, sorted.
func listServers(config *pgconn.Config) []string {
	formatServer := func(host string, port uint16) string {
		if network, _ := pgconn.NetworkAddress(host, port); network == "unix" {
			return url.PathEscape(host) + ":" + strconv.Itoa(int(port))
		}
		return net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(port)))
	}
	servers := []string{formatServer(config.Host, config.Port)}
	for _, fallback := range config.Fallbacks {
		servers = append(servers, formatServer(fallback.Host, fallback.Port))
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

// formatName returns the name that a project stores, so its format is fixed. It
// has only what identifies the data, so that agents with their own credentials
// or client settings agree on it.
func formatName(config *pgconn.Config, prefix string) string {
	identity := url.Values{"prefix": {prefix}}
	if searchPath := config.RuntimeParams["search_path"]; searchPath != "" {
		identity.Set("search_path", searchPath)
	}
	database := cmp.Or(config.Database, config.User) // the server's default
	return "postgres://" + strings.Join(listServers(config), ",") + "/" + url.PathEscape(database) + "?" + identity.Encode()
}

// An owningCatalog closes its pool.
type owningCatalog struct{ *Catalog }

// SchemaName returns the SQL schema of the tables. A project records it beside
// the location's name, which cannot show a search_path that the server applies.
func (c owningCatalog) SchemaName() string { return c.schemaName }

func (c owningCatalog) Close() error {
	defer c.pool.pool.Close()
	return c.Catalog.Close()
}

func (e endpoint) openCatalog(ctx context.Context, options driver.Options) (driver.Catalog, error) {
	opts := []Option{Prefix(e.prefix), LockTimeout(options.LockTimeout), Logger(options.Logger)}
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	pool, server, err := e.connect(ctx, config.lockTimeout)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	config.isReadOnly = options.ReadOnly || options.MustExist // so that no tables are created
	catalog, err := newCatalog(ctx, pool, server, config)
	if err != nil {
		pool.Close()
		return nil, err
	}
	catalog.isReadOnly = options.ReadOnly
	if options.MustExist && !catalog.hasSchema.Load() {
		return nil, errors.Join(errNoSchema, owningCatalog{catalog}.Close())
	}
	return owningCatalog{catalog}, nil
}

// connect opens a pool. Behind a pooler it uses no named prepared statements,
// which PgBouncer in transaction mode supports only in some configurations.
func (e endpoint) connect(ctx context.Context, timeout time.Duration) (*pgxpool.Pool, serverInfo, error) {
	config := e.poolConfig.Copy()
	// The context would also end the pool's creation of its minimum connections.
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, serverInfo{}, err
	}
	server, err := inspectServer(ctx, pool, timeout)
	if err != nil {
		pool.Close()
		return nil, serverInfo{}, err
	}
	if !server.isBehindPooler || config.ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		return pool, server, nil
	}
	pool.Close()
	config = e.poolConfig.Copy()
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return pool, server, err
}
