package itemstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

// A replyDroppingConn loses the reply to a claim, once.
type replyDroppingConn struct {
	net.Conn
	lost    *atomic.Bool
	claimed bool
}

func (c *replyDroppingConn) Write(b []byte) (int, error) {
	c.claimed = c.claimed || bytes.Contains(b, []byte(`"status":"running"`))
	return c.Conn.Write(b)
}

func (c *replyDroppingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.claimed && n > 0 && b[0] != '-' && !c.lost.Swap(true) {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

func TestClaim_LostReplyClaimsOnce(t *testing.T) {
	var lost atomic.Bool
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &replyDroppingConn{Conn: conn, lost: &lost}, err
	}})
	defer client.Close()
	log, err := kv.New[itemstore.Record](rediskv.New(client))
	require.NoError(t, err)
	s := mustOpen(t, newBorrowingOpener(t, log))
	first := createTitled(t, s, "a")
	createTitled(t, s, "b")

	it, err := s.Claim(t.Context(), jobClaim)
	require.True(t, lost.Load())
	if !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		require.NoError(t, err)
		require.Equal(t, first.ID, it.ID)
	}
	counts, err := s.Count(t.Context(), filter{})
	require.NoError(t, err)
	require.Equal(t, map[string]int{"running": 1, "ready": 1}, counts.ByStatus)
}
