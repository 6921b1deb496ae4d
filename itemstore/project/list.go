package project

import (
	"context"
	"errors"
	"slices"
)

// Info describes where a store is kept.
type Info struct {
	Name     string
	Backend  string // "json", "jsonl", "redis", or the scheme of another location
	Location string // a file's path, or a URL without credentials
	// Err, in the result of [Project.Stores], is why the other fields are unknown.
	Err error
}

// Stat describes where a store is kept, without reading its items, or returns
// [ErrNoStore]. A store exists from its first write.
func (p *Project) Stat(ctx context.Context, name string) (Info, error) {
	if err := p.checkOpen(ctx); err != nil {
		return Info{}, err
	}
	location, err := p.locateStore(ctx, name)
	if err != nil {
		return Info{}, err
	}
	return location.getInfo(), nil
}

// Stores lists the project's stores by name, whatever their backend. In a mock
// run it lists those of the run, and the real ones that have no copy yet.
//
// If the backend is a server, the list includes the stores that other hosts
// created there. If the server fails, the error comes with the stores known from disk.
func (p *Project) Stores(ctx context.Context) ([]Info, error) {
	if err := p.checkOpen(ctx); err != nil {
		return nil, err
	}
	names, err := p.listNamesOnDisk()
	if err != nil {
		return nil, err
	}
	catalogNames, catalogErr := p.catalog.listNames(ctx)
	names = append(names, catalogNames...)
	slices.Sort(names)
	infos := []Info{}
	for _, name := range slices.Compact(names) {
		location, err := p.locateStore(ctx, name)
		switch {
		case err == nil:
			infos = append(infos, location.getInfo())
		case !errors.Is(err, ErrNoStore):
			infos = append(infos, Info{Name: name, Err: err})
		}
	}
	return infos, catalogErr
}

func (p *Project) listNamesOnDisk() ([]string, error) {
	directories := []storeDirectory{p.stores}
	if p.linkedStores != nil {
		directories = append(directories, *p.linkedStores)
	}
	if p.mockRun != nil {
		directories = append(directories, p.mockRun.copies)
	}
	var allNames []string
	for _, directory := range directories {
		names, err := directory.listNames("")
		if err != nil {
			return nil, err
		}
		allNames = append(allNames, names...)
	}
	return allNames, nil
}

// locateStore returns the location of a store that exists. It changes nothing.
func (p *Project) locateStore(ctx context.Context, name string) (storeLocation, error) {
	if p.mockRun != nil {
		location, seededBackend, err := p.mockRun.inspectCopy(name)
		switch {
		case err != nil || location.exists():
			return location, err
		case !seededBackend.isZero():
			return storeLocation{}, location.newNoStoreError()
		}
	}
	return p.locateRealStore(ctx, name)
}

func (p *Project) locateRealStore(ctx context.Context, name string) (storeLocation, error) {
	location, err := p.inspectRealStore(ctx, name)
	if err != nil || location.exists() {
		return location, err
	}
	// Another host may have created it.
	isInCatalog, err := p.catalog.hasStore(ctx, name)
	if err != nil || isInCatalog {
		return location.withBackend(p.requested), err
	}
	return storeLocation{}, location.newNoStoreError()
}

// locateReadableStore is locateStore for a store that is about to be read.
func (p *Project) locateReadableStore(ctx context.Context, name string) (storeLocation, error) {
	location, err := p.locateStore(ctx, name)
	if err != nil || p.mockRun != nil && location.parent == p.mockRun.copies {
		return location, err
	}
	return location.reconcileBackend(p.requested)
}
