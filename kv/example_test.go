package kv_test

import (
	"context"
	"fmt"

	"github.com/agentstorage/agentstorage/kv"
)

func Example() {
	ctx := context.Background()
	backend := newMapBackend() // anything with GetItem, SetItem and RemoveItem
	log, err := kv.New[string](backend, kv.Prefix("assistant"), kv.SegmentSize(2))
	if err != nil {
		panic(err)
	}
	if err := log.Append(ctx, "a", "b", "c"); err != nil {
		panic(err)
	}
	segment, _, _ := backend.GetItem(ctx, "assistant:seg:0000001")
	fmt.Println(string(segment))
	fmt.Println(log.Read(ctx))
	// Output:
	// ["a","b"]
	// [a b c] <nil>
}
