package project

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// openLocation returns the store at a location. Closing it calls onClose.
func (p *Project) openLocation(ctx context.Context, location storeLocation, opts []itemstore.Option, onClose func()) (*itemstore.Store, error) {
	if location.backend == jsonBackend {
		return itemstore.OpenFile(ctx, location.getFilePath(), append(opts, itemstore.OnClose(func() error {
			onClose()
			return nil
		}))...)
	}
	log, err := p.openLog(ctx, location, itemstore.GetLockTimeout(opts...))
	if err != nil {
		return nil, err
	}
	store, err := itemstore.New(ctx, log, append(opts, itemstore.OnClose(func() error {
		defer onClose()
		return log.Close()
	}))...)
	if err != nil {
		_ = log.Close() // it has written nothing
	}
	return store, err
}

// openLog returns the log of a store that is not in items.json.
func (p *Project) openLog(ctx context.Context, location storeLocation, lockTimeout time.Duration) (*agentstorage.Handle[itemstore.Record], error) {
	var (
		catalog driver.Catalog
		id      = location.name
		err     error
	)
	if location.backend == jsonlBackend {
		// Not by its location text, in which a "?" of the store's name would start parameters.
		catalog, err = jsonl.OpenCatalog(location.getDirectory(), jsonl.LockTimeout(lockTimeout), jsonl.Logger(p.logger))
		id = strings.TrimSuffix(jsonlFileName, filepath.Ext(jsonlFileName))
	} else {
		catalog, err = p.openCatalog(ctx, location)
	}
	if err != nil {
		return nil, err
	}
	raw, err := catalog.OpenLog(id)
	if err != nil {
		return nil, err
	}
	return agentstorage.Typed[itemstore.Record](&guardedLog{RawLog: raw, location: location, lockTimeout: lockTimeout})
}

// openCatalog returns the project's catalog, unless the store is in another SQL schema.
func (p *Project) openCatalog(ctx context.Context, location storeLocation) (driver.Catalog, error) {
	requested, err := p.catalog.resolveBackend(ctx, p.requested)
	if err == nil {
		_, err = location.reconcileBackend(requested)
	}
	if err != nil {
		return nil, err
	}
	return p.catalog.openCatalog(ctx)
}

// A guardedLog refuses a write that would split a store between two backends.
// AgentUse and git ignore pins, so either may add another backend's file.
type guardedLog struct {
	agentstorage.RawLog
	location    storeLocation
	lockTimeout time.Duration
}

func (l *guardedLog) Append(ctx context.Context, from agentstorage.Cursor, decide func(agentstorage.Page) ([]json.RawMessage, error)) (agentstorage.Cursor, error) {
	if err := l.prepareWrite(ctx); err != nil {
		return agentstorage.Start, err
	}
	return l.RawLog.Append(ctx, from, decide)
}

func (l *guardedLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	if err := l.prepareWrite(ctx); err != nil {
		return err
	}
	return l.RawLog.Replace(ctx, edit)
}

func (l *guardedLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(l.RawLog)
}

func (l *guardedLog) Before(ctx context.Context, at agentstorage.Cursor, n int) (agentstorage.Page, agentstorage.Cursor, error) {
	reader, ok := l.RawLog.(agentstorage.BackwardReader)
	if !ok {
		return agentstorage.Page{}, agentstorage.Start, errors.ErrUnsupported
	}
	return reader.Before(ctx, at, n)
}

// prepareWrite checks that the store's directory has no other backend's file. It
// writes the marker, which is missing before the first write and after an rm -rf.
func (l *guardedLog) prepareWrite(ctx context.Context) error {
	location, directory := l.location, l.location.getDirectory()
	for _, fileName := range storeFileNames {
		if fileName == location.backend.fileName || !pathExists(filepath.Join(directory, fileName)) {
			continue
		}
		other, err := location.parent.identifyBackend(directory, fileName)
		if err != nil {
			return err
		}
		if !other.isZero() {
			return location.newSplitError(other)
		}
	}
	if location.backend.isFile() || pathExists(location.getFilePath()) {
		return nil
	}
	return location.parent.withOpenLock(ctx, location.name, l.lockTimeout, func(string) error {
		stored, err := location.parent.inspectStore(location.name)
		switch {
		case err != nil || stored.backend.isCompatible(location.backend):
			return err
		case stored.exists():
			return location.newSplitError(stored.backend)
		}
		return writeBackendFile(location.getFilePath(), location.backend, true)
	})
}
