package eino_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/cloudwego/eino/compose"

	"github.com/agentstorage/agentstorage/contrib/eino"
	"github.com/agentstorage/agentstorage/logset"
)

func Example() {
	ctx := context.Background()
	set, err := logset.Open[eino.CheckPoint](ctx, "mem:") // or a directory, or a server's URL
	if err != nil {
		log.Panic(err)
	}
	defer set.Close()

	publish := compose.InvokableLambda(func(_ context.Context, draft string) (string, error) {
		return strings.ToUpper(draft), nil
	})
	runnable, err := compose.NewChain[string, string]().
		AppendLambda(publish, compose.WithNodeKey("publish")).
		Compile(ctx,
			compose.WithCheckPointStore(eino.NewCheckPointStore(set)),
			compose.WithInterruptBeforeNodes([]string{"publish"}))
	if err != nil {
		log.Panic(err)
	}

	_, err = runnable.Invoke(ctx, "tide pools", compose.WithCheckPointID("run-1"))
	_, isInterrupted := compose.ExtractInterruptInfo(err)
	fmt.Println("interrupted:", isInterrupted)

	fmt.Println(runnable.Invoke(ctx, "", compose.WithCheckPointID("run-1")))
	// Output:
	// interrupted: true
	// TIDE POOLS <nil>
}
