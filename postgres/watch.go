package postgres

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// The poll finds changes whose notification was lost, or all changes where LISTEN is unavailable.
	listeningPollInterval = 2 * time.Second
	pollOnlyInterval      = 100 * time.Millisecond
	// pollCostFactor lengthens the interval so that polling many logs takes at
	// most 1% of the time, up to maxPollInterval.
	pollCostFactor  = 100
	maxPollInterval = 5 * time.Second
)

// A watcher serves every Wait of a catalog with one LISTEN connection and one
// poll. Both start with the first Wait and end with Close.
//
// A waiter registers before its log's end is checked, so a change is seen either
// by that check or by a later notification. Each new LISTEN is followed by a
// check of all waiters.
type watcher struct {
	catalog      *Catalog
	canListen    bool
	pollInterval time.Duration
	startOnce    sync.Once
	// checkRequested is signalled when unchecked gains a waiter.
	checkRequested chan struct{}

	mu           sync.Mutex // guards the fields below
	waitersByKey map[int64]map[*waiter]struct{}
	unchecked    []*waiter
}

type waiter struct {
	log         *log
	expectedEnd position
	changed     chan struct{} // closed when the waiter is removed from waitersByKey
}

func newWatcher(catalog *Catalog, canListen bool) *watcher {
	pollInterval := pollOnlyInterval
	if canListen {
		pollInterval = listeningPollInterval
	}
	return &watcher{
		pollInterval:   pollInterval,
		catalog:        catalog,
		canListen:      canListen,
		checkRequested: make(chan struct{}, 1),
		waitersByKey:   map[int64]map[*waiter]struct{}{},
	}
}

// waitForChange must be called between guard.Acquire and guard.Release.
func (w *watcher) waitForChange(ctx context.Context, log *log, expectedEnd position) error {
	w.startOnce.Do(func() {
		w.startLoop(w.pollUntilClosed)
		if w.canListen {
			w.startLoop(w.listenUntilClosed)
		}
	})
	waiter := &waiter{log: log, expectedEnd: expectedEnd, changed: make(chan struct{})}
	w.addWaiter(waiter)
	select {
	case <-waiter.changed:
		return nil
	case <-ctx.Done():
		w.wakeWaiter(waiter)
		return ctx.Err()
	}
}

func (w *watcher) startLoop(loop func(context.Context) error) {
	guard := w.catalog.guard
	guard.Go(func() { _ = guard.RunUntilClosed(context.Background(), loop) }) // it ends only with ErrClosed
}

func (w *watcher) addWaiter(added *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := added.log.key
	if w.waitersByKey[key] == nil {
		w.waitersByKey[key] = map[*waiter]struct{}{}
	}
	w.waitersByKey[key][added] = struct{}{}
	w.unchecked = append(w.unchecked, added)
	w.requestCheck()
}

func (w *watcher) requestCheck() {
	select {
	case w.checkRequested <- struct{}{}:
	default:
	}
}

// wakeWaiter removes a waiter, unless that has happened already.
func (w *watcher) wakeWaiter(woken *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiters := w.waitersByKey[woken.log.key]
	if _, isWaiting := waiters[woken]; !isWaiting {
		return
	}
	close(woken.changed)
	delete(waiters, woken)
	if len(waiters) == 0 {
		delete(w.waitersByKey, woken.log.key)
	}
}

// wakeWaiters removes the waiters of the log with key.
func (w *watcher) wakeWaiters(key int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for waiter := range w.waitersByKey[key] {
		close(waiter.changed)
	}
	delete(w.waitersByKey, key)
}

func (w *watcher) markAllUnchecked() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unchecked = nil
	for _, waiters := range w.waitersByKey {
		for waiter := range waiters {
			w.unchecked = append(w.unchecked, waiter)
		}
	}
}

func (w *watcher) takeUnchecked() []*waiter {
	w.mu.Lock()
	defer w.mu.Unlock()
	unchecked := w.unchecked
	w.unchecked = nil
	return unchecked
}

func (w *watcher) pollUntilClosed(ctx context.Context) error {
	timer := time.NewTimer(w.pollInterval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.checkRequested:
			w.checkWaiters(ctx, w.takeUnchecked())
		case <-timer.C:
			start := time.Now()
			w.markAllUnchecked()
			w.checkWaiters(ctx, w.takeUnchecked())
			timer.Reset(max(w.pollInterval, min(pollCostFactor*time.Since(start), maxPollInterval)))
		}
	}
}

// checkWaiters wakes those whose log does not end where they expect. During an
// outage they keep waiting. After any other failure their next read reports it.
func (w *watcher) checkWaiters(ctx context.Context, waiters []*waiter) {
	if len(waiters) == 0 {
		return
	}
	heads, err := w.readHeads(ctx, waiters)
	if ctx.Err() != nil || isUnavailable(err) || errors.Is(err, agentstorage.ErrLocked) {
		return
	}
	for _, waiter := range waiters {
		if err != nil || heads[waiter.log.id].getEnd(waiter.log.key) != waiter.expectedEnd {
			w.wakeWaiter(waiter)
		}
	}
}

func (w *watcher) readHeads(ctx context.Context, waiters []*waiter) (map[string]head, error) {
	heads := make(map[string]head, len(waiters))
	var ids [][]byte
	for _, waiter := range waiters {
		if _, isListed := heads[waiter.log.id]; !isListed {
			heads[waiter.log.id] = head{}
			ids = append(ids, []byte(waiter.log.id))
		}
	}
	err := w.catalog.runQueries(ctx, w.catalog.pool, func(batch *pgx.Batch) {
		batch.Queue(`SELECT id, generation, is_replaced, end_seq, end_tag FROM agentstorage_heads WHERE prefix = $1 AND id = ANY ($2)`,
			w.catalog.prefix, ids).Query(func(rows pgx.Rows) error {
			var (
				id  []byte
				row head
			)
			_, err := pgx.ForEachRow(rows, []any{&id, &row.generation, &row.isReplaced, &row.endSeq, &row.endTag}, func() error {
				heads[string(id)] = row
				return nil
			})
			return err
		})
	})
	return heads, err
}

func (w *watcher) listenUntilClosed(ctx context.Context) error {
	backoff := syncutil.Backoff{Initial: 10 * time.Millisecond, Max: listeningPollInterval}
	for {
		err := w.receiveNotifications(ctx)
		if ctx.Err() == nil {
			w.catalog.logger.Debug("postgres: the LISTEN connection failed, so followers poll until it is restored", "error", err)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

// receiveNotifications takes a connection out of the pool, which can then
// replace it, and listens on it until it fails.
func (w *watcher) receiveNotifications(ctx context.Context) error {
	pooled, err := w.catalog.pool.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, listenSQL); err != nil {
		return err
	}
	w.markAllUnchecked()
	w.requestCheck()
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if notification == nil { // the pool's own OnNotification handler took it
			w.markAllUnchecked()
			w.requestCheck()
			continue
		}
		if key, err := strconv.ParseInt(notification.Payload, 10, 64); err == nil {
			w.wakeWaiters(key)
		}
	}
}
