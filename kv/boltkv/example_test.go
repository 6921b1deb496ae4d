package boltkv_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	backend, err := boltkv.Open(filepath.Join(dir, "agent.db"))
	if err != nil {
		panic(err)
	}
	defer backend.Close()
	log, err := kv.New[string](backend, kv.Prefix("assistant"))
	if err != nil {
		panic(err)
	}
	fmt.Println(log.Append(context.Background(), "hello"))
	fmt.Println(log.Read(context.Background()))
	// Output:
	// <nil>
	// [hello] <nil>
}
