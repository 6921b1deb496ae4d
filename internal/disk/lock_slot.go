package disk

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// DescriptorLifetime is the longest that descriptors stay open while their lock is not held.
	DescriptorLifetime = 100 * time.Millisecond
	// maxPooledSlots bounds the idle descriptors of the process, at two a slot.
	maxPooledSlots = 32
)

// A lockSlot is the process's state for one lock file. One goroutine owns it at a
// time, from before it waits for the file lock until after it unlocks. A blocked
// flock cannot be interrupted, so this keeps each lock to one thread and one
// descriptor, however many callers wait or time out.
type lockSlot struct {
	path string

	// Guarded by slots.mutex.
	isOwned bool
	waiters []chan struct{} // in order of arrival; closing one transfers ownership

	// Guarded by ownership.
	lockFile, dataFile File
	lockID, dataID     uint64
	isWritable         bool // of lockFile
	shouldPool         bool
}

var slots = struct {
	mutex  sync.Mutex
	byPath map[string]*lockSlot
	pooled map[*lockSlot]bool // a timer will close their descriptors
}{byPath: map[string]*lockSlot{}, pooled: map[*lockSlot]bool{}}

func acquireSlot(ctx context.Context, request *lockRequest) (*lockSlot, error) {
	slot, granted := enqueueForSlot(request.path)
	if granted == nil {
		return slot, nil
	}
	var err error
	select {
	case <-granted:
		return slot, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-request.startTimer():
		err = request.newTimeoutError()
	}
	if !slot.removeWaiter(granted) {
		slot.release()
	}
	return nil, err
}

// enqueueForSlot returns a nil channel if the caller owns the slot already.
func enqueueForSlot(path string) (slot *lockSlot, granted chan struct{}) {
	slots.mutex.Lock()
	defer slots.mutex.Unlock()
	slot = slots.byPath[path]
	if slot == nil {
		slot = &lockSlot{path: path}
		slots.byPath[path] = slot
	}
	if slot.isOwned {
		granted = make(chan struct{})
		slot.waiters = append(slot.waiters, granted)
	}
	slot.isOwned = true
	return slot, granted
}

// removeWaiter reports false if the waiter has been granted the slot.
func (s *lockSlot) removeWaiter(granted chan struct{}) bool {
	slots.mutex.Lock()
	defer slots.mutex.Unlock()
	index := slices.Index(s.waiters, granted)
	if index >= 0 {
		s.waiters = slices.Delete(s.waiters, index, index+1)
	}
	return index >= 0
}

func (s *lockSlot) releaseOnError(err error) error {
	if err != nil {
		s.release()
	}
	return err
}

// release transfers the slot to the next waiter, or pools or discards it.
func (s *lockSlot) release() {
	if !CanRemoveOpenFiles {
		s.closeFiles() // they would block other processes' renames and removals
	}
	slots.mutex.Lock()
	isDiscarded := s.releaseLocked()
	slots.mutex.Unlock()
	if isDiscarded {
		s.closeFiles()
	}
}

func (s *lockSlot) releaseLocked() (isDiscarded bool) {
	if len(s.waiters) > 0 {
		close(s.waiters[0])
		s.waiters = s.waiters[1:]
		return false
	}
	s.isOwned = false
	if slots.pooled[s] {
		return false
	}
	if s.shouldPool && s.lockFile.IsOpen() && len(slots.pooled) < maxPooledSlots {
		slots.pooled[s] = true
		time.AfterFunc(DescriptorLifetime, s.evict)
		return false
	}
	delete(slots.byPath, s.path)
	return true
}

// evict takes the slot out of the pool and, unless it is owned, closes its descriptors.
func (s *lockSlot) evict() {
	slots.mutex.Lock()
	isDiscarded := slots.pooled[s] && !s.isOwned
	delete(slots.pooled, s)
	if isDiscarded {
		delete(slots.byPath, s.path)
	}
	slots.mutex.Unlock()
	if isDiscarded {
		s.closeFiles()
	}
}

// CloseIdleDescriptors closes the descriptors kept for the locks whose paths start
// with pathPrefix now, instead of within [DescriptorLifetime].
func CloseIdleDescriptors(pathPrefix string) {
	var pooled []*lockSlot
	slots.mutex.Lock()
	for slot := range slots.pooled {
		if strings.HasPrefix(slot.path, pathPrefix) {
			pooled = append(pooled, slot)
		}
	}
	slots.mutex.Unlock()
	for _, slot := range pooled {
		slot.evict()
	}
}

func (s *lockSlot) closeDataFile() {
	s.dataFile.Close()
	s.dataFile = File{}
}

func (s *lockSlot) closeFiles() {
	s.closeDataFile()
	s.lockFile.Close()
	s.lockFile = File{}
}
