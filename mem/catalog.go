package mem

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/memlog"
)

// A Catalog is a [driver.Catalog] in memory. Pass it to logset.New.
type Catalog struct {
	lockTimeout time.Duration

	mu sync.Mutex
	// logs holds those that exist, and those that a call is using.
	logs btree.Map[string, *countedLog]
}

var _ driver.Catalog = (*Catalog)(nil)

type countedLog struct {
	*rawLog
	id        string
	callCount int // guarded by Catalog.mu
}

// NewCatalog returns an empty catalog.
func NewCatalog() *Catalog { return &Catalog{lockTimeout: base.DefaultLockTimeout} }

func (c *Catalog) acquireLog(id string) *countedLog {
	c.mu.Lock()
	defer c.mu.Unlock()
	log, found := c.logs.Get(id)
	if !found {
		log = &countedLog{rawLog: newRawLog(memlog.State{}, c.lockTimeout), id: strings.Clone(id)}
		c.logs.Set(log.id, log)
	}
	log.callCount++
	return log
}

func (c *Catalog) releaseLog(log *countedLog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	log.callCount--
	if log.callCount == 0 && !log.latest.Load().exists() {
		c.logs.Delete(log.id)
	}
}

func (v *version) getInfo(id string) driver.Info {
	return driver.Info{ID: id, Modified: v.modified, Metadata: bytes.Clone(v.metadata)}
}

// OpenLog implements [driver.Catalog].
func (c *Catalog) OpenLog(id string) (agentstorage.RawLog, error) { return catalogLog{c, id}, nil }

// Stat implements [driver.Catalog].
func (c *Catalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	log := c.acquireLog(id)
	defer c.releaseLog(log)
	latest := log.latest.Load()
	if !latest.exists() {
		return driver.Info{}, driver.WrapError("stat", id, 0, fs.ErrNotExist)
	}
	return latest.getInfo(id), ctx.Err()
}

// List implements [driver.Catalog].
func (c *Catalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	firstID := query.Prefix
	if query.After != nil && !query.NewestFirst {
		firstID = max(firstID, query.After.ID+"\x00")
	}
	var infos []driver.Info
	c.mu.Lock()
	c.logs.Ascend(firstID, func(id string, log *countedLog) bool {
		if !strings.HasPrefix(id, query.Prefix) {
			return false
		}
		if latest := log.latest.Load(); latest.exists() {
			infos = append(infos, driver.Info{ID: id, Modified: latest.modified, Metadata: latest.metadata})
		}
		return query.NewestFirst || query.Limit <= 0 || len(infos) < query.Limit
	})
	c.mu.Unlock()
	infos = query.SelectPage(infos)
	for i := range infos {
		infos[i].Metadata = bytes.Clone(infos[i].Metadata)
	}
	return infos, ctx.Err()
}

// UpdateInfo implements [driver.Catalog].
func (c *Catalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	log := c.acquireLog(id)
	defer c.releaseLog(log)
	if err := log.lock(ctx); err != nil {
		return err
	}
	defer log.writeMutex.Unlock()
	next := *log.latest.Load()
	if !next.exists() {
		next.modified = getWallClockTime()
	}
	info, err := update(next.getInfo(id))
	if err != nil {
		return err
	}
	next.modified, next.metadata = info.Modified.Round(0), bytes.Clone(info.Metadata)
	log.publishVersion(next)
	return nil
}

// Remove implements [driver.Catalog].
func (c *Catalog) Remove(ctx context.Context, id string, idleSince time.Time) (bool, error) {
	log := c.acquireLog(id)
	defer c.releaseLog(log)
	if err := log.lock(ctx); err != nil {
		return false, err
	}
	defer log.writeMutex.Unlock()
	latest := log.latest.Load()
	if !latest.exists() || !idleSince.IsZero() && !latest.modified.Before(idleSince) {
		return false, nil
	}
	log.publishVersion(version{})
	return true, nil
}

// Close frees every log.
func (c *Catalog) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logs.Clear()
	return nil
}

// A catalogLog acquires its log for each call, so that an ID that is never
// written takes no memory.
type catalogLog struct {
	catalog *Catalog
	id      string
}

func (catalogLog) Capabilities() agentstorage.Capabilities { return capabilities }

func (l catalogLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Next(ctx, from, limit)
}

func (l catalogLog) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Last(ctx, n)
}

func (l catalogLog) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Before(ctx, at, n)
}

func (l catalogLog) Wait(ctx context.Context, at agentstorage.Cursor) error {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Wait(ctx, at)
}

func (l catalogLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Append(ctx, from, decide)
}

func (l catalogLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	log := l.catalog.acquireLog(l.id)
	defer l.catalog.releaseLog(log)
	return log.Replace(ctx, edit)
}
