package postgrestest

import (
	"bytes"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Proxy relays connections to a server, and can break one at a commit. It
// finds the statement by its text, so its URL turns off prepared statements.
type Proxy struct {
	URL string
	// CommitCount counts the requests that commit: those with COMMIT or an append.
	CommitCount atomic.Int64

	target    atomic.Pointer[Server]
	intercept atomic.Pointer[Interceptor]
}

// An Interceptor handles a commit whose reply the client will never
// get. deliver, which may be called later or never, sends the request to the
// server and waits for its reply. The client is disconnected on return.
type Interceptor func(deliver func())

// StartProxy starts a proxy for s, which stops accepting when the test ends.
func (s *Server) StartProxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	p := &Proxy{URL: formatURL(listener.Addr().String()) + "&default_query_exec_mode=exec"}
	p.SetTarget(s)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relayConnection(client)
		}
	}()
	return p
}

// SetTarget sends new connections to server.
func (p *Proxy) SetTarget(server *Server) { p.target.Store(server) }

// InterceptCommit passes the next request that commits to intercept.
func (p *Proxy) InterceptCommit(intercept Interceptor) { p.intercept.Store(&intercept) }

var (
	commitPattern = regexp.MustCompile(`COMMIT\x00|SELECT agentstorage_append\(`)
	// readyHeader starts ReadyForQuery, which ends every reply. One status byte follows it.
	readyHeader = []byte("Z\x00\x00\x00\x05")
)

func (p *Proxy) relayConnection(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target.Load().Address)
	if err != nil {
		return
	}
	var (
		isIntercepted atomic.Bool
		replies       sync.WaitGroup
	)
	replies.Go(func() { relayReplies(client, server, &isIntercepted) })
	buffer := make([]byte, 64<<10)
	for {
		size, err := client.Read(buffer)
		if err != nil {
			_ = server.Close()
			return
		}
		request := buffer[:size]
		if intercept := p.takeInterceptor(request); intercept != nil {
			isIntercepted.Store(true)
			(*intercept)(func() {
				_, _ = server.Write(request) // a failure ends relayReplies too
				replies.Wait()
			})
			return
		}
		_, _ = server.Write(request) // likewise, and that closes client
	}
}

func (p *Proxy) takeInterceptor(request []byte) *Interceptor {
	if !commitPattern.Match(request) {
		return nil
	}
	p.CommitCount.Add(1)
	return p.intercept.Swap(nil)
}

func relayReplies(client io.WriteCloser, server net.Conn, isIntercepted *atomic.Bool) {
	defer server.Close()
	buffer := make([]byte, 64<<10)
	for {
		size, err := server.Read(buffer)
		switch {
		case isIntercepted.Load() && (err != nil || bytes.HasSuffix(buffer[:size-1], readyHeader)):
			return
		case err != nil:
			_ = client.Close()
			return
		case !isIntercepted.Load():
			_, _ = client.Write(buffer[:size]) // a failure ends relayConnection too
		}
	}
}
