package main

import (
	"context"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/mem"
	"github.com/agentstorage/agentstorage/none"
	_ "github.com/agentstorage/agentstorage/postgres" // registers postgres://
)

const backendNames = "jsonl, jsonfile, bbolt, redis, postgres, mem or none"

type serverURLs struct{ redis, postgres string }

// openLog is all that differs from one backend to the next.
func openLog(ctx context.Context, backend string, urls serverURLs) (log agentstorage.Storage[entry], closeLog func() error, err error) {
	noClose := func() error { return nil }
	switch backend {
	case "jsonl":
		log, err := jsonl.Open[entry]("data/agent.jsonl")
		return log, log.Close, err
	case "jsonfile":
		log, err := jsonfile.Open[entry]("data/agent.json")
		return log, log.Close, err
	case "bbolt":
		db, err := boltkv.Open("data/agent.db")
		if err != nil {
			return nil, nil, err
		}
		log, err := kv.New[entry](db, kv.Prefix("assistant"))
		return log, db.Close, err
	case "redis":
		server, err := rediskv.Open(ctx, urls.redis)
		if err != nil {
			return nil, nil, err
		}
		log, err := kv.New[entry](server, kv.Prefix("assistant"))
		return log, server.Close, err
	case "postgres":
		log, err := logset.OpenLog[entry](ctx, urls.postgres)
		return log, log.Close, err
	case "mem":
		return mem.New[entry](), noClose, nil
	case "none":
		return none.New[entry](), noClose, nil
	}
	return nil, nil, fmt.Errorf("no backend %q; choose %s", backend, backendNames)
}
