package project

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// A lazyCatalog is the catalog that a project's stores share. It is opened on
// first use, and again after a failure.
type lazyCatalog struct {
	location driver.Location
	options  driver.Options

	mu       sync.Mutex // guards the fields below
	catalog  driver.Catalog
	isClosed bool
}

func (c *lazyCatalog) openCatalog(ctx context.Context) (driver.Catalog, error) {
	c.mu.Lock()
	catalog := c.catalog
	c.mu.Unlock()
	if catalog != nil {
		return catalog, nil
	}
	// The mutex is not held here, so that no caller waits beyond its own context.
	catalog, err := c.location.OpenCatalog(ctx, c.options)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.isClosed:
		return nil, errors.Join(agentstorage.ErrClosed, catalog.Close())
	case c.catalog != nil:
		_ = catalog.Close() // it has written nothing
	default:
		c.catalog = catalog
	}
	return c.catalog, nil
}

// resolveBackend returns requested with the catalog's SQL schema, if it has one.
// Only the server knows that, since it can depend on the role.
func (c *lazyCatalog) resolveBackend(ctx context.Context, requested backend) (backend, error) {
	if c == nil {
		return requested, nil
	}
	catalog, err := c.openCatalog(ctx)
	if sqlCatalog, ok := catalog.(interface{ SchemaName() string }); ok {
		requested.schema = url.PathEscape(sqlCatalog.SchemaName())
	}
	return requested, err
}

// hasStore reports whether the catalog has a store. A nil catalog has none.
func (c *lazyCatalog) hasStore(ctx context.Context, name string) (bool, error) {
	if c == nil {
		return false, nil
	}
	catalog, err := c.openCatalog(ctx)
	if err != nil {
		return false, err
	}
	_, err = catalog.Stat(ctx, name)
	switch {
	case errors.Is(err, agentstorage.ErrCorrupt):
		return true, nil // so that it can be reset
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	}
	return err == nil, err
}

func (c *lazyCatalog) listNames(ctx context.Context) ([]string, error) {
	if c == nil {
		return nil, nil
	}
	catalog, err := c.openCatalog(ctx)
	if err != nil {
		return nil, err
	}
	infos, err := catalog.List(ctx, driver.Query{})
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.ID
	}
	return names, err
}

func (c *lazyCatalog) close() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	catalog := c.catalog
	c.catalog, c.isClosed = nil, true
	if catalog == nil {
		return nil
	}
	return catalog.Close()
}
