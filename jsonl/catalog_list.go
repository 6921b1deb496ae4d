package jsonl

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A nameCache holds the top level of a catalog's directory.
type nameCache struct {
	mutex   syncutil.Mutex // held while reading the directory, so that callers share the work
	listing directoryListing
}

// A directoryListing is immutable, and current while the directory has its version.
type directoryListing struct {
	version     disk.FileVersion
	isCacheable bool
	logs        []logName // sorted by ID
	directories []string  // of long names
}

type logName struct{ id, fileName string }

func compareLogNames(a, b logName) int { return strings.Compare(a.id, b.id) }

// List implements [driver.Catalog]. It reads the directory only after a file has
// been added or removed, and stats only logs that match query.Prefix.
func (c *Catalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	err := c.scans.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer c.scans.Release()
	candidates, err := c.findLogs(ctx, query.Prefix)
	if err != nil {
		return nil, err
	}
	batchSize := len(candidates)
	if !query.NewestFirst && query.Limit > 0 {
		batchSize = query.Limit
	}
	if !query.NewestFirst && query.After != nil {
		candidates = candidates[searchLogs(candidates, query.After.ID+"\x00"):]
	}
	var infos []driver.Info
	// A further batch is needed only if logs were removed after the directory was read.
	for batch := range slices.Chunk(candidates, max(batchSize, 1)) {
		found, err := c.statLogs(ctx, batch)
		if err != nil {
			return nil, err
		}
		infos = append(infos, found...)
		if len(infos) >= batchSize {
			break
		}
	}
	infos = query.SelectPage(infos)
	return infos, c.loadMetadata(ctx, infos)
}

// searchLogs returns the index of the first log whose ID is not less than id.
func searchLogs(logs []logName, id string) int {
	index, _ := slices.BinarySearchFunc(logs, logName{id: id}, compareLogNames)
	return index
}

// findLogs returns the sorted logs whose IDs start with prefix. The result must not be modified.
func (c *Catalog) findLogs(ctx context.Context, prefix string) ([]logName, error) {
	listing, err := c.loadListing(ctx)
	if err != nil {
		return nil, err
	}
	// No UTF-8 text contains the byte 0xff.
	logs := slices.Clip(listing.logs[searchLogs(listing.logs, prefix):searchLogs(listing.logs, prefix+"\xff")])
	topLevelCount := len(logs)
	for _, directory := range listing.directories {
		sharedPrefix := decodeDirectoryPrefix(directory)
		if !strings.HasPrefix(sharedPrefix, prefix) && !strings.HasPrefix(prefix, sharedPrefix) {
			continue
		}
		names, err := c.walkDirectory(ctx, directory+pathSeparator)
		if err != nil {
			return nil, err
		}
		logs = appendLogNames(logs, names, prefix)
	}
	if len(logs) > topLevelCount {
		logs = sortLogNames(logs)
	}
	return logs, nil
}

func (c *Catalog) loadListing(ctx context.Context) (directoryListing, error) {
	err := c.names.mutex.Lock(ctx)
	if err != nil {
		return directoryListing{}, err
	}
	defer c.names.mutex.Unlock()
	version, err := disk.StatDirectory(c.root)
	if err != nil {
		return directoryListing{}, err
	}
	if c.names.listing.isCacheable && c.names.listing.version == version {
		return c.names.listing, nil
	}
	isCacheable := version.Trusted()
	files, directories, err := readDirectory(ctx, c.root)
	if err != nil {
		return directoryListing{}, err
	}
	logs := sortLogNames(appendLogNames(nil, files, ""))
	c.names.listing = directoryListing{version: version, isCacheable: isCacheable, logs: logs, directories: directories}
	return c.names.listing, nil
}

func appendLogNames(logs []logName, fileNames []string, prefix string) []logName {
	for _, name := range fileNames {
		if id, ok := decodeFileName(name); ok && strings.HasPrefix(id, prefix) {
			logs = append(logs, logName{id: id, fileName: name})
		}
	}
	return logs
}

// sortLogNames also removes duplicates: a log that is replaced while its
// directory is being read can appear twice.
func sortLogNames(logs []logName) []logName {
	slices.SortFunc(logs, compareLogNames)
	return slices.Compact(logs)
}

// systemCallCost is the number of bytes that take about as long to decode as one stat.
const systemCallCost = 1 << 10

// statLogs returns the ID and time of each log that still exists.
func (c *Catalog) statLogs(ctx context.Context, logs []logName) ([]driver.Info, error) {
	infos := make([]driver.Info, len(logs))
	_, err := par.Each(len(logs), len(logs)*systemCallCost, func(i int) error {
		version, err := disk.Stat(c.root + logs[i].fileName)
		if err != nil {
			return err
		}
		if version.Exists() {
			infos[i] = driver.Info{ID: logs[i].id, Modified: time.Unix(0, version.Modified)}
		}
		return ctx.Err()
	})
	return slices.DeleteFunc(infos, func(info driver.Info) bool { return info.ID == "" }), err
}

func (c *Catalog) loadMetadata(ctx context.Context, infos []driver.Info) error {
	_, err := par.Each(len(infos), len(infos)*systemCallCost, func(i int) (err error) {
		infos[i].Metadata, err = logfile.ReadMetadata(c.getLogPath(infos[i].ID))
		if err != nil {
			return err
		}
		return ctx.Err()
	})
	return err
}

// logLikeNamePattern matches the names of JSON Lines files, compressed or not.
var logLikeNamePattern = regexp.MustCompile(`(?i)\.(?:jsonl|ndjson)(?:\.(?:gz|zst|xz|bz2))?$`)

// ListSkippedFiles returns the sorted names of the JSON Lines files in the
// directory that [Catalog.List] omits because no ID maps to them. Other programs
// write such names: with upper-case letters or spaces, or compressed.
func (c *Catalog) ListSkippedFiles(ctx context.Context) ([]string, error) {
	names, err := c.listFileNames(ctx)
	names = slices.DeleteFunc(names, func(name string) bool {
		_, hasID := decodeFileName(name)
		return hasID || !logLikeNamePattern.MatchString(name)
	})
	slices.Sort(names)
	return names, err
}

func (c *Catalog) listFileNames(ctx context.Context) ([]string, error) {
	err := c.scans.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer c.scans.Release()
	return c.walkDirectory(ctx, "")
}

// walkDirectory returns the regular files in a directory and in its long-name
// subdirectories. Both the argument and the results are relative to the root.
func (c *Catalog) walkDirectory(ctx context.Context, directory string) ([]string, error) {
	names, subdirectories, err := readDirectory(ctx, c.root+directory)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		names[i] = directory + name
	}
	for _, subdirectory := range subdirectories {
		nested, err := c.walkDirectory(ctx, directory+subdirectory+pathSeparator)
		if err != nil {
			return nil, err
		}
		names = append(names, nested...)
	}
	return names, nil
}

// readDirectory returns the regular files and the long-name directories at
// path. It follows no symbolic link, and a missing directory is empty.
func readDirectory(ctx context.Context, path string) (files, directories []string, err error) {
	directory, err := os.Open(path)
	if err == nil {
		defer directory.Close()
	}
	for err == nil {
		var entries []fs.DirEntry
		entries, err = directory.ReadDir(1024)
		for _, entry := range entries {
			switch {
			case entry.Type().IsRegular():
				files = append(files, entry.Name())
			case entry.IsDir() && isLongNameDirectory(entry.Name()):
				directories = append(directories, entry.Name())
			}
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return files, directories, nil
	}
	return nil, nil, err
}
