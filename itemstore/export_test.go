package itemstore

import (
	"errors"
	"os"
	"testing"

	"github.com/agentstorage/agentstorage/itemstore/internal/lockfile"
)

// WithoutHardLinks makes the file system seem to have none until the test ends.
func WithoutHardLinks(t *testing.T) {
	lockfile.Link = func(string, string) error { return errors.ErrUnsupported }
	t.Cleanup(func() { lockfile.Link = os.Link })
}
