package itemstore

import (
	"errors"
	"slices"
	"sync"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
)

var errRejectedSegment = errors.New("the checkpoint has a corrupt segment")

// A segmentCache maps each segment of a handle once, for as long as it is referenced.
type segmentCache struct {
	directory checkpoint.Directory

	mu       sync.Mutex
	segments map[uint64]*segment
	// isRejected has the IDs of the segments that a state had when it faulted.
	isRejected map[uint64]bool
}

func newSegmentCache(logPath string) *segmentCache {
	return &segmentCache{directory: checkpoint.NewDirectory(logPath), segments: map[uint64]*segment{}, isRejected: map[uint64]bool{}}
}

func (c *segmentCache) acquireSegment(stored checkpoint.SegmentState) (*segment, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isRejected[stored.ID] || stored.SectionCount() != sectionCount {
		return nil, errRejectedSegment
	}
	s := c.segments[stored.ID]
	if s == nil {
		file, err := c.directory.OpenSegment(stored.Layout)
		if err != nil {
			return nil, err
		}
		s = newSegment(file, stored.SlotCount, c)
		c.segments[stored.ID] = s
	}
	s.referenceCount++
	return s, nil
}

func (s *segment) retain() {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	s.referenceCount++
}

func (s *segment) release() {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	s.referenceCount--
	if s.referenceCount == 0 {
		delete(s.owner.segments, s.file.ID)
		s.file.Close()
	}
}

// rejectSegments keeps this handle from using the segments of a faulted state again.
func (st *state) rejectSegments() {
	for _, t := range st.segments {
		t.owner.mu.Lock()
		t.owner.isRejected[t.file.ID] = true
		t.owner.mu.Unlock()
	}
}

// openState returns the state that manifest describes. The caller must release it.
func (c *segmentCache) openState(manifest *checkpoint.Manifest, doneStatuses []string) (*state, error) {
	st := newState(doneStatuses)
	st.lastSequence = manifest.LastSequence
	for _, stored := range manifest.Segments {
		s, err := c.acquireSegment(stored)
		if err != nil {
			st.release()
			return nil, err
		}
		t := &segmentTable{segment: s, live: bitset.NewFull(s.slotCount), blocked: stored.Blocked.Clone(), byteSize: stored.LiveByteSize}
		t.live.Subtract(stored.Dead)
		st.segments = append(st.segments, t)
		st.itemCount += t.live.Len()
	}
	st.setMemoryTables(nil)
	if slices.Equal(doneStatuses, manifest.DoneStatuses) {
		return st, nil
	}
	if err := st.catchCheckpointFault(st.recomputeBlocked); err != nil {
		st.rejectSegments()
		st.release()
		return nil, err
	}
	return st, nil
}

func (st *state) recomputeBlocked() error {
	for _, t := range st.segments {
		dependents := unionByValue(t.fieldValues[fieldBlocker](), func(id string) *bitset.Set { return t.findEqual(fieldBlocker, id) })
		for slot := range dependents.All() {
			st.updateBlocked(location{t, slot}, t.viewNode(slot).blockedBy)
		}
	}
	return nil
}

// getStoredState describes the table for a manifest.
func (t *segmentTable) getStoredState() checkpoint.SegmentState {
	dead := bitset.NewFull(t.slotCount)
	dead.Subtract(t.live)
	return checkpoint.SegmentState{Layout: t.file.Layout, SlotCount: t.slotCount, LiveByteSize: t.byteSize, Dead: dead, Blocked: t.blocked}
}
