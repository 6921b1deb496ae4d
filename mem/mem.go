// Package mem keeps logs in memory. It encodes, limits and copies entries as
// the persistent backends do, so a test on it predicts production.
//
// Importing it registers the location "mem:", a new, empty set.
package mem

import (
	"context"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/location"
	"github.com/agentstorage/agentstorage/internal/memlog"
)

// New returns an empty log. It need not be closed. New panics on an invalid option.
func New[T any](opts ...agentstorage.Option) *agentstorage.Handle[T] {
	raw := newRawLog(memlog.State{Generation: driver.NewGeneration()}, base.DefaultLockTimeout)
	handle, err := agentstorage.Typed[T](raw, opts...)
	if err != nil {
		panic("mem.New: " + err.Error())
	}
	return handle
}

func init() { driver.Register("mem", parseLocation) }

func parseLocation(text string, _ driver.Kind) (driver.Location, error) {
	if rest, _ := location.TrimScheme(text, "mem"); rest != "" {
		return driver.Location{}, base.Invalidf("mem: takes no name and no parameter")
	}
	return driver.Location{
		Name:    "mem:",
		Sharing: driver.InMemory,
		OpenCatalog: func(_ context.Context, options driver.Options) (driver.Catalog, error) {
			return &Catalog{lockTimeout: options.LockTimeout}, nil
		},
	}, nil
}
