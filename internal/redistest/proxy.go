package redistest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// A Proxy relays connections to a server, counts their traffic, and can lose replies.
type Proxy struct {
	Addr, URL string
	// Replies counts the reads from the server: one for each round trip with a short reply.
	Replies atomic.Int64
	// RequestBytes counts the bytes sent to the server.
	RequestBytes atomic.Int64
	// IsDiscarding makes the proxy drop what the server sends, and keep the connections open.
	IsDiscarding atomic.Bool

	t           testing.TB
	onLostReply atomic.Pointer[func()]
}

// Proxy starts a proxy for s, which stops when the test ends.
func (s *Server) Proxy() *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{t: s.t, Addr: listener.Addr().String(), URL: "redis://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serveConnection(client, s.Addr)
		}
	}()
	return p
}

// Client returns a client that is closed when the test ends.
func (p *Proxy) Client() *redis.Client { return newClient(p.t, p.Addr) }

// LoseReply makes the proxy withhold the next reply, call onLost, and then
// close that connection.
func (p *Proxy) LoseReply(onLost func()) { p.onLostReply.Store(&onLost) }

func (p *Proxy) serveConnection(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		relayData(server, client, func(data []byte) ([]byte, bool) {
			p.RequestBytes.Add(int64(len(data)))
			return data, true
		})
	})
	relayData(client, server, p.filterReply)
}

func (p *Proxy) filterReply(data []byte) (forwarded []byte, isOpen bool) {
	p.Replies.Add(1)
	if onLost := p.onLostReply.Swap(nil); onLost != nil {
		(*onLost)()
		return nil, false
	}
	if p.IsDiscarding.Load() {
		return nil, true
	}
	return data, true
}

// relayData copies until either side or filter ends it, and then closes both sides.
func relayData(destination, source net.Conn, filter func([]byte) (forwarded []byte, isOpen bool)) {
	defer destination.Close()
	defer source.Close()
	buffer := make([]byte, 64<<10)
	for {
		size, err := source.Read(buffer)
		if err != nil {
			return
		}
		data, isOpen := filter(buffer[:size])
		if !isOpen {
			return
		}
		if _, err := destination.Write(data); err != nil {
			return
		}
	}
}
