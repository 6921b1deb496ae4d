package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// script includes two mistakes that models make: data sent as a string, which is
// coerced, and an argument that does not exist, which is rejected.
// $ID stands for the id in the last result.
var script = []struct{ tool, args string }{
	{"store_create", `{"type":"topic","title":"Tide pools","status":"pending","data":"{\"words\":800}"}`},
	{"store_claim", `{"type":"topic","state":"pending","update":{"status":"in_progress"}}`},
	{"store_claim", `{"type":"topic","status":"pending","update":{"status":"in_progress"}}`},
	{"store_get", `{"id":"$ID"}`},
	{"store_batch", `{"operations":[{"op":"create","type":"article","status":"draft","parentId":"$ID"},{"op":"update","id":"$ID","status":"written"}]}`},
	{"store_list", `{"countOnly":"true"}`},
}

// replyFromScript stands in for a model.
func replyFromScript(_ context.Context, history []message, _ []tools.Tool) (message, error) {
	var last struct {
		ID       string
		ByStatus map[string]int
	}
	turn := len(history) / 2
	if turn > 0 {
		if err := json.Unmarshal([]byte(history[len(history)-1].Text), &last); err != nil {
			return message{}, err
		}
	}
	if turn == len(script) {
		return message{Role: "assistant", Text: fmt.Sprintf("Topics written so far: %d.", last.ByStatus["written"])}, nil
	}
	args := strings.ReplaceAll(script[turn].args, "$ID", last.ID)
	return message{Role: "assistant", Tool: script[turn].tool, Args: json.RawMessage(args)}, nil
}
