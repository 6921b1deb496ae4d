package logset

import (
	"context"
	"time"
)

// PruneBefore is Prune with a fixed clock.
func (s *Set[T]) PruneBefore(ctx context.Context, idleSince time.Time, opts ...BulkOption) (int, error) {
	return s.pruneBefore(ctx, idleSince, newBulkConfig(opts))
}

// GetCachedIDs returns the IDs that have a handle, the most recent first, and their total size.
func (s *Set[T]) GetCachedIDs() (ids []string, totalSize int64) {
	s.handles.mu.Lock()
	defer s.handles.mu.Unlock()
	for element := s.handles.lru.Front(); element != nil; element = element.Next() {
		cached, _ := element.Value.(*cachedHandle[T])
		ids = append(ids, cached.id)
	}
	return ids, s.handles.totalSize
}
