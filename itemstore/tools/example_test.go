package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
	"github.com/agentstorage/agentstorage/mem"
)

func Example() {
	ctx := context.Background()
	store, err := itemstore.New(ctx, mem.New[itemstore.Record]())
	if err != nil {
		log.Fatal(err)
	}
	set, err := tools.New(store, "jobs")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	result := set.Call(ctx, "store_claim", json.RawMessage(`{"status":"ready","update":{"status":"taken"}}`))
	fmt.Printf("%s\n", result.JSON)
	result = set.Call(ctx, "store_get", json.RawMessage(`{"ID":"42"}`))
	fmt.Println(result.Err)
	// Output:
	// {"success":true,"store":"jobs","claimed":false,"item":null}
	// Unknown argument "ID". Did you mean "id"? Use only: id, fields, history.
}
