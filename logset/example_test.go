package logset_test

import (
	"context"
	"fmt"
	"log"

	"github.com/agentstorage/agentstorage/logset"
)

func Example() {
	ctx := context.Background()
	// In production: "data/chats", or "redis://host/0?prefix=chats".
	set, err := logset.Open[string](ctx, "mem:")
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	for _, id := range []string{"user-7/chat-42", "user-7/chat-1", "user-8/chat-1"} {
		chat, err := set.Log(id)
		if err == nil {
			err = chat.Append(ctx, "hello")
		}
		if err != nil {
			fmt.Println(err)
		}
	}
	for info, err := range set.List(ctx, "user-7/") {
		fmt.Println(info.ID, err)
	}
	// Output:
	// user-7/chat-1 <nil>
	// user-7/chat-42 <nil>
}

func ExampleSet_ListPage() {
	ctx := context.Background()
	set, err := logset.Open[string](ctx, "mem:")
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	for id, title := range map[string]string{"user-7/a": "Trip", "user-7/b": "Taxes", "user-8/a": "Recipes"} {
		if err := set.SetMetadata(ctx, id, map[string]any{"title": title}); err != nil {
			fmt.Println(err)
		}
	}

	query := logset.Query{Prefix: "user-7/", Limit: 1}
	for {
		page, err := set.ListPage(ctx, query)
		for _, info := range page.Logs {
			fmt.Println(info.ID, string(info.Metadata))
		}
		if err != nil || page.Next == "" {
			break
		}
		query.After = page.Next
	}
	// Output:
	// user-7/a {"title":"Trip"}
	// user-7/b {"title":"Taxes"}
}
