package rediskv_test

import (
	"context"
	"fmt"

	"github.com/alicebob/miniredis/v2"

	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func Example() {
	server, _ := miniredis.Run() // an in-memory substitute, hence NoDurability
	defer server.Close()
	backend, err := rediskv.Open(context.Background(), "redis://"+server.Addr(), rediskv.NoDurability())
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
