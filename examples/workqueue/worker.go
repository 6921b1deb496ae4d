package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

// A real lease lasts minutes, and a long job renews it as it goes.
const lease = time.Second

// A task is a job's data.
type task struct {
	N      int    `json:"n,omitempty"`
	Square int    `json:"square,omitempty"`
	By     string `json:"by,omitempty"`
}

// runWorker claims jobs until none is ready or running.
func runWorker(ctx context.Context, location, name, queue string, stall bool) error {
	store, err := openStore(ctx, location, name)
	if err != nil {
		return err
	}
	defer store.Close()

	for {
		job, err := store.Claim(ctx, itemstore.ClaimRequest{
			Filter: itemstore.Filter{ParentID: queue, Status: "ready"},
			Patch:  itemstore.Patch{Status: "running"},
			Lease:  lease,
			Wait:   lease / 5,
		})
		if errors.Is(err, itemstore.ErrNoMatch) {
			// A job that is running may still return to the queue.
			counts, err := store.Count(ctx, itemstore.Filter{ParentID: queue})
			if err != nil || counts.ByStatus["ready"]+counts.ByStatus["running"] == 0 {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		fmt.Printf("took %s (attempt %d)\n", job.Title, job.Attempts)
		if stall {
			time.Sleep(time.Minute)
		}

		var t task
		if err := json.Unmarshal(job.Data, &t); err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond) // the work
		done := itemstore.Patch{Status: "done", Data: task{Square: t.N * t.N, By: name}}
		_, err = store.Update(ctx, job.ID, done, itemstore.IfLease(job.Lease.Token))
		switch {
		case errors.Is(err, itemstore.ErrStale):
			fmt.Printf("lost the lease on %s\n", job.Title)
		case err != nil:
			return err
		default:
			fmt.Printf("finished %s\n", job.Title)
		}
	}
}
