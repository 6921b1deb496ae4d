package logfile

import (
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// parameterPattern requires a name and "=", since a question mark alone can be part of a path.
var parameterPattern = regexp.MustCompile(`\?(\w+)=`)

// ValidateLocationPath checks the path of a location, after its scheme. It does no I/O.
func ValidateLocationPath(path string) error {
	if path == "" {
		return base.Invalidf("the location has no path")
	}
	if strings.Contains(path, "://") {
		return base.Invalidf("the location has a URL where a path should be")
	}
	if match := parameterPattern.FindStringSubmatch(path); match != nil {
		return base.Invalidf("unknown parameter %q: a file or directory takes none", match[1])
	}
	return disk.ValidatePath(path)
}

// CheckExists enforces options.MustExist for the file or directory at path.
func CheckExists(path string, options driver.Options) error {
	if !options.MustExist {
		return nil
	}
	if _, err := os.Stat(path); os.IsNotExist(err) {
		return driver.WrapError("open", path, 0, fs.ErrNotExist)
	}
	return nil
}

// FromDriverOptions returns the option that applies a driver's settings.
func FromDriverOptions(options driver.Options) func(*Config) {
	return func(c *Config) {
		c.MaxEntrySize = options.MaxEntrySize
		c.LockTimeout = options.LockTimeout
		c.Logger = options.Logger
	}
}
