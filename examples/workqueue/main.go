// Workqueue drains one queue with several worker processes. It kills one of
// them in the middle of a job, which another finishes once the lease expires.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agentstorage/agentstorage/itemstore"
)

const jobCount, workerCount = 12, 4

func main() {
	location := flag.String("store", "", "a .jsonl file, an items.json, or a Redis or PostgreSQL URL (default: a temporary .jsonl file)")
	worker := flag.String("worker", "", "run as the worker of this name")
	queue := flag.String("queue", "", "the ID of the item whose children the worker takes")
	stall := flag.Bool("stall", false, "as a worker, never finish the first job")
	flag.Parse()

	var err error
	ctx := context.Background()
	if *worker != "" {
		err = runWorker(ctx, *location, *worker, *queue, *stall)
	} else {
		err = runQueue(ctx, os.Stdout, *location)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "workqueue:", err)
		os.Exit(1)
	}
}

func runQueue(ctx context.Context, output io.Writer, location string) error {
	if location == "" {
		dir, err := os.MkdirTemp("", "workqueue")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		location = filepath.Join(dir, "items.jsonl")
	}
	store, err := openStore(ctx, location, "manager")
	if err != nil {
		return err
	}
	defer store.Close()

	// The jobs are children of one item, so a run ignores the store's other items.
	queue, err := store.Create(ctx, itemstore.Draft{Type: "queue", Title: "Squares"})
	if err != nil {
		return err
	}
	var ops []itemstore.Op
	for n := 1; n <= jobCount; n++ {
		ops = append(ops, itemstore.CreateOp(itemstore.Draft{
			Type: "job", Status: "ready", ParentID: queue.ID, Title: fmt.Sprint("job ", n), Data: task{N: n},
		}))
	}
	if _, err := store.Batch(ctx, ops...); err != nil {
		return err
	}
	fmt.Fprintln(output, jobCount, "jobs are ready")

	if err := superviseWorkers(ctx, output, location, queue.ID); err != nil {
		return err
	}

	page, err := store.List(ctx, itemstore.Query{Filter: itemstore.Filter{ParentID: queue.ID}})
	if err != nil {
		return err
	}
	fmt.Fprintln(output, "\nJOB     STATUS  ATTEMPTS  BY        RESULT")
	for _, job := range slices.Backward(page.Items) {
		var t task
		if err := json.Unmarshal(job.Data, &t); err != nil {
			return err
		}
		fmt.Fprintf(output, "%-7s %-7s %-9d %-9s %d\n", job.Title, job.Status, job.Attempts, t.By, t.Square)
	}
	return nil
}

// superviseWorkers runs the workers until the queue is drained, and kills the first.
func superviseWorkers(ctx context.Context, output io.Writer, location, queue string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var (
		outputMutex sync.Mutex
		running     sync.WaitGroup
		errs        [workerCount]error
	)
	printLine := func(name, text string) {
		outputMutex.Lock()
		defer outputMutex.Unlock()
		fmt.Fprintln(output, name, text)
	}
	for i := range workerCount {
		name, isKilled := fmt.Sprint("worker-", i+1), i == 0
		cmd := exec.CommandContext(ctx, self, "-store", location, "-queue", queue, "-worker", name, fmt.Sprint("-stall=", isKilled))
		cmd.Stderr = os.Stderr
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			errs[i] = err
			break
		}
		lines := bufio.NewScanner(stdout)
		if isKilled && lines.Scan() {
			printLine(name, lines.Text())
			errs[i] = cmd.Process.Kill()
			_ = cmd.Wait() // it can only report the kill
			printLine(name, "was killed, and its lease is still running")
			continue
		}
		running.Go(func() {
			for lines.Scan() {
				printLine(name, lines.Text())
			}
			errs[i] = cmd.Wait()
		})
	}
	running.Wait()
	return errors.Join(errs[:]...)
}
