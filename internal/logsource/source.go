// Package logsource presents whatever a user points the conversation viewer or
// "log search" at as one read-only set: sets, single logs, and directory trees of
// other programs' JSON Lines files. It creates no file.
package logsource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/logset"
)

// A Source is read-only logs by ID, already decrypted.
type Source interface {
	// openLog and statLog fail with fs.ErrNotExist for an unknown ID.
	openLog(id string) (agentstorage.RawLog, error)
	statLog(ctx context.Context, id string) (driver.Info, error)
	// listLogs omits metadata, so that one log's unreadable metadata hides no other log.
	listLogs(ctx context.Context, query driver.Query) ([]driver.Info, error)
	Close() error
}

// Open opens a location, and returns it with a short name. opts apply to every log.
func Open(ctx context.Context, location string, logger *slog.Logger, opts ...logset.Option) (source Source, name string, err error) {
	opts = append(slices.Clip(opts), logset.Logger(logger), logset.ReadOnly(), logset.MustExist(), logset.CacheBudget(0))
	parsed, err := driver.Parse(location, driver.KindSet)
	if err != nil {
		if _, logErr := driver.Parse(location, driver.KindLog); logErr != nil {
			return nil, "", err
		}
		return openSingleLog(ctx, location, opts)
	}
	if parsed.Scheme != "jsonl" {
		return openDatabase(ctx, location, parsed, logger, opts)
	}

	info, err := os.Stat(parsed.Path)
	if err != nil {
		return nil, "", err
	}
	if !info.IsDir() {
		return openSingleLog(ctx, location, opts)
	}
	path, err := filepath.Abs(parsed.Path)
	if err != nil {
		return nil, "", err
	}
	source, err = openDirectory(path, logger, opts)
	return source, filepath.Base(path), err
}

// openDatabase opens the set at a location. The same syntax names a single log,
// which is opened instead if the set is empty and that log is not.
func openDatabase(ctx context.Context, location string, parsed driver.Location, logger *slog.Logger, opts []logset.Option) (Source, string, error) {
	options := driver.DefaultOptions()
	options.Logger, options.ReadOnly, options.MustExist = logger, true, true
	catalog, err := parsed.OpenCatalog(ctx, options)
	if err != nil {
		return nil, "", err
	}
	logs, err := catalog.List(ctx, driver.Query{Limit: 1})
	if err != nil {
		return nil, "", errors.Join(err, catalog.Close())
	}
	if len(logs) == 0 {
		if source, name, err := openSingleLog(ctx, location, opts); err == nil {
			return source, name, catalog.Close()
		}
	}
	source, err := newCatalogSource(catalog, opts)
	if err != nil {
		return nil, "", errors.Join(err, catalog.Close())
	}
	return source, getShortName(parsed), nil
}

func getShortName(location driver.Location) string {
	if location.Path == "" {
		return location.Scheme
	}
	name := filepath.Base(location.Path)
	return cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), name)
}

// NewSet returns the logs of source as a set. Close the set, and then source.
func NewSet(source Source) (*logset.Set[json.RawMessage], error) {
	// The source has applied its own size limit.
	return logset.New[json.RawMessage](&readOnlyCatalog{source: source}, logset.ReadOnly(), logset.CacheBudget(0), logset.MaxEntrySize(math.MaxInt32))
}

// A readOnlyCatalog adapts a Source to logset.
type readOnlyCatalog struct {
	source Source

	// A listing in ID order is read whole for its first batch, and later batches
	// come from that snapshot. Otherwise each would walk every directory again.
	mu             sync.Mutex
	snapshotPrefix string
	snapshot       []driver.Info
}

func (c *readOnlyCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	return c.source.openLog(id)
}

func (c *readOnlyCatalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	info, err := c.source.statLog(ctx, id)
	info.ID = id
	return info, err
}

func (c *readOnlyCatalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	if query.NewestFirst {
		return c.source.listLogs(ctx, query)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if query.After == nil || c.snapshot == nil || c.snapshotPrefix != query.Prefix {
		logs, err := c.source.listLogs(ctx, driver.Query{Prefix: query.Prefix})
		if err != nil {
			return nil, err
		}
		c.snapshotPrefix, c.snapshot = query.Prefix, logs
	}
	return query.SelectPage(slices.Clone(c.snapshot)), nil
}

func (*readOnlyCatalog) UpdateInfo(context.Context, string, func(driver.Info) (driver.Info, error)) error {
	return fs.ErrPermission
}

func (*readOnlyCatalog) Remove(context.Context, string, time.Time) (bool, error) {
	return false, fs.ErrPermission
}

func (*readOnlyCatalog) Close() error { return nil }

func newNotExistError(id string) error { return fmt.Errorf("log %q: %w", id, fs.ErrNotExist) }
