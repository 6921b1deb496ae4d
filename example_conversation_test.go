package agentstorage_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

func ExampleReadBefore() {
	ctx := context.Background()
	history := mem.New[int]()
	exitOnError(history.Append(ctx, 1, 2, 3, 4, 5))

	for at := agentstorage.End; at != agentstorage.Start; {
		window, err := agentstorage.ReadBefore(ctx, history, at, 2)
		exitOnError(err)
		fmt.Println(window.Items, window.HasMore)
		at = window.Start
	}
	// Output:
	// [4 5] true
	// [2 3] true
	// [1] false
}

func ExampleRewrite() {
	ctx := context.Background()
	history := mem.New[string]()
	exitOnError(history.Append(ctx, "hello", "my password is hunter2"))

	changed, err := agentstorage.Rewrite(ctx, history, func(entry json.RawMessage) (json.RawMessage, error) {
		return bytes.ReplaceAll(entry, []byte("hunter2"), []byte("[removed]")), nil
	})
	exitOnError(err)
	fmt.Println(changed)
	fmt.Println(history.Read(ctx))
	// Output:
	// 1
	// [hello my password is [removed]] <nil>
}

func ExampleAppendOnce() {
	ctx := context.Background()
	history := mem.New[string]()
	exitOnError(history.Append(ctx, "a"))
	fmt.Println(agentstorage.AppendOnce(ctx, history, strings.ToLower, "A", "b"))
	fmt.Println(history.Read(ctx))
	// Output:
	// 1 <nil>
	// [a b] <nil>
}

// A redactor removes a token before any entry is stored.
type redactor struct{ token []byte }

func (r redactor) Encode(_ agentstorage.Scope, entry json.RawMessage) (json.RawMessage, error) {
	return bytes.ReplaceAll(entry, r.token, []byte("[removed]")), nil
}

func (redactor) Decode(_ agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	return stored, nil
}

func ExampleWithTransform() {
	ctx := context.Background()
	history, err := agentstorage.WithTransform(mem.New[string](), redactor{[]byte("hunter2")})
	exitOnError(err)
	exitOnError(history.Append(ctx, "my password is hunter2"))
	fmt.Println(history.Read(ctx))
	// Output: [my password is [removed]] <nil>
}
