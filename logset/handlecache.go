package logset

import (
	"container/list"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentstorage/agentstorage"
)

// emptyHandleSize is what a handle is charged before it has cached anything. It
// bounds their number in a set that only appends.
const emptyHandleSize = 4 << 10

// A handleCache keeps one handle for each ID that is in use, and as many of the
// others as the budget allows. Eviction leaves a handle open, for the pages and
// waits that it has handed out.
type handleCache[T any] struct {
	openHandle func(id string) (*agentstorage.Handle[T], error)
	budget     int64

	mu        sync.Mutex
	byID      map[string]*cachedHandle[T]
	lru       list.List // of *cachedHandle[T], the most recently used first
	totalSize int64
}

type cachedHandle[T any] struct {
	id   string
	open func() (*agentstorage.Handle[T], error) // opens the handle once
	// isMetadataChecked is set once the log's metadata has been decoded, or found absent.
	isMetadataChecked atomic.Bool

	// These are guarded by handleCache.mu.
	lruElement *list.Element
	callCount  int
	size       int64
}

func newHandleCache[T any](openHandle func(id string) (*agentstorage.Handle[T], error), budget int64) *handleCache[T] {
	return &handleCache[T]{openHandle: openHandle, budget: budget, byID: map[string]*cachedHandle[T]{}}
}

// acquire keeps the handle of an ID from eviction until release.
func (c *handleCache[T]) acquire(id string) *cachedHandle[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.byID[id]
	if cached == nil {
		id := strings.Clone(id) // it may be a slice of a whole request
		cached = &cachedHandle[T]{id: id, open: sync.OnceValues(func() (*agentstorage.Handle[T], error) { return c.openHandle(id) })}
		cached.lruElement = c.lru.PushFront(cached)
		c.byID[id] = cached
	}
	cached.callCount++
	return cached
}

// release charges for what handle now holds. A nil handle, which failed to
// open, is not kept.
func (c *handleCache[T]) release(cached *cachedHandle[T], handle *agentstorage.Handle[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := emptyHandleSize + 4*int64(len(cached.id))
	if handle != nil {
		size += handle.CacheSize() * 5 / 4 // allocations are rounded up, and slices have spare capacity
	}
	c.totalSize += size - cached.size
	cached.size = size
	cached.callCount--
	c.lru.MoveToFront(cached.lruElement)
	switch {
	case handle != nil && size <= c.budget:
		c.evictToBudget()
	case cached.callCount == 0:
		// A log that is over the budget by itself must not evict the others.
		c.evictHandle(cached)
	}
}

// evictToBudget requires mu.
func (c *handleCache[T]) evictToBudget() {
	for element := c.lru.Back(); element != nil && c.totalSize > c.budget; {
		oldest, _ := element.Value.(*cachedHandle[T])
		element = element.Prev()
		if oldest.callCount == 0 {
			c.evictHandle(oldest)
		}
	}
}

// evictHandle requires mu.
func (c *handleCache[T]) evictHandle(cached *cachedHandle[T]) {
	c.lru.Remove(cached.lruElement)
	delete(c.byID, cached.id)
	c.totalSize -= cached.size
}

func (c *handleCache[T]) evictIfUnused(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.byID[id]; cached != nil && cached.callCount == 0 {
		c.evictHandle(cached)
	}
}

// evictAll requires that no call is in progress.
func (c *handleCache[T]) evictAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byID, c.totalSize = nil, 0
	c.lru.Init()
}
