package disk

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// PollInterval is the shortest interval between checks for another process's write.
	PollInterval = 10 * time.Millisecond
	// maxPollInterval bounds the latency of noticing such a write.
	maxPollInterval = 128 * PollInterval
	// filesPerPollInterval limits the process to 2,000 stat calls a second for idle files.
	filesPerPollInterval = 20
)

// A watch is one poll of a file, shared by all who wait for it to leave one version.
type watch struct {
	version     FileVersion
	done        chan struct{} // closed when the watch is removed
	waiterCount int           // guarded by watches.mutex
}

var watches = struct {
	mutex  sync.Mutex
	byPath map[string][]*watch
}{byPath: map[string][]*watch{}}

// WaitForChange blocks until the file at path may no longer have version, or ctx
// ends. If version is not trusted, it returns after one [PollInterval].
func WaitForChange(ctx context.Context, path string, version FileVersion) error {
	if !version.Trusted() {
		return syncutil.Sleep(ctx, PollInterval)
	}
	w := joinWatch(path, version)
	defer leaveWatch(path, w)
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// NotifyChange ends this process's calls to [WaitForChange] for path.
func NotifyChange(path string) {
	watches.mutex.Lock()
	defer watches.mutex.Unlock()
	for _, w := range watches.byPath[path] {
		close(w.done)
	}
	delete(watches.byPath, path)
}

func joinWatch(path string, version FileVersion) *watch {
	watches.mutex.Lock()
	defer watches.mutex.Unlock()
	for _, w := range watches.byPath[path] {
		if w.version == version {
			w.waiterCount++
			return w
		}
	}
	w := &watch{version: version, done: make(chan struct{}), waiterCount: 1}
	watches.byPath[path] = append(watches.byPath[path], w)
	go w.pollFile(path)
	return w
}

func leaveWatch(path string, w *watch) {
	watches.mutex.Lock()
	defer watches.mutex.Unlock()
	w.waiterCount--
	if w.waiterCount == 0 {
		removeWatchLocked(path, w)
	}
}

func removeWatchLocked(path string, w *watch) {
	list := watches.byPath[path]
	index := slices.Index(list, w)
	if index < 0 {
		return
	}
	close(w.done)
	watches.byPath[path] = slices.Delete(list, index, index+1)
	if len(list) == 1 {
		delete(watches.byPath, path)
	}
}

func (w *watch) pollFile(path string) {
	timer := time.NewTimer(maxPollInterval)
	defer timer.Stop()
	for pollCount := 0; w.isCurrent(path); pollCount++ {
		watches.mutex.Lock()
		interval := choosePollInterval(pollCount, len(watches.byPath))
		watches.mutex.Unlock()
		// Polls fall on multiples of their interval, so that one wakeup serves many files.
		timer.Reset(interval - time.Duration(time.Now().UnixNano())%interval)
		select {
		case <-timer.C:
		case <-w.done:
			return
		}
	}
	watches.mutex.Lock()
	defer watches.mutex.Unlock()
	removeWatchLocked(path, w)
}

func (w *watch) isCurrent(path string) bool {
	version, err := Stat(path)
	return err == nil && version == w.version
}

// choosePollInterval backs off from PollInterval while a file stays idle, but only
// as far as the number of watched files requires.
func choosePollInterval(pollCount, fileCount int) time.Duration {
	doublings := min(pollCount/2, bits.Len(uint((fileCount-1)/filesPerPollInterval)), 16)
	return min(PollInterval<<doublings, maxPollInterval)
}
