package mem_test

import (
	"testing"

	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/mem"
)

func TestCatalog_Conformance(t *testing.T) {
	catalogsuite.Run(t, func(*testing.T) catalogsuite.Opener {
		return func() (driver.Catalog, error) { return mem.NewCatalog(), nil }
	}, catalogsuite.SameCatalog())
}
