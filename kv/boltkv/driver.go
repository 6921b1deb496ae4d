package boltkv

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/location"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvdriver"
)

func init() { driver.Register("bolt", parseLocation) }

// parseLocation is the [driver.Opener] of bolt:PATH?prefix=PREFIX.
func parseLocation(text string, kind driver.Kind) (driver.Location, error) {
	rest, _ := location.TrimScheme(text, "bolt")
	path, query, _ := strings.Cut(rest, "?")
	if strings.HasPrefix(path, "//") && !strings.HasPrefix(path, "///") {
		return driver.Location{}, base.Invalidf("bolt: is followed by a path and not a host, as in bolt:data/x.db or bolt:/var/x.db")
	}
	path = strings.TrimPrefix(path, "//")
	if err := logfile.ValidateLocationPath(path); err != nil {
		return driver.Location{}, err
	}
	if kind == driver.KindProject {
		kind = driver.KindSet // so that a project reports Sharing, not a missing prefix
	}
	prefix, others, err := location.CutPrefix(query, kind)
	if err != nil {
		return driver.Location{}, err
	}
	if len(others) > 0 {
		return driver.Location{}, base.Invalidf("unknown parameter %q: bolt: takes only prefix", slices.Min(slices.Collect(maps.Keys(others))))
	}
	source := kvdriver.Source{
		Prefix:            prefix.Stored,
		AcquireBackend:    filePath(path).acquireBackend,
		MissingLogMessage: fmt.Sprintf("no log in %s has the prefix %q", path, prefix.Stored),
	}
	return driver.Location{
		Name:        "bolt:" + path + "?prefix=" + strings.ReplaceAll(url.QueryEscape(prefix.Value), "%3A", ":"),
		Path:        path,
		Sharing:     driver.SingleProcess,
		OpenCatalog: source.OpenCatalog,
		OpenLog:     source.OpenLog,
	}, nil
}

// A filePath is the path of a bbolt file.
type filePath string

func (p filePath) acquireBackend(ctx context.Context, options driver.Options) (backend kv.Atomic, release func() error, err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if options.MustExist {
		if _, err := os.Stat(string(p)); err != nil {
			return nil, nil, err
		}
	}
	return acquireSharedBackend(ctx, string(p), options)
}
