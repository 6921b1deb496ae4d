// Quickstart appends an agent's turn to a log and prints the whole history.
// Run it twice: the second run shows the first run's entries too.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/agentstorage/agentstorage"
)

type entry = agentstorage.Entry

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func main() {
	backend := flag.String("backend", "jsonl", "where to keep the log: "+backendNames)
	var urls serverURLs
	flag.StringVar(&urls.redis, "redis", "redis://127.0.0.1:6379",
		"the server for -backend redis; start it with: redis-server --appendonly yes --appendfsync always")
	flag.StringVar(&urls.postgres, "postgres", "postgres://127.0.0.1:5432/postgres?prefix=assistant", "the location for -backend postgres")
	flag.Parse()
	err := appendAndPrint(context.Background(), os.Stdout, *backend, urls)
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func appendAndPrint(ctx context.Context, out io.Writer, backend string, urls serverURLs) error {
	log, closeLog, err := openLog(ctx, backend, urls)
	if err != nil {
		return err
	}
	defer closeLog() //nolint:errcheck // Append has already made the entries durable

	question, err := agentstorage.NewEntry("input", message{"user", "What time is it?"})
	if err != nil {
		return err
	}
	answer, err := agentstorage.NewEntry("output", message{"assistant", "It is " + time.Now().Format(time.TimeOnly) + "."})
	if err != nil {
		return err
	}
	answer.ParentID = question.ID

	// The two entries commit atomically.
	if err := log.Append(ctx, question, answer); err != nil {
		return err
	}

	history, err := log.Read(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d entries in the %s log\n", len(history), backend)
	for i, e := range history {
		fmt.Fprintf(out, "%3d  %-6s  %s\n", i+1, e.Type, e.Data)
	}
	return nil
}
