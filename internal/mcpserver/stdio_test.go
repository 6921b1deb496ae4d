package mcpserver_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

const (
	initializeRequest = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	pingRequest       = `{"jsonrpc":"2.0","id":"ping","method":"ping"}`
	pingResponse      = `{"jsonrpc":"2.0","id":"ping","result":{}}`
)

func newTool(name string, call func(context.Context, json.RawMessage) tools.Result) tools.Tool {
	return tools.Tool{Name: name, Schema: json.RawMessage(`{"type":"object"}`), Call: call}
}

var echoTool = newTool("echo", func(_ context.Context, arguments json.RawMessage) tools.Result {
	return tools.Result{JSON: arguments}
})

// newBlockingTool returns a tool that signals on events when it starts, and
// again when it is cancelled.
func newBlockingTool(name string) (tool tools.Tool, events <-chan struct{}) {
	signals := make(chan struct{}, 2)
	return newTool(name, func(ctx context.Context, arguments json.RawMessage) tools.Result {
		signals <- struct{}{}
		<-ctx.Done()
		signals <- struct{}{}
		return tools.Result{JSON: arguments, Err: ctx.Err()}
	}), signals
}

func formatCall(id int, toolName, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, toolName, arguments)
}

func formatCancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

// A rawClient exchanges undecoded lines with a server.
type rawClient struct {
	requests  *io.PipeWriter
	responses *bufio.Reader
	serveErr  chan error
}

func connectClient(ctx context.Context, offered ...tools.Tool) *rawClient {
	return connectToServer(ctx, mcpserver.Server{Tools: offered, Logger: slog.Default()})
}

func connectToServer(ctx context.Context, server mcpserver.Server) *rawClient {
	input, requests := io.Pipe()
	responses, output := io.Pipe()
	client := &rawClient{requests, bufio.NewReader(responses), make(chan error, 1)}
	go func() {
		client.serveErr <- server.Serve(ctx, input, output)
		output.Close()
	}()
	client.exchangeLine(initializeRequest)
	client.sendLine(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return client
}

func (c *rawClient) sendLine(line string) {
	if _, err := io.WriteString(c.requests, line+"\n"); err != nil {
		log.Panic(err)
	}
}

// receiveLine returns "" at the end of the output.
func (c *rawClient) receiveLine() string {
	line, _ := c.responses.ReadString('\n')
	return line
}

func (c *rawClient) exchangeLine(line string) string {
	c.sendLine(line)
	return c.receiveLine()
}

func Example() {
	client := connectClient(context.Background(), echoTool)
	defer client.requests.Close()
	fmt.Print(client.exchangeLine(formatCall(1, "echo", `{"z":9007199254740995,"a":1.50}`)))
	// Output:
	// {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"{\"z\":9007199254740995,\"a\":1.50}"}],"structuredContent":{"z":9007199254740995,"a":1.50}}}
}

func TestServe_PanicFailsOneCall(t *testing.T) {
	var logged strings.Builder
	client := connectToServer(t.Context(), mcpserver.Server{
		Tools:  []tools.Tool{echoTool, newTool("panic", func(context.Context, json.RawMessage) tools.Result { panic("injected") })},
		Logger: slog.New(slog.NewTextHandler(&logged, nil)),
	})
	response := client.exchangeLine(formatCall(1, "panic", `{}`))
	assert.Contains(t, response, `"structuredContent":{"success":false,"error":"The server failed`)
	assert.Contains(t, response, `"isError":true`)
	assert.Contains(t, logged.String(), "panic=injected")
	assert.Contains(t, client.exchangeLine(formatCall(1, "echo", `{"n":1}`)), `{"n":1}`)
}

func TestServe_MalformedLineGetsErrorAndSessionContinues(t *testing.T) {
	nest := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	client := connectClient(t.Context(), echoTool)
	for _, test := range []struct{ line, expected string }{
		{`hello`, `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc":"2.0","id":7,"method":"ping"`, `"id":7,"error":{"code":-32700`},
		{pingRequest + pingRequest, `"error":{"code":-32700`},
		{`{"id":"a","method":"ping"}`, `"id":"a","error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, `"id":null,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":7,"method":5}`, `"id":7,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, `"id":null,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":7}`, `"id":7,"error":{"code":-32600`},
		{`42`, `"id":null,"error":{"code":-32600`},
		{`[]`, `"id":null,"error":{"code":-32600`},
		{`[1]`, `[{"jsonrpc":"2.0","id":null,"error":{"code":-32600`},
		{`[` + strings.Repeat(`1,`, 1000) + `1]`, `1 to 1000 messages`},
		{formatCall(7, "echo", nest(2000)), `"id":7,"error":{"code":-32600`},
		{formatCall(7, "echo", nest(20000)), `"id":7,"error":{"code":-32700`},
		{formatCall(7, "echo", "\x00"+strings.Repeat("x", mcpserver.MaxRequestSize)), `"id":7,"error":{"code":-32600,"message":"the request is over`},
		{" " + pingRequest + " \t\r", pingResponse},
		{"\n\ufeff" + pingRequest, pingResponse},
	} {
		response := client.exchangeLine(test.line)
		assert.Contains(t, response, test.expected, "%.80s", test.line)
		assert.True(t, json.Valid([]byte(response)), response)
		require.JSONEq(t, pingResponse, client.exchangeLine(pingRequest))
	}
}

func TestServe_DuplicateRequestIDIsRejected(t *testing.T) {
	tool, events := newBlockingTool("block")
	client := connectClient(t.Context(), tool)
	client.sendLine(formatCall(1, "block", `{}`))
	<-events
	assert.Contains(t, client.exchangeLine(formatCall(1, "block", `{}`)), "already in use")
}

func TestServe_CancelledCallGetsNoResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tool, events := newBlockingTool("block")
		client := connectClient(t.Context(), tool)
		defer client.requests.Close()
		client.sendLine(formatCall(1, "block", `{}`))
		<-events
		client.sendLine(formatCancellation(1))
		<-events
		synctest.Wait()
		assert.JSONEq(t, pingResponse, client.exchangeLine(pingRequest))
	})
}

func TestServe_BatchWithCancelledCallIsAnswered(t *testing.T) {
	tool, events := newBlockingTool("block")
	client := connectClient(t.Context(), tool)
	client.sendLine(`[` + formatCall(1, "block", `{}`) + `,` + pingRequest + `,{"id":3}]`)
	<-events
	var responses []struct{ ID json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(client.exchangeLine(formatCancellation(1))), &responses))
	var ids []string
	for _, response := range responses {
		ids = append(ids, string(response.ID))
	}
	assert.ElementsMatch(t, []string{`1`, `"ping"`, `3`}, ids)
}

func TestServe_EndOfInputCancelsClaimsAndAnswersOtherCalls(t *testing.T) {
	claim, events := newBlockingTool("store_claim")
	afterClaim := newTool("after_claim", func(ctx context.Context, arguments json.RawMessage) tools.Result {
		<-events
		<-events
		return tools.Result{JSON: arguments, Err: ctx.Err()}
	})
	input := strings.Join([]string{initializeRequest, formatCall(1, "store_claim", `{}`), formatCall(2, "after_claim", `{"n":2}`)}, "\n")
	var output strings.Builder
	require.NoError(t, mcpserver.Server{Tools: []tools.Tool{claim, afterClaim}}.Serve(t.Context(), strings.NewReader(input), &output))
	assert.Contains(t, output.String(), `"structuredContent":{"n":2}}}`)
	assert.Contains(t, output.String(), `"structuredContent":{},"isError":true`)
}

func TestServe_ContextCancelsCallsInProgress(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	tool, events := newBlockingTool("block")
	client := connectClient(ctx, tool)
	client.sendLine(formatCall(1, "block", `{}`))
	<-events
	cancel()
	<-events
	_, err := io.Copy(io.Discard, client.responses)
	require.NoError(t, err)
	require.NoError(t, <-client.serveErr)
}

func TestServe_ReturnsWhenClientStopsReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		client := connectClient(ctx, echoTool)
		defer client.requests.Close()
		client.sendLine(formatCall(1, "echo", `{}`))
		synctest.Wait() // the server is blocked in its write
		cancel()
		require.NoError(t, <-client.serveErr)
	})
}

func BenchmarkServe_Call(b *testing.B) {
	client := connectClient(b.Context(), echoTool)
	request := formatCall(1, "echo", `{"text":"`+strings.Repeat("x", 600)+`"}`)
	b.ReportAllocs()
	for b.Loop() {
		client.exchangeLine(request)
	}
}
