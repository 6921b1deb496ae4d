package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// A notification's payload is the key of the log that changed.
	listenSQL = `LISTEN agentstorage`
	notifySQL = `SELECT pg_notify('agentstorage', key::text) FROM unnest($1::bigint[]) AS key`

	// notifyInterval is the least time between two NOTIFY statements of a catalog.
	notifyInterval = 10 * time.Millisecond
	// notifyTimeout bounds one statement, and so the delay that it adds to Close.
	notifyTimeout = 2 * time.Second
)

// A notifier sends NOTIFY for the logs that this catalog has changed.
//
// It does so after their commits, because a transaction that notifies holds a
// server-wide lock through its fsync, which would serialize writes to different
// logs. If a notification is lost, the watcher's poll finds the change.
type notifier struct {
	catalog *Catalog

	mu          sync.Mutex // guards the fields below
	pendingKeys map[int64]struct{}
	isRunning   bool
}

func newNotifier(catalog *Catalog) *notifier {
	return &notifier{catalog: catalog, pendingKeys: map[int64]struct{}{}}
}

// enqueue must be called between guard.Acquire and guard.Release.
func (n *notifier) enqueue(key int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pendingKeys[key] = struct{}{}
	if !n.isRunning {
		n.isRunning = true
		n.catalog.guard.Go(n.sendUntilIdle)
	}
}

func (n *notifier) sendUntilIdle() {
	for keys := n.takePendingKeys(); len(keys) > 0; keys = n.takePendingKeys() {
		n.sendNotifications(keys)
		select {
		case <-time.After(notifyInterval):
		case <-n.catalog.guard.Done():
		}
	}
}

func (n *notifier) takePendingKeys() []int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	keys := slices.Collect(maps.Keys(n.pendingKeys))
	clear(n.pendingKeys)
	n.isRunning = len(keys) > 0
	return keys
}

func (n *notifier) sendNotifications(keys []int64) {
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	err := n.catalog.pool.runOnce(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, notifySQL, keys)
		return err
	})
	if err != nil {
		n.catalog.logger.Debug("postgres: NOTIFY failed, so followers find the change by polling", "error", err)
	}
}
