package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/itemstore"
)

// A Project is the named stores under one root. It is safe for concurrent use.
type Project struct {
	options
	directory, root string
	requested       backend
	stores          storeDirectory
	linkedStores    *storeDirectory // a linked worktree's own, if stores is the main worktree's and either may be used
	mockRun         *mockRun        // nil outside a mock run
	catalog         *lazyCatalog    // nil if requested is a file format

	mu      sync.Mutex
	handles map[*storeHandle]struct{} // guarded by mu; nil once closed
}

// A storeHandle is a store that the project has yet to close.
type storeHandle struct{ store *itemstore.Store }

// Open returns the project that dir is in. Its root is the nearest directory at
// or above dir that has .agentuse, .git or package.json, short of the home
// directory; failing that, it is dir. Open creates nothing but the directory of
// a mock run, and does not connect to a server.
func Open(dir string, opts ...Option) (*Project, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	requested, location, err := parseBackend(o.backendText)
	if err != nil {
		return nil, err
	}
	directory, err := resolveDirectory(dir)
	if err != nil {
		return nil, fmt.Errorf("open the project: %w", err)
	}
	p := &Project{options: o, directory: directory, requested: requested, handles: map[*storeHandle]struct{}{}}
	isInGit := p.findStoreDirectories()
	p.mockRun, err = openMockRun(filepath.Join(p.root, dataDirectoryName, "store-mock"), isInGit, o)
	if err != nil {
		return nil, err
	}
	if !requested.isFile() {
		driverOptions := driver.DefaultOptions()
		driverOptions.LockTimeout, driverOptions.Logger = o.lockTimeout, o.logger
		driverOptions.ReadOnly = o.readOnly || p.mockRun != nil
		p.catalog = &lazyCatalog{location: location, options: driverOptions}
	}
	return p, nil
}

// findStoreDirectories sets root, stores and linkedStores. It reports whether
// the root is in a git worktree.
func (p *Project) findStoreDirectories() bool {
	directories := listSearchDirectories(p.directory)
	checkout := findGitCheckout(directories)
	if p.worktreeChoice == LinkedWorktree {
		checkout = gitCheckout{isInGit: checkout.isInGit}
	}
	p.root = findRoot(p.directory, directories, checkout)
	own := storeDirectory{path: filepath.Join(p.root, dataDirectoryName, "store"), requested: p.requested, isInGit: checkout.isInGit}
	p.stores = own
	if checkout.isLinked() {
		p.stores.path = checkout.getMainPath(own.path)
	}
	if checkout.isLinked() && p.worktreeChoice == "" {
		p.linkedStores = &own
	}
	return checkout.isInGit
}

// Root returns the project's root, as an absolute path without symbolic links.
// In a linked git worktree it is in that worktree, wherever the stores are.
func (p *Project) Root() string { return p.root }

// MockRun returns the name of the mock run, or "" outside one. Other processes
// join the run by that name, through [JoinMock] or [EnvMock].
func (p *Project) MockRun() string {
	if p.mockRun == nil {
		return ""
	}
	return p.mockRun.name
}

// MockDir returns the directory of the mock run's stores, or "" outside one.
func (p *Project) MockDir() string {
	if p.mockRun == nil {
		return ""
	}
	return p.mockRun.copies.path
}

// Store returns a new handle on the store with this name, which is empty if it
// does not exist yet. The handle lasts until it or the project is closed.
//
// With itemstore.Lazy among opts a corrupt store opens, so that it can be
// reset. itemstore.OnClose is for the project's own use, and has no effect.
func (p *Project) Store(ctx context.Context, name string, opts ...itemstore.Option) (*itemstore.Store, error) {
	return p.openStore(ctx, name, p.agent, opts)
}

// AgentStore is [Project.Store] for the store and agent that [Project.ReadAgentFile] returns.
func (p *Project) AgentStore(ctx context.Context, path string, opts ...itemstore.Option) (*itemstore.Store, error) {
	file, err := p.ReadAgentFile(path)
	if err != nil {
		return nil, err
	}
	return p.openStore(ctx, file.Store, cmp.Or(p.agent, file.Agent), opts)
}

func (p *Project) openStore(ctx context.Context, name, agent string, opts []itemstore.Option) (*itemstore.Store, error) {
	if err := p.checkOpen(ctx); err != nil {
		return nil, err
	}
	defaults := []itemstore.Option{itemstore.Agent(agent), itemstore.Logger(p.logger), itemstore.LockTimeout(p.lockTimeout)}
	opts = slices.Concat(defaults, opts)
	if p.readOnly {
		opts = append(opts, itemstore.ReadOnly())
	}
	location, release, err := p.acquireLocation(ctx, name, itemstore.GetLockTimeout(opts...))
	if err != nil {
		return nil, err
	}
	handle := &storeHandle{}
	handle.store, err = p.openLocation(ctx, location, opts, func() {
		release()
		p.removeHandle(handle)
	})
	if err != nil {
		release()
		return nil, err
	}
	err = p.addHandle(handle)
	if err != nil {
		return nil, errors.Join(err, handle.store.Close())
	}
	return handle.store, nil
}

// acquireLocation decides where a new handle keeps its items. The handle calls
// release when it closes.
func (p *Project) acquireLocation(ctx context.Context, name string, lockTimeout time.Duration) (location storeLocation, release func(), err error) {
	switch {
	case p.readOnly:
		location, err = p.locateReadableStore(ctx, name)
	case p.mockRun != nil:
		location, err = p.seedCopy(ctx, name, lockTimeout)
	default:
		return p.pinStore(ctx, name, lockTimeout)
	}
	return location, func() {}, err
}

func (p *Project) addHandle(handle *storeHandle) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handles == nil {
		return agentstorage.ErrClosed
	}
	p.handles[handle] = struct{}{}
	return nil
}

func (p *Project) removeHandle(handle *storeHandle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.handles, handle)
}

func (p *Project) checkOpen(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handles == nil {
		return agentstorage.ErrClosed
	}
	return ctx.Err()
}

// Close closes the stores that are still open. Later calls fail with
// agentstorage.ErrClosed, except that closing again does nothing.
func (p *Project) Close() error {
	p.mu.Lock()
	handles := slices.Collect(maps.Keys(p.handles))
	p.handles = nil
	p.mu.Unlock()
	var errs []error
	for _, handle := range handles {
		errs = append(errs, handle.store.Close())
	}
	return errors.Join(append(errs, p.catalog.close())...)
}
