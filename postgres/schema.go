package postgres

import (
	"context"
	_ "embed" // for schema.sql
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage"
)

//go:embed schema.sql
var schemaSQL string

const (
	schemaVersion = 1
	// schemaLockKey is the advisory lock that serializes the creation of the schema.
	schemaLockKey int64 = 0x6167656e7473746f
	// minServerVersion is the first with security_invoker views, and the oldest that pgx supports.
	minServerVersion = 150000
)

// Schema returns the SQL script that creates the tables, the view and the
// functions. [New] runs it when they are missing. Run it as a migration instead
// if the application's role may not create tables.
func Schema() string { return schemaSQL }

type serverInfo struct {
	// isBehindPooler reports a proxy such as PgBouncer, where LISTEN and prepared
	// statements may not outlast a transaction.
	isBehindPooler bool
	// schemaName is the SQL schema of the tables, whether or not they exist yet.
	schemaName string
}

// inspectServer refuses a server that cannot keep the contract. It does not
// retry, so that a wrong address fails promptly.
func inspectServer(ctx context.Context, pool *pgxpool.Pool, acquireTimeout time.Duration) (serverInfo, error) {
	conn, err := acquireConnection(ctx, pool, acquireTimeout)
	if err != nil {
		return serverInfo{}, err
	}
	defer conn.Release()
	var (
		version                        int
		serverEncoding, clientEncoding string
		isStandby                      bool
		processID                      int64
		path                           searchPath
	)
	err = conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
		       current_setting('client_encoding'), pg_is_in_recovery(), pg_backend_pid(),`+searchPathSQL,
		pgx.QueryExecModeExec).Scan(&version, &serverEncoding, &clientEncoding, &isStandby, &processID,
		&path.setting, &path.role, &path.usableSchemas, &path.resolvedSchema)
	switch {
	case err != nil:
		return serverInfo{}, translateError(ctx, err)
	case version < minServerVersion:
		return serverInfo{}, fmt.Errorf("%w: server_version_num must be >= %d, got %d", errors.ErrUnsupported, minServerVersion, version)
	case serverEncoding != "UTF8":
		return serverInfo{}, fmt.Errorf("%w: the database's encoding must be UTF8, got %s; create one with ENCODING 'UTF8'",
			errors.ErrUnsupported, serverEncoding)
	case clientEncoding != "UTF8":
		return serverInfo{}, fmt.Errorf("%w: client_encoding must be UTF8, got %s", errors.ErrUnsupported, clientEncoding)
	case isStandby:
		return serverInfo{}, errStandby
	}
	// A pooler gives each client a process ID of its own invention.
	isBehindPooler := processID != int64(conn.Conn().PgConn().PID())
	return serverInfo{isBehindPooler: isBehindPooler, schemaName: path.getFirstSchema()}, path.requireFirstSchema()
}

// findSchemaSQL reads pg_class because to_regclass can answer from a cache that
// predates the wait for schemaLockKey.
const findSchemaSQL = `
	SELECT EXISTS (
		SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = 'agentstorage_schema' AND n.nspname = $1::text AND n.nspname = ANY (current_schemas(false)))`

// prepareSchema verifies the schema, and creates it first if that is needed and allowed.
func (c *Catalog) prepareSchema(ctx context.Context) error {
	exists, err := c.findSchema(ctx)
	if err != nil || exists || c.isReadOnly {
		return err
	}
	err = c.pool.runWithRetry(ctx, func(conn *pgx.Conn) error {
		return markIfDisconnected(conn, translateError(ctx, c.createSchema(ctx, conn)))
	})
	if err != nil {
		return fmt.Errorf("create the tables (a role that may create them can run postgres.Schema() instead): %w", err)
	}
	_, err = c.findSchema(ctx)
	return err
}

func (c *Catalog) createSchema(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var exists bool
		batch := &pgx.Batch{}
		batch.Queue(`SELECT set_config('lock_timeout', $1, true)`, fmt.Sprint(toTimeoutMilliseconds(c.lockTimeout)))
		batch.Queue(`SELECT pg_advisory_xact_lock($1)`, schemaLockKey)
		scanRowInto(batch.Queue(findSchemaSQL, c.schemaName), &exists)
		err := tx.SendBatch(ctx, batch).Close()
		if err != nil || exists {
			return err
		}
		_, err = tx.Exec(ctx, schemaSQL)
		return err
	})
}

// findSchema reports whether the tables exist, and refuses another version of them.
func (c *Catalog) findSchema(ctx context.Context) (exists bool, err error) {
	if c.hasSchema.Load() {
		return true, nil
	}
	err = c.pool.runQueries(ctx, func(batch *pgx.Batch) { scanRowInto(batch.Queue(findSchemaSQL, c.schemaName), &exists) })
	if err != nil || !exists {
		return false, err
	}
	var version int
	err = c.pool.runQueries(ctx, func(batch *pgx.Batch) {
		scanRowInto(batch.Queue(`SELECT coalesce(max(version), 0) FROM agentstorage_schema`), &version)
	})
	switch {
	case err != nil:
		return false, err
	case version > schemaVersion:
		return false, fmt.Errorf("%w: the tables have schema version %d, and this program supports version %d; upgrade agentstorage",
			errors.ErrUnsupported, version, schemaVersion)
	case version < schemaVersion:
		return false, fmt.Errorf("%w: agentstorage_schema has no valid version; restore it from a backup", agentstorage.ErrCorrupt)
	}
	c.hasSchema.Store(true)
	return true, nil
}

var errNoSchema = fmt.Errorf("postgres: the database has no agentstorage tables in its search_path: %w", fs.ErrNotExist)
