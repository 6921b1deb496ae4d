package kvsuite_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/agentstorage/agentstorage/conformance/kvsuite"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
)

func TestRun_Bolt(t *testing.T) {
	kvsuite.Run(t, func(t *testing.T) kv.Backend {
		backend, err := boltkv.Open(filepath.Join(t.TempDir(), "test.db"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { backend.Close() })
		return backend
	})
}

// The suite runs as an ordinary test, such as TestRun_Bolt.
func Example() {
	fmt.Printf("%T\n", TestRun_Bolt)
	// Output: func(*testing.T)
}
