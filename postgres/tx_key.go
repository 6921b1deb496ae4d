package postgres

import (
	"context"
	"encoding/json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/keycheck"
)

// A txCatalog reads a catalog in the caller's transaction, which may hold the
// pool's last connection.
type txCatalog struct {
	*Catalog
	session *txSession
}

func (c txCatalog) newTxLog(id string) *log {
	l := c.newLog(id)
	l.session, l.isInTx = c.session, true
	return l
}

func (c txCatalog) OpenLog(id string) (agentstorage.RawLog, error) { return c.newTxLog(id), nil }

func (c txCatalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	return c.newTxLog(id).readInfo(ctx)
}

func (c txCatalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	return c.listLogs(ctx, c.session, query)
}

// A keyCheckedLog refuses to start a log without the key of the catalog's other
// logs, as a set does.
type keyCheckedLog struct {
	*log
	txCatalog    txCatalog
	writer       keycheck.Writer
	isKeyChecked bool
}

// Last waives the check for a log that has entries, since its handle checks the
// key against the last one.
func (l *keyCheckedLog) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	page, err := l.log.Last(ctx, n)
	l.isKeyChecked = l.isKeyChecked || len(page.Entries) > 0
	return page, err
}

func (l *keyCheckedLog) Append(ctx context.Context, from agentstorage.Cursor, decide func(agentstorage.Page) ([]json.RawMessage, error)) (agentstorage.Cursor, error) {
	if err := l.checkKey(ctx); err != nil {
		return agentstorage.Start, err
	}
	return l.log.Append(ctx, from, decide)
}

func (l *keyCheckedLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if edit.With != nil {
		if err := l.checkKey(ctx); err != nil {
			return err
		}
	}
	return l.log.Replace(ctx, edit)
}

func (l *keyCheckedLog) checkKey(ctx context.Context) error {
	if l.isKeyChecked {
		return nil
	}
	err := l.writer.RequireMatchingKey(ctx, l.txCatalog, l.id)
	l.isKeyChecked = err == nil
	return err
}
