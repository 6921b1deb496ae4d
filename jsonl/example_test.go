package jsonl_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/agentstorage/agentstorage/jsonl"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "chat.jsonl")

	type message struct{ Role, Content string }
	chat, err := jsonl.Open[message](path)
	if err != nil {
		log.Panic(err)
	}
	defer chat.Close()
	if err := chat.Append(ctx, message{"user", "Hi"}, message{"assistant", "Hello"}); err != nil {
		log.Panic(err)
	}

	file, _ := os.ReadFile(path)
	fmt.Print(string(file))
	// Output:
	// {"Role":"user","Content":"Hi"}
	// {"Role":"assistant","Content":"Hello"}
}

func ExampleRepair() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "chat.jsonl")
	_ = os.WriteFile(path, []byte("{\"n\":1}\n<<<<<<< HEAD\n{\"n\":2}\n"), 0o600)

	moved, err := jsonl.Repair(context.Background(), path)
	if err != nil {
		log.Panic(err)
	}

	quarantined, _ := os.ReadFile(path + ".damaged")
	fmt.Printf("moved %d: %s", moved, quarantined)
	// Output: moved 1: <<<<<<< HEAD
}
