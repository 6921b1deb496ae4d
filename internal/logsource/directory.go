package logsource

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
)

// A directorySource is a directory and its subdirectories. A log's ID is the path
// of its directory, followed by its ID in that directory's set or, for a file that
// no ID maps to, by its file name. Symbolic links are not listed.
type directorySource struct {
	path    string
	logger  *slog.Logger
	opts    []logset.Option
	catalog *jsonl.Catalog
	set     catalogSource

	reportedNames sync.Map // of the subdirectories that could not be listed

	mu       sync.Mutex
	listing  directoryListing
	children map[string]*directorySource
}

// A directoryListing is what a directory has besides its set. It is current while
// the directory has its version.
type directoryListing struct {
	version        disk.FileVersion
	isCacheable    bool
	foreignFiles   []string
	subdirectories []string
}

func openDirectory(path string, logger *slog.Logger, opts []logset.Option) (*directorySource, error) {
	catalog, err := jsonl.OpenCatalog(path)
	if err != nil {
		return nil, err
	}
	set, err := newCatalogSource(catalog, opts)
	if err != nil {
		return nil, err
	}
	return &directorySource{path: path, logger: logger, opts: opts, catalog: catalog, set: set, children: map[string]*directorySource{}}, nil
}

// isSearchedDirectory excludes hidden directories, which hold item stores and Git
// data, and the directories of a set's long IDs.
func isSearchedDirectory(name string) bool {
	const longNameLength = 231
	isLongID := len(name) == longNameLength && name[0] == '+'
	return !strings.HasPrefix(name, ".") && name != "node_modules" && !isLongID
}

func hasLogExtension(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".jsonl" || extension == ".ndjson"
}

// statChild describes a direct child of the directory, or returns nil.
func (d *directorySource) statChild(name string) fs.FileInfo {
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return nil
	}
	info, err := os.Lstat(filepath.Join(d.path, name))
	if err != nil {
		return nil
	}
	return info
}

func (d *directorySource) getChild(name string) (*directorySource, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if child := d.children[name]; child != nil {
		return child, nil
	}
	child, err := openDirectory(filepath.Join(d.path, name), d.logger, d.opts)
	if err == nil {
		d.children[name] = child
	}
	return child, err
}

// resolveID returns the directory that has a log, and the rest of id. foreignFile
// is set if the log is not in that directory's set.
func (d *directorySource) resolveID(ctx context.Context, id string) (owner *directorySource, innerID string, foreignFile fs.FileInfo, err error) {
	if _, err := d.catalog.Stat(ctx, id); !errors.Is(err, fs.ErrNotExist) {
		return d, id, nil, nil // reading the log reports any other error
	}
	name, rest, _ := strings.Cut(id, "/")
	info := d.statChild(name)
	switch {
	case info == nil:
	case name == id && info.Mode().IsRegular() && hasLogExtension(name):
		return d, name, info, nil
	case rest != "" && info.IsDir() && isSearchedDirectory(name):
		child, err := d.getChild(name)
		if err != nil {
			return nil, "", nil, err
		}
		return child.resolveID(ctx, rest)
	}
	return nil, "", nil, newNotExistError(id)
}

func (d *directorySource) openLog(id string) (agentstorage.RawLog, error) {
	ctx := context.Background() // driver.Catalog.OpenLog has no context, and these are local files
	owner, innerID, foreignFile, err := d.resolveID(ctx, id)
	if err != nil {
		return nil, err
	}
	if foreignFile == nil {
		return owner.set.openLog(innerID)
	}
	// A read-only file log keeps no descriptor between calls, so the handle needs no Close.
	handle, err := logset.OpenLog[json.RawMessage](ctx, filepath.Join(owner.path, innerID), d.opts...)
	if err != nil {
		return nil, err
	}
	return handle.Raw(), nil
}

func (d *directorySource) statLog(ctx context.Context, id string) (driver.Info, error) {
	owner, innerID, foreignFile, err := d.resolveID(ctx, id)
	switch {
	case err != nil:
		return driver.Info{}, err
	case foreignFile != nil:
		return driver.Info{Modified: foreignFile.ModTime()}, nil
	}
	return owner.set.statLog(ctx, innerID)
}

func (d *directorySource) listLogs(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	logs, err := d.set.listLogs(ctx, query)
	if err != nil {
		return nil, err
	}
	listing, err := d.loadListing(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range listing.foreignFiles {
		if !strings.HasPrefix(name, query.Prefix) || driver.ValidateID(name) != nil {
			continue
		}
		if info := d.statChild(name); info != nil {
			logs = append(logs, driver.Info{ID: name, Modified: info.ModTime()})
		}
	}
	for _, name := range listing.subdirectories {
		var found []driver.Info
		child, err := d.getChild(name)
		if err == nil {
			found, err = listUnderPrefix(ctx, child, name+"/", query)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			d.reportListError(ctx, name, err)
		}
		logs = append(logs, found...)
	}
	return query.SelectPage(logs), nil
}

// reportListError logs, once, that a subdirectory is left out. It must hide no other.
func (d *directorySource) reportListError(ctx context.Context, name string, err error) {
	if _, isReported := d.reportedNames.LoadOrStore(name, true); !isReported {
		d.logger.WarnContext(ctx, "cannot list a directory of logs", "directory", filepath.Join(d.path, name), "error", err)
	}
}

func (d *directorySource) loadListing(ctx context.Context) (directoryListing, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	version, err := disk.StatDirectory(d.path)
	if err != nil {
		return directoryListing{}, err
	}
	if d.listing.isCacheable && d.listing.version == version {
		return d.listing, nil
	}
	listing := directoryListing{version: version, isCacheable: version.Trusted()}
	skippedFiles, err := d.catalog.ListSkippedFiles(ctx)
	if err != nil {
		return directoryListing{}, err
	}
	listing.foreignFiles = slices.DeleteFunc(skippedFiles, func(name string) bool { return !hasLogExtension(name) })
	entries, err := os.ReadDir(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return directoryListing{}, err
	}
	for _, entry := range entries {
		if entry.IsDir() && isSearchedDirectory(entry.Name()) {
			listing.subdirectories = append(listing.subdirectories, entry.Name())
		}
	}
	maps.DeleteFunc(d.children, func(name string, _ *directorySource) bool {
		_, exists := slices.BinarySearch(listing.subdirectories, name)
		return !exists
	})
	d.listing = listing
	return listing, nil
}

// Close has nothing to release, since no directory keeps a descriptor open.
func (*directorySource) Close() error { return nil }
