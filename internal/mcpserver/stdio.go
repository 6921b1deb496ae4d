package mcpserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// shutdownTimeout bounds the wait for a client to read the last responses after
// the context has ended. mcp.Server.Run has no such bound.
const shutdownTimeout = time.Second

// Serve answers the requests in input, one per line, until input or ctx ends.
// Neither is an error. A malformed line gets a JSON-RPC error.
//
// The end of ctx cancels every call in progress. The end of input cancels only
// claims, so that no item is claimed for a client that has exited; the other
// calls complete and are answered.
func (s Server) Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	claimContext, cancelClaims := context.WithCancel(ctx)
	defer cancelClaims()
	server := s.newSDKServer(func(_ context.Context, toolName string, cancel context.CancelFunc) func() {
		if toolName == claimToolName {
			return cancelWhenDone(claimContext, cancel)
		}
		return cancelWhenDone(ctx, cancel)
	})
	connection := &lineConnection{
		responder: newResponder(output),
		messages:  make(chan jsonrpc.Message),
		guard:     syncutil.NewCloseGuard(),
	}
	go connection.readLines(input, cancelClaims)

	done := make(chan error, 1)
	go func() { done <- server.Run(ctx, connection) }()
	select {
	case err := <-done:
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("MCP session: %w", err)
		}
	case <-ctx.Done():
		select {
		case <-done: //nolint:errcheck // the cancellation, which is not an error here
		case <-time.After(shutdownTimeout):
		}
	}
	return nil
}

// A lineConnection is an MCP transport for newline-delimited JSON-RPC. It
// replaces mcp.IOTransport, which ends the session at the first malformed line.
type lineConnection struct {
	responder *responder
	messages  chan jsonrpc.Message
	readErr   error // set before messages is closed
	guard     *syncutil.CloseGuard
}

func (c *lineConnection) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *lineConnection) SessionID() string { return "" }

func (c *lineConnection) Close() error {
	c.guard.Close()
	return nil
}

func (c *lineConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message, isOpen := <-c.messages:
		if !isOpen {
			return nil, c.readErr
		}
		return message, nil
	case <-c.guard.Done():
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *lineConnection) Write(_ context.Context, message jsonrpc.Message) error {
	return c.responder.writeMessage(message)
}

// readLines sends the messages in input to c.messages. The SDK discards the
// responses that are outstanding when Read fails, so readLines waits for them
// before it reports the end of input.
func (c *lineConnection) readLines(input io.Reader, onEndOfInput func()) {
	defer close(c.messages)
	// PowerShell and .NET may start a pipe with a byte order mark.
	reader := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), 64<<10)
	for c.readErr == nil {
		line, readErr := readLine(reader)
		c.readErr = readErr
		if err := c.dispatchLine(line); err != nil {
			c.readErr = err
		}
	}
	onEndOfInput()
	c.responder.waitForResponses(c.guard.Done())
}

func (c *lineConnection) dispatchLine(line []byte) error {
	messages, err := c.responder.acceptLine(line)
	for _, message := range messages {
		select {
		case c.messages <- message:
		case <-c.guard.Done():
			return io.EOF
		}
	}
	return err
}

// readLine returns the next line. It truncates one that is longer than
// MaxRequestSize, to a length that is still over that limit.
func readLine(reader *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		fragment, err := reader.ReadSlice('\n')
		if len(line) <= MaxRequestSize {
			line = append(line, fragment...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}
