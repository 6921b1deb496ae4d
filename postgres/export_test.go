package postgres

import "time"

// SetLockTimeout shortens the waits of a catalog that is not in use, after New
// has had time to connect.
func (c *Catalog) SetLockTimeout(timeout time.Duration) {
	c.notifier.waitUntilIdle()
	c.lockTimeout, c.pool.lockTimeout = timeout, timeout
}

func (n *notifier) waitUntilIdle() {
	for isRunning := true; isRunning; time.Sleep(time.Millisecond) {
		n.mu.Lock()
		isRunning = n.isRunning
		n.mu.Unlock()
	}
}

// DisablePolling leaves notifications as the only way for followers to learn of a change.
func (c *Catalog) DisablePolling() { c.watcher.pollInterval = time.Hour }

// CountCheckedWaiters returns the number of logs with waiters, or 0 while a check is due.
func (c *Catalog) CountCheckedWaiters() int {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	if len(c.watcher.unchecked) > 0 {
		return 0
	}
	return len(c.watcher.waitersByKey)
}
