package browser

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

const (
	// pageTimeout and indexTimeout bound a page's wait for a store, after which it shows errLoading.
	pageTimeout  = 20 * time.Second
	indexTimeout = 2 * time.Second
	// retryTimeout bounds the wait for a store whose last load failed, after which the page repeats that error.
	retryTimeout = 50 * time.Millisecond
	// maxRetryDelay bounds the delay between loads of a store that fails.
	maxRetryDelay = 5 * time.Second
)

var errLoading = errors.New("still loading")

// A storeCache keeps stores open between requests. It loads them in the
// background, so that a large, corrupt or unreachable store delays no other, and
// a canceled request wastes no work.
type storeCache struct {
	fileProject, serverProject *project.Project
	storeOptions               []itemstore.Option

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	loads map[string]*storeLoad // the latest, by store name
}

// A storeState is the result of a storeLoad.
type storeState struct {
	location project.Info
	store    *itemstore.Store // nil if err is not
	info     itemstore.Info
	// counts is computed once for each version, since there may be as many types as items.
	counts itemstore.Counts
	// openedAt distinguishes handles, whose versions are unrelated.
	openedAt time.Time
	err      error
}

// formatVersion returns text that changes whenever the store's content does.
func (s storeState) formatVersion() string {
	return fmt.Sprintln(s.location.Name, s.openedAt.UnixNano(), s.info.Version, s.err)
}

func (s *storeState) refresh(ctx context.Context) error {
	info, err := s.store.Info(ctx)
	if err != nil {
		return err
	}
	if info.Version != s.info.Version {
		s.counts, err = s.store.Count(ctx, itemstore.Filter{})
	}
	s.info = info
	return err
}

// A storeLoad is one attempt to bring a store up to date.
type storeLoad struct {
	location    project.Info
	startedAt   time.Time
	previousErr error
	done        chan struct{}
	// These may be read once done is closed.
	state   storeState
	retryAt time.Time
}

func newStoreCache(fileProject, serverProject *project.Project, storeOptions []itemstore.Option) *storeCache {
	ctx, cancel := context.WithCancel(context.Background())
	return &storeCache{
		fileProject: fileProject, serverProject: serverProject, storeOptions: storeOptions,
		ctx: ctx, cancel: cancel, loads: map[string]*storeLoad{},
	}
}

// startLoad starts to load a store, or returns the load that is in progress.
func (c *storeCache) startLoad(location project.Info) *storeLoad {
	c.mu.Lock()
	defer c.mu.Unlock()
	load := &storeLoad{
		location: location, startedAt: time.Now(), done: make(chan struct{}),
		state: storeState{location: location, err: location.Err},
	}
	if c.ctx.Err() != nil {
		load.state.err = agentstorage.ErrClosed
	}
	if load.state.err != nil {
		close(load.done)
		return load
	}
	if previous := c.loads[location.Name]; previous != nil {
		switch {
		case previous.location.Location != location.Location:
			c.closeStoreAfter(previous)
		case !previous.isDone() || load.startedAt.Before(previous.retryAt):
			return previous
		default:
			load.state = previous.state
			load.previousErr = previous.state.err
		}
	}
	c.loads[location.Name] = load
	c.workers.Go(func() { c.runLoad(load) })
	return load
}

func (c *storeCache) runLoad(load *storeLoad) {
	defer close(load.done)
	state := &load.state
	if state.store == nil {
		owner := c.serverProject
		if state.location.Backend == "json" || state.location.Backend == "jsonl" {
			owner = c.fileProject
		}
		state.openedAt = load.startedAt
		state.info = itemstore.Info{}
		state.store, state.err = owner.Store(c.ctx, state.location.Name, c.storeOptions...)
	}
	if state.err == nil {
		state.err = state.refresh(c.ctx)
		if state.err != nil {
			_ = state.store.Close() // the store is read-only
		}
	}
	if state.err != nil {
		state.store = nil
		// The delay keeps a large corrupt store from occupying a core.
		load.retryAt = time.Now().Add(min(4*time.Since(load.startedAt), maxRetryDelay))
	}
}

func (l *storeLoad) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// waitForState returns the load's result, if it ends within timeout of its start.
func (l *storeLoad) waitForState(ctx context.Context, timeout time.Duration) storeState {
	timeoutErr := errLoading
	if l.previousErr != nil {
		timeoutErr, timeout = l.previousErr, retryTimeout
	}
	ctx, cancel := context.WithDeadline(ctx, l.startedAt.Add(timeout))
	defer cancel()
	select {
	case <-l.done:
	case <-ctx.Done():
	}
	if l.isDone() {
		return l.state
	}
	return storeState{location: l.location, err: timeoutErr}
}

// evictIf closes the stores whose names satisfy shouldEvict.
func (c *storeCache) evictIf(shouldEvict func(name string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, load := range c.loads {
		if shouldEvict(name) {
			delete(c.loads, name)
			c.closeStoreAfter(load)
		}
	}
}

func (c *storeCache) closeStoreAfter(load *storeLoad) {
	c.workers.Go(func() {
		<-load.done
		if load.state.store != nil {
			_ = load.state.store.Close() // the store is read-only
		}
	})
}

// close cancels the loads in progress, and closes the projects with their stores.
func (c *storeCache) close() error {
	c.mu.Lock()
	c.cancel()
	clear(c.loads)
	c.mu.Unlock()
	c.workers.Wait()
	return errors.Join(c.fileProject.Close(), c.serverProject.Close())
}
