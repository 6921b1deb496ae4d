package main

import (
	"context"
	"errors"
	"strings"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/logset"
	_ "github.com/agentstorage/agentstorage/postgres" // registers postgres://
)

// openStore opens an items.json, or an item store on the log at any other
// location. The prefix of a server's URL defaults to "workqueue".
func openStore(ctx context.Context, location, agent string) (*itemstore.Store, error) {
	isURL := strings.Contains(location, "://")
	switch {
	case strings.HasPrefix(location, "mem:"), strings.HasPrefix(location, "bolt:"):
		return nil, errors.New("mem: and bolt: belong to one process, so the workers cannot share them")
	case !isURL && strings.HasSuffix(location, ".json"):
		return itemstore.OpenFile(ctx, location, itemstore.Agent(agent))
	case isURL && !strings.Contains(location, "?"):
		location += "?prefix=workqueue"
	case isURL && !strings.Contains(location, "prefix="):
		location += "&prefix=workqueue"
	}
	log, err := logset.OpenLog[itemstore.Record](ctx, location)
	if err != nil {
		return nil, err
	}
	store, err := itemstore.New(ctx, log, itemstore.Agent(agent), itemstore.OnClose(log.Close))
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return store, nil
}
