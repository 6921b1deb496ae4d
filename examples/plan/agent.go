package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os/exec"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentstorage/agentstorage/itemstore"
)

// A team is the agents of one project.
type team struct {
	command, directory string
	log                *log.Logger
	resultSize         atomic.Int64 // bytes of tool results that all agents have read
}

// An agent is an MCP client with its own server process.
type agent struct {
	*mcp.ClientSession
	team   *team
	server *exec.Cmd
}

// A toolResult has the members of the results that the agents use.
type toolResult struct {
	Claimed                        bool
	Count, Total, Blocked, Delayed int
	Item                           itemstore.Item
	ByStatus                       map[string]int
	History                        []itemstore.Event
}

type object = map[string]any

func (t *team) startAgent(ctx context.Context, name string) (*agent, error) {
	server := exec.CommandContext(ctx, t.command, "mcp", "-C", t.directory, "--backend", "jsonl",
		"--store", "plan", "--agent", name, "--lease", "15m", "--no-force")
	session, err := mcp.NewClient(&mcp.Implementation{Name: name}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &agent{session, t, server}, nil
}

func (a *agent) callTool(ctx context.Context, name string, arguments object) (result toolResult, err error) {
	response, err := a.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		return result, err
	}
	text := response.Content[0].(*mcp.TextContent).Text
	a.team.resultSize.Add(int64(len(text)))
	if response.IsError {
		return result, fmt.Errorf("%s: %s", name, text)
	}
	err = json.Unmarshal([]byte(text), &result)
	return result, err
}
