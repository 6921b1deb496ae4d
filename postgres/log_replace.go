package postgres

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

// stageBatchSize is how many bytes of a replacement are held in memory.
const stageBatchSize = 4 << 20

// A replacement is one call to Replace. It builds a new generation of the log:
//
//  1. Each full batch of Edit.With is committed under the new generation, which
//     agentstorage_staged lists and no reader sees. Between batches the call
//     holds no lock and no connection, so With may read through the same pool.
//  2. One transaction validates the cursor, writes the last batch, moves the
//     rows that stay, deletes the others and switches the log's row.
//
// That transaction, like Remove, also deletes the log's other staged
// generations: their writers were killed, or now have a stale cursor.
//
// A new generation also keeps the deleted rows out of the log's index range,
// so they cannot slow appends while an old snapshot prevents a vacuum.
type replacement struct {
	log        *log
	edit       agentstorage.Edit
	generation int64
	tag        int64

	hasStaged   bool
	stagedCount int64
	batch       []json.RawMessage
}

var errStagingDeleted = fmt.Errorf("%w: it was replaced or removed during this replacement", agentstorage.ErrConflict)

// Replace implements [agentstorage.RawLog].
func (l *log) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if err := l.catalog.acquireForWrite(ctx); err != nil {
		return l.wrapError("replace", err)
	}
	defer l.catalog.guard.Release()
	if edit.Clear {
		edit = agentstorage.Edit{Clear: true, With: edit.With, At: agentstorage.End}
	} else if edit.At != agentstorage.Start {
		if _, err := decodePosition(edit.At); err != nil {
			return l.wrapError("replace", err)
		}
	}
	r := &replacement{log: l, edit: edit, generation: newRandomID(), tag: newRandomID()}
	err := r.stageEntries(ctx)
	if err == nil {
		err = l.wrapError("replace", l.session.runLocked(ctx, l.key, r.switchGeneration))
	}
	if err != nil {
		r.discardStaged(ctx)
		return err
	}
	l.knownEnd.Store(nil)
	l.publishChange()
	return nil
}

// stageEntries ranges over Edit.With, and leaves its last entries in r.batch.
func (r *replacement) stageEntries(ctx context.Context) error {
	if r.edit.With == nil {
		return nil
	}
	byteCount := 0
	for entry, err := range r.edit.With {
		if err != nil {
			return err
		}
		if byteCount >= stageBatchSize {
			// No reader sees a staged batch, so a lost reply is a plain failure.
			err, _ = cutUnknownOutcome(r.log.session.runLocked(ctx, r.log.key, r.stageBatch))
			r.hasStaged = true
			if err != nil {
				return r.log.wrapError("replace", err)
			}
			r.stagedCount += int64(len(r.batch))
			r.batch, byteCount = nil, 0
		}
		r.batch = append(r.batch, entry)
		byteCount += len(entry)
	}
	return nil
}

func (r *replacement) stageBatch(tx *transaction) error {
	if r.hasStaged {
		r.queueStagingCheck(tx, `UPDATE agentstorage_staged SET updated = clock_timestamp() WHERE prefix = $1 AND id = $2 AND generation = $3`)
	} else {
		r.queueStagingCheck(tx, `INSERT INTO agentstorage_staged VALUES ($1, $2, $3, clock_timestamp())`)
	}
	if err := r.queueBatch(tx); err != nil {
		return err
	}
	return tx.flush()
}

// queueStagingCheck queues a statement that must affect the generation's row in agentstorage_staged.
func (r *replacement) queueStagingCheck(tx *transaction, sql string) {
	requireRowCount(tx.batch.Queue(sql, r.log.catalog.prefix, []byte(r.log.id), r.generation), 1, errStagingDeleted)
}

func requireRowCount(query *pgx.QueuedQuery, expected int64, mismatch error) {
	query.Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() != expected {
			return mismatch
		}
		return nil
	})
}

func (r *replacement) queueBatch(tx *transaction) error {
	texts, err := convertEntries(r.batch)
	if err != nil || len(texts) == 0 {
		return err
	}
	tx.batch.Queue(`
		INSERT INTO agentstorage_entries
		SELECT $1::bigint, $2::bigint + ordinality, $3::bigint, statement_timestamp(), entry
		FROM unnest($4::text[]) WITH ORDINALITY AS n(entry, ordinality)`,
		r.generation, int64(r.edit.Keep)+r.stagedCount, r.tag, texts)
	return nil
}

func (r *replacement) switchGeneration(tx *transaction) error {
	head, atSeq, err := r.validateEdit(tx)
	if err != nil {
		return err
	}
	if r.hasStaged {
		r.queueStagingCheck(tx, `DELETE FROM agentstorage_staged WHERE prefix = $1 AND id = $2 AND generation = $3`)
	}
	r.log.queueStagingDeletion(tx, nil)
	if err := r.queueBatch(tx); err != nil {
		return err
	}
	newAtSeq := int64(r.edit.Keep) + r.stagedCount + int64(len(r.batch))
	if r.edit.Clear {
		tx.batch.Queue(`DELETE FROM agentstorage_entries WHERE generation = $1`, head.generation)
	} else {
		r.queueMoves(tx, head, atSeq, newAtSeq)
	}
	err = tx.flush()
	if getSQLState(err) == codeInvalidText {
		return fmt.Errorf("%w: an entry is not JSON; restore it from a backup, or clear the log", agentstorage.ErrCorrupt)
	}
	if err != nil || !head.exists() && newAtSeq == 0 {
		return err
	}
	tx.batch.Queue(`
		INSERT INTO agentstorage_logs VALUES ($1, $2, $3, true, clock_timestamp(), $4, NULL)
		ON CONFLICT (prefix, id) DO UPDATE
		SET generation = excluded.generation, is_replaced = true, modified = excluded.modified, modified_seq = excluded.modified_seq`,
		r.log.catalog.prefix, []byte(r.log.id), r.generation, newAtSeq+head.endSeq-atSeq)
	r.log.queueNotification(tx)
	return nil
}

// validateEdit returns the log's head, and the number of entries before Edit.At.
func (r *replacement) validateEdit(tx *transaction) (head, int64, error) {
	atRange, err := newRangeBefore(r.edit.At, 0)
	if err != nil {
		return head{}, 0, err
	}
	at := r.log.queueRead(tx.batch, atRange)
	err = tx.flush()
	if err == nil {
		err = at.validate()
	}
	switch {
	case err != nil:
		return head{}, 0, err
	case r.edit.Exact && at.startSeq < at.head.endSeq:
		return head{}, 0, driver.ErrNotAtEnd
	case r.edit.Keep < 0 || int64(r.edit.Keep) > at.startSeq:
		return head{}, 0, base.Invalidf("Edit.Keep must be between 0 and the %d entries before the cursor, got %d", at.startSeq, r.edit.Keep)
	}
	return at.head, at.startSeq, nil
}

// queueMoves moves the rows that stay to the new generation, and deletes the
// rest. It counts and parses those, since only Clear may discard corruption.
func (r *replacement) queueMoves(tx *transaction, head head, atSeq, newAtSeq int64) {
	const moveSQL = `UPDATE agentstorage_entries SET generation = $1, seq = seq + $2 WHERE generation = $3 AND seq > $4 AND seq <= $5`
	const deleteSQL = `DELETE FROM agentstorage_entries WHERE generation = $1 AND entry::json IS NOT NULL`
	keepCount := int64(r.edit.Keep)
	errMissingRows := fmt.Errorf("%w: agentstorage_entries lacks rows of the log; restore them from a backup, or clear it", agentstorage.ErrCorrupt)
	requireRowCount(tx.batch.Queue(moveSQL, r.generation, 0, head.generation, 0, keepCount), keepCount, errMissingRows)
	requireRowCount(tx.batch.Queue(moveSQL, r.generation, newAtSeq-atSeq, head.generation, atSeq, head.endSeq), head.endSeq-atSeq, errMissingRows)
	requireRowCount(tx.batch.Queue(deleteSQL, head.generation), atSeq-keepCount, errMissingRows)
}

// discardStaged deletes what a failed replacement staged. If the replacement did
// commit, agentstorage_staged no longer lists its generation.
func (r *replacement) discardStaged(ctx context.Context) {
	if !r.hasStaged {
		return
	}
	graceContext, cancel := withGracePeriod(ctx)
	defer cancel()
	err := r.log.deleteStaged(graceContext, []int64{r.generation})
	if err != nil {
		r.log.catalog.logger.Warn("postgres: staged entries remain until the log is replaced, removed or pruned", "log", r.log.id, "error", err)
	}
}

func (l *log) deleteStaged(ctx context.Context, generations []int64) error {
	return l.session.runLocked(ctx, l.key, func(tx *transaction) error {
		l.queueStagingDeletion(tx, generations)
		return tx.flush()
	})
}

// queueStagingDeletion deletes the log's staged generations: those given, or all for nil.
func (l *log) queueStagingDeletion(tx *transaction, generations []int64) {
	tx.batch.Queue(`
		WITH staged AS (
			DELETE FROM agentstorage_staged
			WHERE prefix = $1 AND id = $2 AND ($3::bigint[] IS NULL OR generation = ANY ($3::bigint[])) RETURNING generation)
		DELETE FROM agentstorage_entries WHERE generation = ANY (ARRAY(SELECT generation FROM staged))`,
		l.catalog.prefix, []byte(l.id), generations)
}
