package eino

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// NewTools returns the tools of set for compose.ToolsNodeConfig. Each is a
// tool.InvokableTool.
//
// A failed call is returned to the model as a result that says how to correct
// it. Only the end of the context is an error, which stops the graph.
func NewTools(set *tools.Set) []tool.BaseTool {
	var adapters []tool.BaseTool
	for _, storeTool := range set.Tools() {
		adapters = append(adapters, toolAdapter{storeTool})
	}
	return adapters
}

type toolAdapter struct{ storeTool tools.Tool }

var _ tool.InvokableTool = toolAdapter{}

// Info decodes the schema on each call, so the caller owns the result.
func (a toolAdapter) Info(context.Context) (*schema.ToolInfo, error) {
	var parameters jsonschema.Schema
	if err := json.Unmarshal(a.storeTool.Schema, &parameters); err != nil {
		return nil, fmt.Errorf("decode the schema of %s: %w", a.storeTool.Name, err)
	}
	return &schema.ToolInfo{
		Name:        a.storeTool.Name,
		Desc:        a.storeTool.Description,
		ParamsOneOf: schema.NewParamsOneOfByJSONSchema(&parameters),
	}, nil
}

func (a toolAdapter) InvokableRun(ctx context.Context, argumentsInJSON string, _ ...tool.Option) (string, error) {
	result := a.storeTool.Call(ctx, json.RawMessage(argumentsInJSON))
	if result.Err != nil && ctx.Err() != nil {
		return "", result.Err
	}
	return string(result.JSON), nil
}
