// Package wake notifies the goroutines that wait for a log to change.
package wake

import (
	"maps"
	"slices"
	"sync"
)

// A Hub holds the watchers of many logs. Its zero value is ready.
type Hub struct {
	mu           sync.Mutex
	signalsByLog map[string]*signal
}

type signal struct {
	changed      chan struct{}
	watcherCount int
}

// Watch returns a channel that the log's next Wake closes. Call stop once.
func (h *Hub) Watch(log string) (changed <-chan struct{}, stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.signalsByLog == nil {
		h.signalsByLog = map[string]*signal{}
	}
	s := h.signalsByLog[log]
	if s == nil {
		s = &signal{changed: make(chan struct{})}
		h.signalsByLog[log] = s
	}
	s.watcherCount++
	return s.changed, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.watcherCount--
		if s.watcherCount == 0 && h.signalsByLog[log] == s {
			delete(h.signalsByLog, log)
		}
	}
}

// Wake releases the log's watchers.
func (h *Hub) Wake(log string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.signalsByLog[log]; s != nil {
		close(s.changed)
		delete(h.signalsByLog, log)
	}
}

// ListWatched returns the logs that have watchers.
func (h *Hub) ListWatched() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.signalsByLog))
}
