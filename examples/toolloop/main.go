// Toolloop registers the store's tools in a plain tool-calling loop.
//
// The model is a script, so it runs with no key and no network. To use a real
// one, implement model with your provider's client. The items go to
// .agentuse/store/toolloop/items.json in the current project.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// A message is text, a model's call of a tool, or that call's result.
type message struct {
	Role string // "user", "assistant" or "tool"
	Text string
	Tool string
	Args json.RawMessage
}

// A model returns the next message. A real one sends the history, and each
// tool's Name, Description and Schema.
type model func(ctx context.Context, history []message, offered []tools.Tool) (message, error)

// runToolLoop runs the model's calls until it replies with text.
func runToolLoop(ctx context.Context, next model, set *tools.Set, prompt string, trace io.Writer) (string, error) {
	const maxTurns = 20
	offered := set.Tools()
	history := []message{{Role: "user", Text: prompt}}
	for range maxTurns {
		reply, err := next(ctx, history, offered)
		if err != nil || reply.Tool == "" {
			return reply.Text, err
		}
		// A failure goes back to the model too: it says how to correct the call.
		result := set.Call(ctx, reply.Tool, reply.Args)
		history = append(history, reply, message{Role: "tool", Text: string(result.JSON)})
		fmt.Fprintf(trace, "> %s %s\n< %s\n\n", reply.Tool, reply.Args, result.JSON)
	}
	return "", fmt.Errorf("no answer after %d turns", maxTurns)
}

func runAgent(ctx context.Context, dir string, out io.Writer) error {
	p, err := project.Open(dir, project.Agent("writer"))
	if err != nil {
		return err
	}
	defer p.Close()
	store, err := p.Store(ctx, "toolloop")
	if err != nil {
		return err
	}
	opts := []tools.Option{tools.Lease(15 * time.Minute)}
	if p.MockRun() != "" { // as under "agentstorage mock"
		opts = append(opts, tools.Mock())
	}
	set, err := tools.New(store, "toolloop", opts...)
	if err != nil {
		return err
	}
	answer, err := runToolLoop(ctx, replyFromScript, set, "Queue a topic on tide pools, then write it up.", out)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, answer)
	return err
}

func main() {
	if err := runAgent(context.Background(), ".", os.Stdout); err != nil {
		log.Fatal(err)
	}
}
