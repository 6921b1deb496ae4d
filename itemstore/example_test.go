package itemstore_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/mem"
)

func Example() {
	ctx := context.Background()
	s, err := itemstore.New(ctx, mem.New[itemstore.Record](), itemstore.Agent("writer"))
	if err != nil {
		log.Fatal(err)
	}
	for _, title := range []string{"Draft the post", "Review the post"} {
		if _, err := s.Create(ctx, itemstore.Draft{Type: "job", Status: "ready", Title: title}); err != nil {
			log.Fatal(err)
		}
	}

	for {
		job, err := s.Claim(ctx, itemstore.ClaimRequest{
			Filter: itemstore.Filter{Type: "job", Status: "ready"},
			Patch:  itemstore.Patch{Status: "in_progress"},
			Lease:  15 * time.Minute,
		})
		if errors.Is(err, itemstore.ErrNoMatch) {
			break
		}
		if err == nil {
			done := itemstore.Patch{Status: "done", Data: map[string]any{"words": 800}}
			job, err = s.Update(ctx, job.ID, done, itemstore.IfLease(job.Lease.Token))
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s %s\n", job.Title, job.Status, job.Data)
	}
	// Output:
	// Draft the post: done {"words":800}
	// Review the post: done {"words":800}
}
