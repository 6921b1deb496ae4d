package itemsuite_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

func ExampleRun() {
	// In a test file, this is func TestItemStore(t *testing.T).
	test := func(t *testing.T) {
		itemsuite.Run(t, func(t *testing.T) conformance.Opener[itemstore.Record] {
			path := filepath.Join(t.TempDir(), "items.jsonl")
			return func() (agentstorage.Storage[itemstore.Record], error) {
				return jsonl.Open[itemstore.Record](path)
			}
		})
	}
	fmt.Printf("%T\n", test)
	// Output: func(*testing.T)
}
