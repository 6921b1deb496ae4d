package catalogsuite_test

import (
	"testing"

	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/jsonl"
)

// The function is the body of a test such as TestCatalog.
func ExampleRun() {
	_ = func(t *testing.T) {
		catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
			directory := t.TempDir()
			return func() (driver.Catalog, error) { return jsonl.OpenCatalog(directory) }
		})
	}
	// Output:
}
