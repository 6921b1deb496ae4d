// Plan runs a 40-task project over MCP. A planner creates the tasks and their
// dependencies in one batch, and four workers finish them. One task fails twice,
// and one worker is killed while it holds a task.
//
// The agents are scripts, so it needs no model. Each has its own "agentstorage
// mcp" process. Unless -command names that program, it is built from this module.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const workerCount = 4

func main() {
	command := flag.String("command", "", "the path of the agentstorage program (default: build it)")
	flag.Parse()
	if _, err := runProject(context.Background(), os.Stdout, *command); err != nil {
		log.Fatal(err)
	}
}

// runProject returns the total size of the tool results that the agents read.
func runProject(ctx context.Context, output io.Writer, command string) (resultSize int64, err error) {
	directory, err := os.MkdirTemp("", "plan")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(directory)
	if err := os.Mkdir(filepath.Join(directory, ".agentuse"), 0o700); err != nil {
		return 0, err
	}
	if command == "" {
		command, err = buildCommand(ctx, directory)
		if err != nil {
			return 0, err
		}
	}

	t := &team{command: command, directory: directory, log: log.New(output, "", 0)}
	if err := t.createPlan(ctx); err != nil {
		return 0, err
	}
	if err := t.runKilledWorker(ctx, "worker-1"); err != nil {
		return 0, err
	}
	group, groupContext := errgroup.WithContext(ctx)
	for number := 2; number <= workerCount; number++ {
		group.Go(func() error { return t.runWorker(groupContext, fmt.Sprint("worker-", number)) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if err := t.printReport(ctx); err != nil {
		return 0, err
	}
	return t.resultSize.Load(), nil
}

func buildCommand(ctx context.Context, directory string) (path string, err error) {
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", directory,
		"github.com/agentstorage/agentstorage/cmd/agentstorage")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return exec.LookPath(filepath.Join(directory, "agentstorage"))
}
