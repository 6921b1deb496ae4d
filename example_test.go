package agentstorage_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	history := mem.New[agentstorage.Entry]() // or jsonl.Open, to keep it in a file

	entry, err := agentstorage.NewEntry("input", map[string]string{"role": "user", "content": "Hello"})
	exitOnError(err)
	exitOnError(history.Append(ctx, entry))

	entries, err := history.Read(ctx)
	exitOnError(err)
	fmt.Printf("%s %s\n", entries[0].Type, entries[0].Data)
	// Output: input {"content":"Hello","role":"user"}
}

func ExampleAll() {
	ctx := context.Background()
	history := mem.New[string]()
	exitOnError(history.Append(ctx, "question", "answer"))

	for item, err := range agentstorage.All(ctx, history) {
		exitOnError(err)
		fmt.Println(item)
	}
	// Output:
	// question
	// answer
}

func ExampleTail() {
	ctx := context.Background()
	history := mem.New[int]()
	exitOnError(history.Append(ctx, 1, 2, 3, 4))

	fmt.Println(agentstorage.Tail(ctx, history, 2))
	// Output: [3 4] <nil>
}

func ExampleCopy() {
	ctx := context.Background()
	history, fork := mem.New[string](), mem.New[string]()
	exitOnError(history.Append(ctx, "question"))

	exitOnError(agentstorage.Copy(ctx, fork, history))
	exitOnError(fork.Append(ctx, "another answer"))
	fmt.Println(fork.Read(ctx))
	// Output: [question another answer] <nil>
}

func ExampleAppendIf() {
	ctx := context.Background()
	history := mem.New[string]()
	_, at, err := agentstorage.Snapshot(ctx, history)
	exitOnError(err)

	_, err = agentstorage.AppendIf(ctx, history, at, "first worker")
	fmt.Println(err)
	_, err = agentstorage.AppendIf(ctx, history, at, "second worker")
	fmt.Println(errors.Is(err, agentstorage.ErrConflict))
	// Output:
	// <nil>
	// true
}

func ExampleCompact() {
	ctx := context.Background()
	history := mem.New[string]()
	exitOnError(history.Append(ctx, "a", "b", "c"))

	old, at, err := agentstorage.Snapshot(ctx, history)
	exitOnError(err)
	exitOnError(history.Append(ctx, "d")) // while the summary is being written
	exitOnError(agentstorage.Compact(ctx, history, at, fmt.Sprintf("(%d entries)", len(old))))
	fmt.Println(history.Read(ctx))
	// Output: [(3 entries) d] <nil>
}

func ExampleRewind() {
	ctx := context.Background()
	history := mem.New[string]()
	exitOnError(history.Append(ctx, "question", "bad answer"))

	items, at, err := agentstorage.Snapshot(ctx, history)
	exitOnError(err)
	exitOnError(agentstorage.Rewind(ctx, history, at, len(items)-1))
	fmt.Println(history.Read(ctx))
	// Output: [question] <nil>
}

func ExampleFollow() {
	ctx := context.Background()
	history := mem.New[string]()
	go func() { exitOnError(history.Append(ctx, "working", "done")) }()

	for event, err := range agentstorage.Follow(ctx, history, agentstorage.Start) {
		exitOnError(err)
		fmt.Println(event.Item) // save event.Cursor to resume from here
		if event.Item == "done" {
			break
		}
	}
	// Output:
	// working
	// done
}

func ExampleInitEntries() {
	ctx := context.Background()
	history := mem.New[agentstorage.Entry]()
	for range 2 { // each time that the agent starts
		input, err := agentstorage.NewEntry("input", "You are a helpful assistant.")
		exitOnError(err)
		exitOnError(agentstorage.InitEntries(ctx, history, input))
	}

	entries, err := history.Read(ctx)
	fmt.Println(len(entries), err)
	// Output: 1 <nil>
}

func ExampleResetEntries() {
	ctx := context.Background()
	history := mem.New[agentstorage.Entry]()
	initial, err := agentstorage.NewEntry("state", map[string]int{"step": 0})
	exitOnError(err)
	later, err := agentstorage.NewEntry("state", map[string]int{"step": 7})
	exitOnError(err)
	exitOnError(history.Append(ctx, initial, later))

	exitOnError(agentstorage.ResetEntries(ctx, history, initial))
	state, found, err := agentstorage.LatestState(ctx, history)
	fmt.Println(string(state.Data), found, err)
	// Output: {"step":0} true <nil>
}

func ExampleLatestState() {
	ctx := context.Background()
	history := mem.New[agentstorage.Entry]()
	for step := range 3 {
		state, err := agentstorage.NewEntry("state", step)
		exitOnError(err)
		exitOnError(history.Append(ctx, state))
	}

	state, found, err := agentstorage.LatestState(ctx, history)
	fmt.Println(string(state.Data), found, err)
	// Output: 2 true <nil>
}
