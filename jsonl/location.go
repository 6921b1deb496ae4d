package jsonl

import (
	"context"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/location"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

func init() { driver.Register("jsonl", parseLocation) }

// parseLocation accepts a path, with or without the scheme.
func parseLocation(text string, kind driver.Kind) (driver.Location, error) {
	path, hasScheme := location.TrimScheme(text, "jsonl")
	if err := logfile.ValidateLocationPath(path); err != nil {
		return driver.Location{}, err
	}
	parsed := driver.Location{Name: path, Path: path, Sharing: driver.MultiProcess}
	parsed.OpenCatalog = func(_ context.Context, options driver.Options) (driver.Catalog, error) {
		if err := logfile.CheckExists(path, options); err != nil {
			return nil, err
		}
		catalog, err := OpenCatalog(path, logfile.FromDriverOptions(options))
		if err != nil {
			return nil, err
		}
		return catalog, nil
	}
	if kind != driver.KindLog {
		return parsed, nil
	}
	parsed.OpenLog = func(ctx context.Context, options driver.Options) (agentstorage.RawLog, func() error, error) {
		if err := logfile.CheckExists(path, options); err != nil {
			return nil, nil, err
		}
		l, err := openLog(path, logfile.FromDriverOptions(options))
		if err != nil {
			return nil, nil, err
		}
		if !hasScheme && l.isForeignArray(ctx) {
			return nil, nil, base.Invalidf("%s is one JSON array; put json: before its path for an entry per element, or jsonl: for one entry", path)
		}
		return l, l.Close, nil
	}
	return parsed, nil
}

// isForeignArray reports whether a file that we have never written is a single
// array, which is ambiguous: it may be a list of entries, or a log of one.
func (l *log) isForeignArray(ctx context.Context) bool {
	if !logfile.IsForeign(l.Name()) {
		return false
	}
	page, err := l.Last(ctx, 2)
	return err == nil && len(page.Entries) == 1 && page.Entries[0][0] == '['
}
