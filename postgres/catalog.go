package postgres

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentstorage/agentstorage/driver"
)

// queueStat adds a query that sets *info if the log exists.
func (l *log) queueStat(batch *pgx.Batch, info **driver.Info) {
	batch.Queue(`SELECT id, modified, metadata FROM agentstorage_heads WHERE prefix = $1 AND id = $2`,
		l.catalog.prefix, []byte(l.id)).Query(func(rows pgx.Rows) error {
		infos, err := pgx.CollectRows(rows, scanInfo)
		*info = nil
		if len(infos) > 0 {
			*info = &infos[0]
		}
		return err
	})
}

func scanInfo(row pgx.CollectableRow) (driver.Info, error) {
	var (
		info         driver.Info
		id, metadata []byte
	)
	err := row.Scan(&id, &info.Modified, &metadata)
	info.ID, info.Metadata = string(id), metadata
	return info, err
}

// Stat implements [driver.Catalog].
func (c *Catalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	return c.newLog(id).readInfo(ctx)
}

func (l *log) readInfo(ctx context.Context) (driver.Info, error) {
	var info *driver.Info
	err := l.catalog.runQueries(ctx, l.session, func(batch *pgx.Batch) { l.queueStat(batch, &info) })
	if err != nil {
		return driver.Info{}, l.wrapError("stat", err)
	}
	if info == nil {
		return driver.Info{}, l.wrapError("stat", fs.ErrNotExist)
	}
	return *info, nil
}

// getIDRange returns the bounds of the IDs that start with prefix. The upper
// bound is exclusive, and works because UTF-8 has no byte 0xff.
func getIDRange(prefix string) (lower, upper []byte) { return []byte(prefix), []byte(prefix + "\xff") }

// List implements [driver.Catalog]. A page in ID order reads only its own logs.
// A page in time order reads the last entry of each log that has the query's prefix.
func (c *Catalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	return c.listLogs(ctx, c.pool, query)
}

func (c *Catalog) listLogs(ctx context.Context, session session, query driver.Query) ([]driver.Info, error) {
	sql, arguments := c.buildListQuery(query)
	var infos []driver.Info
	err := c.runQueries(ctx, session, func(batch *pgx.Batch) {
		batch.Queue(sql, arguments...).Query(func(rows pgx.Rows) (err error) {
			infos, err = pgx.CollectRows(rows, scanInfo)
			return err
		})
	})
	if err != nil {
		return nil, c.wrapError("list", err)
	}
	return infos, nil
}

func (c *Catalog) buildListQuery(query driver.Query) (sql string, arguments []any) {
	const selectSQL = `SELECT id, modified, metadata FROM agentstorage_heads WHERE prefix = $1 AND id >= $2 AND id < $3`
	lower, upper := getIDRange(query.Prefix)
	limit := int64(unlimited)
	if query.Limit > 0 {
		limit = int64(query.Limit)
	}
	if !query.NewestFirst {
		if query.After != nil {
			lower = []byte(max(query.Prefix, query.After.ID+"\x00"))
		}
		return selectSQL + ` ORDER BY id LIMIT $4`, []any{c.prefix, lower, upper, limit}
	}
	const orderSQL = ` ORDER BY modified DESC, id LIMIT $4`
	if query.After == nil {
		return selectSQL + orderSQL, []any{c.prefix, lower, upper, limit}
	}
	afterTime, afterID := query.After.Modified.Truncate(time.Microsecond), query.After.ID
	if !afterTime.Equal(query.After.Modified) {
		afterID = "" // every log at the truncated time is older
	}
	return selectSQL + ` AND (modified < $5 OR modified = $5 AND id > $6)` + orderSQL,
		[]any{c.prefix, lower, upper, limit, afterTime, []byte(afterID)}
}

func (c *Catalog) wrapError(op string, err error) error {
	return driver.WrapError(op, fmt.Sprintf("prefix %q", c.prefix), 0, err)
}

// UpdateInfo implements [driver.Catalog].
func (c *Catalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	l := c.newLog(id)
	if err := c.acquireForWrite(ctx); err != nil {
		return l.wrapError("update metadata", err)
	}
	defer c.guard.Release()
	var updateErr error
	err := c.pool.runLocked(ctx, l.key, func(tx *transaction) error {
		var stored *driver.Info
		info := driver.Info{ID: id}
		l.queueStat(tx.batch, &stored)
		scanRowInto(tx.batch.Queue(`SELECT clock_timestamp()`), &info.Modified)
		if err := tx.flush(); err != nil {
			return err
		}
		if stored != nil {
			info = *stored
		}
		info, updateErr = update(info)
		if updateErr != nil {
			return updateErr
		}
		tx.batch.Queue(`
			INSERT INTO agentstorage_logs
			VALUES ($1, $2, $3, false, $4, coalesce((SELECT end_seq FROM agentstorage_heads WHERE prefix = $1 AND id = $2), 0), nullif($5, ''))
			ON CONFLICT (prefix, id) DO UPDATE
			SET modified = excluded.modified, modified_seq = excluded.modified_seq, metadata = excluded.metadata`,
			c.prefix, []byte(id), newRandomID(), info.Modified.Truncate(time.Microsecond), string(info.Metadata))
		return nil
	})
	if updateErr != nil {
		return updateErr
	}
	return l.wrapError("update metadata", err)
}

// Remove implements [driver.Catalog].
func (c *Catalog) Remove(ctx context.Context, id string, idleSince time.Time) (bool, error) {
	l := c.newLog(id)
	if err := c.acquireForWrite(ctx); err != nil {
		return false, l.wrapError("remove", err)
	}
	defer c.guard.Release()
	var isRemoved bool
	err := c.pool.runLocked(ctx, l.key, func(tx *transaction) error {
		var info *driver.Info
		l.queueStat(tx.batch, &info)
		if err := tx.flush(); err != nil {
			return err
		}
		isRemoved = info != nil && (idleSince.IsZero() || info.Modified.Before(idleSince))
		if !isRemoved && !idleSince.IsZero() {
			return nil
		}
		l.queueStagingDeletion(tx, nil)
		tx.batch.Queue(`
			WITH removed AS (DELETE FROM agentstorage_logs WHERE prefix = $1 AND id = $2 RETURNING generation)
			DELETE FROM agentstorage_entries WHERE generation = (SELECT generation FROM removed)`,
			c.prefix, []byte(id))
		return tx.flush()
	})
	if err != nil {
		return false, l.wrapError("remove", err)
	}
	if isRemoved {
		l.publishChange()
	}
	return isRemoved, nil
}

// RemoveOrphans implements [driver.Sweeper]. It deletes the entries that a
// killed process staged for a large replacement.
func (c *Catalog) RemoveOrphans(ctx context.Context, prefix string, idleSince time.Time) error {
	if err := c.acquireForWrite(ctx); err != nil {
		return c.wrapError("remove orphans", err)
	}
	defer c.guard.Release()
	type orphan struct {
		ID         []byte
		Generation int64
	}
	var orphans []orphan
	lower, upper := getIDRange(prefix)
	err := c.pool.runQueries(ctx, func(batch *pgx.Batch) {
		batch.Queue(`SELECT id, generation FROM agentstorage_staged WHERE prefix = $1 AND id >= $2 AND id < $3 AND updated < $4`,
			c.prefix, lower, upper, idleSince).Query(func(rows pgx.Rows) (err error) {
			orphans, err = pgx.CollectRows(rows, pgx.RowToStructByPos[orphan])
			return err
		})
	})
	if err != nil {
		return c.wrapError("remove orphans", err)
	}
	for _, orphan := range orphans {
		l := c.newLog(string(orphan.ID))
		if err := l.deleteStaged(ctx, []int64{orphan.Generation}); err != nil {
			return l.wrapError("remove orphans", err)
		}
	}
	return nil
}
