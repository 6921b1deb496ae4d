package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

// An mcpAgent is an MCP client with a server process of its own.
type mcpAgent struct {
	*mcp.ClientSession
	t      testing.TB
	server *exec.Cmd
}

// A toolResult has the members of every tool's result.
type toolResult struct {
	Success, Claimed, Matched, Mock bool
	Store, ID, Error, URL           string
	Item                            *itemstore.Item
	Items                           []itemstore.Item
	Count, Total                    int
	ByStatus                        map[string]int
	text                            string
}

func startAgent(t testing.TB, dir string, args ...string) *mcpAgent {
	t.Helper()
	// Not newProcess: the server must outlive the test's context, to shut down cleanly.
	server := exec.Command(buildBinary(t), append([]string{"mcp"}, args...)...)
	var stderr lockedBuffer
	server.Dir, server.Stderr = dir, &stderr
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	require.NoError(t, err, "stderr: %s", &stderr)
	t.Cleanup(func() { _ = session.Close() }) // some tests kill the server
	return &mcpAgent{session, t, server}
}

// callTool makes a call, and is safe in any goroutine. A refusal is a result.
func (a *mcpAgent) callTool(tool, format string, args ...any) (toolResult, error) {
	res, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(format, args...))})
	if err != nil {
		return toolResult{}, err
	}
	r := toolResult{text: res.Content[0].(*mcp.TextContent).Text}
	if err = json.Unmarshal([]byte(r.text), &r); err == nil && r.Success == res.IsError {
		err = fmt.Errorf("isError is %v for %s", res.IsError, r.text)
	}
	return r, err
}

func (a *mcpAgent) requireCall(tool, format string, args ...any) toolResult {
	a.t.Helper()
	r, err := a.callTool(tool, format, args...)
	require.NoError(a.t, err)
	require.True(a.t, r.Success, r.text)
	return r
}

func (a *mcpAgent) requireRefusal(tool, format string, args ...any) toolResult {
	a.t.Helper()
	r, err := a.callTool(tool, format, args...)
	require.NoError(a.t, err)
	require.False(a.t, r.Success, r.text)
	return r
}

// getStoreFilePath returns the path of a file of a real store.
func getStoreFilePath(dir, store, file string) string {
	return filepath.Join(dir, ".agentuse", "store", store, file)
}

func writeTestFile(t testing.TB, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readTestFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func decodeJSON[T any](t testing.TB, text string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}
