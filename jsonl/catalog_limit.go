package jsonl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// These limits keep a catalog under 512 open files.
const (
	maxConcurrentReads  = 64 // two files each
	maxConcurrentWrites = 48 // up to five
	maxConcurrentScans  = 8
	// maxReadsPerLog keeps a log whose lock is stuck from blocking the others.
	maxReadsPerLog = 8
)

// A callLimiter queues one kind of call when too many would have files open. Each
// kind has its own, since a write may wait for a read, as in Copy.
type callLimiter struct {
	total       syncutil.Semaphore
	perLogLimit int
	timeout     time.Duration
	mutex       sync.Mutex
	sharesByID  map[string]*logShare // of the logs that have calls in progress
}

// A logShare limits the calls on one log.
type logShare struct {
	semaphore syncutil.Semaphore
	userCount int // guarded by callLimiter.mutex
}

func newCallLimiter(totalLimit, perLogLimit int, timeout time.Duration) *callLimiter {
	return &callLimiter{total: syncutil.NewSemaphore(totalLimit), perLogLimit: perLogLimit, timeout: timeout, sharesByID: map[string]*logShare{}}
}

// acquire admits a call on the log with an ID. The caller must then call release.
func (c *callLimiter) acquire(ctx context.Context, id string) error {
	share := c.addUsers(id, 1)
	err := share.AcquireWithin(ctx, c.timeout)
	if err == nil {
		err = c.total.AcquireWithin(ctx, c.timeout)
		if err == nil {
			return nil
		}
		share.Release()
	}
	c.addUsers(id, -1)
	if errors.Is(err, agentstorage.ErrLocked) {
		return fmt.Errorf("%w: queued behind other calls on the set for LockTimeout (%v); look for a stuck process that holds a log's lock",
			err, c.timeout)
	}
	return err
}

func (c *callLimiter) release(id string) {
	c.total.Release()
	c.addUsers(id, -1).Release()
}

// addUsers changes the number of calls that use a log's semaphore, and returns it.
func (c *callLimiter) addUsers(id string, delta int) syncutil.Semaphore {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	share := c.sharesByID[id]
	if share == nil {
		share = &logShare{semaphore: syncutil.NewSemaphore(c.perLogLimit)}
		c.sharesByID[id] = share
	}
	share.userCount += delta
	if share.userCount == 0 {
		delete(c.sharesByID, id)
	}
	return share.semaphore
}

// A limitedLog is a log of a catalog, whose calls pass the catalog's limiters.
type limitedLog struct {
	*log
	id            string
	reads, writes *callLimiter
}

func (l *limitedLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	if _, isAtEnd := l.isAtEnd(from); isAtEnd {
		return agentstorage.Page{End: from}, nil // no file was opened
	}
	return l.readPage(ctx, func(ctx context.Context) (agentstorage.Page, error) { return l.readAfter(ctx, from, limit) })
}

func (l *limitedLog) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	return l.readPage(ctx, func(ctx context.Context) (agentstorage.Page, error) { return l.log.Last(ctx, n) })
}

func (l *limitedLog) readPage(ctx context.Context, fetch func(context.Context) (agentstorage.Page, error)) (agentstorage.Page, error) {
	if err := l.reads.acquire(ctx, l.id); err != nil {
		return agentstorage.Page{}, err
	}
	defer l.reads.release(l.id)
	page, err := fetch(ctx)
	if more := page.More; more != nil {
		page.More = func(ctx context.Context) (agentstorage.Page, error) { return l.readPage(ctx, more) }
	}
	return page, err
}

func (l *limitedLog) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	if err := l.reads.acquire(ctx, l.id); err != nil {
		return agentstorage.Page{}, agentstorage.Start, err
	}
	defer l.reads.release(l.id)
	return l.log.Before(ctx, at, n)
}

func (l *limitedLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	if err := l.writes.acquire(ctx, l.id); err != nil {
		return agentstorage.Start, err
	}
	defer l.writes.release(l.id)
	return l.log.Append(ctx, from, decide)
}

func (l *limitedLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if err := l.writes.acquire(ctx, l.id); err != nil {
		return err
	}
	defer l.writes.release(l.id)
	return l.log.Replace(ctx, edit)
}
