package jsonfile

import (
	"context"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/location"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

func init() { driver.Register("json", parseLocation) }

// parseLocation accepts the path of one log, with or without the scheme.
func parseLocation(text string, _ driver.Kind) (driver.Location, error) {
	path, _ := location.TrimScheme(text, "json")
	if err := logfile.ValidateLocationPath(path); err != nil {
		return driver.Location{}, err
	}
	parsed := driver.Location{Name: path, Path: path, Sharing: driver.MultiProcess}
	parsed.OpenLog = func(_ context.Context, options driver.Options) (agentstorage.RawLog, func() error, error) {
		if err := logfile.CheckExists(path, options); err != nil {
			return nil, nil, err
		}
		l, err := openLog(path, logfile.FromDriverOptions(options))
		if err != nil {
			return nil, nil, err
		}
		return l, l.Close, nil
	}
	return parsed, nil
}
