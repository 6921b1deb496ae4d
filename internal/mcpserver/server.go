// Package mcpserver serves a store's tools over MCP: to one client on stdio
// ([Server.Serve]), or to many over Streamable HTTP ([NewHTTPHandler]).
package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// MaxRequestSize is the limit on one request, in bytes. It is far above the limit
// on an item, so that the tool reports an oversized item.
const MaxRequestSize = 64 << 20

const (
	methodCancelled = "notifications/cancelled"
	claimToolName   = "store_claim"

	panicResult = `{"success":false,"error":"The server failed inside this call, which may or may not have taken effect. Read the store before you try again."}`
)

// A Server is the tools that one agent is offered.
type Server struct {
	Version string
	Tools   []tools.Tool
	Logger  *slog.Logger // reports a tool's panic
}

// A cancelBinder arranges for a transport to call cancel when the call of
// toolName must end. The SDK does not do so in every such case.
type cancelBinder func(ctx context.Context, toolName string, cancel context.CancelFunc) (unbind func())

func (s Server) newSDKServer(bindCancel cancelBinder) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "agentstorage", Version: s.Version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	for _, tool := range s.Tools {
		// The generic mcp.AddTool would round large integers, sort keys and
		// reject the arguments that the tools coerce.
		server.AddTool(&mcp.Tool{
			Name:        tool.Name,
			Description: tool.Description,
			InputSchema: tool.Schema,
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint:    tool.ReadOnly,
				IdempotentHint:  tool.Idempotent,
				DestructiveHint: new(tool.Destructive),
				OpenWorldHint:   new(false),
			},
		}, s.newToolHandler(tool, bindCancel))
	}
	return server
}

func (s Server) newToolHandler(tool tools.Tool, bindCancel cancelBinder) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		unbind := bindCancel(ctx, tool.Name, cancel)
		defer unbind()

		result := s.callTool(ctx, tool, request.Params.Arguments)
		return &mcp.CallToolResult{
			Content:           []mcp.Content{&mcp.TextContent{Text: string(result.JSON)}},
			StructuredContent: result.JSON,
			IsError:           result.Err != nil,
		}, nil
	}
}

// callTool calls tool, and converts a panic to a failed result.
func (s Server) callTool(ctx context.Context, tool tools.Tool, arguments json.RawMessage) (result tools.Result) {
	defer func() {
		if value := recover(); value != nil {
			s.Logger.Error("a tool panicked", "tool", tool.Name, "panic", value, "stack", string(debug.Stack()))
			result = tools.Result{JSON: json.RawMessage(panicResult), Err: fmt.Errorf("panic: %v", value)}
		}
	}()
	return tool.Call(ctx, arguments)
}

// cancelWhenDone calls cancel when ctx ends, and synchronously if it has ended.
func cancelWhenDone(ctx context.Context, cancel context.CancelFunc) (unbind func()) {
	if ctx.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(ctx, cancel)
	return func() { stop() }
}
