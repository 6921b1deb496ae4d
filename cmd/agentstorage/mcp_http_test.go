package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startHTTPServer runs "mcp --http" in this process until the test ends, and returns its URL.
func startHTTPServer(t *testing.T, directory string, flags ...string) string {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	output, stdout := io.Pipe()
	finished := make(chan commandResult, 1)
	go func() {
		defer stdout.Close()
		finished <- runApp(ctx, &app{stdout: stdout}, append([]string{"mcp", "-C", directory, "--store", "jobs", "--http", "127.0.0.1:0"}, flags...))
	}()
	t.Cleanup(func() {
		cancel()
		(<-finished).requireSuccess(t)
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// A bearerTransport adds its token to every request.
type bearerTransport string

func (token bearerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(request)
}

func connectHTTPAgent(t *testing.T, url, token string) (*mcpAgent, error) {
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearerTransport(token)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, session.Close()) })
	}
	return &mcpAgent{ClientSession: session, t: t}, err
}

func requireHTTPAgent(t *testing.T, url, token string) *mcpAgent {
	agent, err := connectHTTPAgent(t, url, token)
	require.NoError(t, err)
	return agent
}

func TestMCPHTTP_EachTokenHasItsOwnNameAndLeases(t *testing.T) {
	t.Parallel()
	const writerToken, editorToken = "writer-token-0123456789", "editor-token-0123456789"
	directory := newProject(t)
	tokens := writeTestFile(t, filepath.Join(directory, "tokens.txt"), "\ufeffwriter "+writerToken+"\r\neditor "+editorToken+"\r\n")
	url := startHTTPServer(t, directory, "--tokens", tokens, "--lease", "1h")
	_, err := connectHTTPAgent(t, url, "unknown-token-0123456789")
	require.ErrorContains(t, err, "Unauthorized")

	writer, editor := requireHTTPAgent(t, url, writerToken), requireHTTPAgent(t, url, editorToken)
	created := editor.requireCall("store_create", `{"type":"job","status":"ready"}`)
	assert.Equal(t, "editor", created.Item.CreatedBy)
	assert.Equal(t, "writer", writer.requireCall("store_claim", claimJob).Item.Lease.Holder)
	assert.Contains(t, editor.requireRefusal("store_update", `{"id":%q,"status":"done"}`, created.ID).Error, "lease")
	reconnected := requireHTTPAgent(t, url, writerToken)
	assert.Equal(t, "writer", reconnected.requireCall("store_update", `{"id":%q,"status":"done"}`, created.ID).Item.UpdatedBy)
}

func TestMCPHTTP_WithoutTokensRemembersNoLease(t *testing.T) {
	t.Parallel()
	url := startHTTPServer(t, newProject(t), "--lease", "1h")
	first, second := requireHTTPAgent(t, url, ""), requireHTTPAgent(t, url, "")
	id := first.requireCall("store_create", `{"type":"job","status":"ready"}`).ID
	token := first.requireCall("store_claim", claimJob).Item.Lease.Token
	second.requireRefusal("store_update", `{"id":%q,"status":"done"}`, id)
	first.requireCall("store_update_if", `{"id":%q,"if":{"lease":%q},"update":{"status":"done"}}`, id, token)
}

func TestMCP_RestrictionFlags(t *testing.T) {
	t.Parallel()
	directory := newProject(t)
	listToolNames := func(agent *mcpAgent) (names []string) {
		for tool, err := range agent.Tools(t.Context(), nil) {
			require.NoError(t, err)
			names = append(names, tool.Name)
		}
		return names
	}
	reader := requireHTTPAgent(t, startHTTPServer(t, directory, "--read-only"), "")
	assert.Equal(t, []string{"store_get", "store_list"}, listToolNames(reader))
	assert.Zero(t, reader.requireCall("store_list", `{}`).Total)
	assert.NoDirExists(t, getStoreFilePath(directory, "jobs", ""))

	worker := requireHTTPAgent(t, startHTTPServer(t, directory, "--tools", "store_create,store_delete", "--no-force"), "")
	assert.Equal(t, []string{"store_create", "store_delete"}, listToolNames(worker))
	id := worker.requireCall("store_create", `{"type":"job"}`).ID
	assert.Contains(t, worker.requireRefusal("store_delete", `{"id":%q,"force":true}`, id).Error, "disabled")
	assert.Equal(t, 1, reader.requireCall("store_list", `{}`).Total)
}
