package project_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "project")
	defer os.RemoveAll(dir)
	_ = os.Mkdir(filepath.Join(dir, ".agentuse"), 0o700)
	_ = os.WriteFile(filepath.Join(dir, "writer.agentuse"), []byte("---\nstore: content\n---\n"), 0o600)

	p, err := project.Open(dir)
	if err != nil {
		log.Print(err)
		return
	}
	defer p.Close()
	store, err := p.AgentStore(ctx, "writer.agentuse")
	if err != nil {
		log.Print(err)
		return
	}
	item, _ := store.Create(ctx, itemstore.Draft{Type: "topic", Title: "Tide pools"})
	info, _ := p.Stat(ctx, "content")
	fmt.Println(item.CreatedBy, "wrote to", info.Name, "in", filepath.Base(info.Location))
	// Output: writer wrote to content in items.json
}
