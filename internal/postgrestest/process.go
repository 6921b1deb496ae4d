package postgrestest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

const startTimeout = time.Minute

type process struct {
	command *exec.Cmd
	output  bytes.Buffer // readable once exited is closed
	exited  chan struct{}
}

// startProcess returns once url accepts a connection. It starts the program
// again if it exits, as PostgreSQL does while a killed server's children remain.
func startProcess(t testing.TB, url, path string, arguments ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	for {
		p := &process{command: newCommand(path, arguments...), exited: make(chan struct{})}
		p.command.Stderr = &p.output
		require.NoError(t, p.command.Start())
		go func() {
			_ = p.command.Wait() // every test server ends by a signal
			close(p.exited)
		}()
		if p.waitUntilReady(ctx, url) {
			return p
		}
		p.stop(os.Kill)
		require.NoError(t, ctx.Err(), "%s did not start: %s", path, &p.output)
	}
}

func (p *process) waitUntilReady(ctx context.Context, url string) bool {
	for {
		select {
		case <-p.exited:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
		conn, err := pgconn.Connect(ctx, url)
		if err == nil {
			return conn.Close(ctx) == nil
		}
	}
}

// stop also waits for the process's children, which share its standard error.
func (p *process) stop(signal os.Signal) {
	if p != nil {
		_ = p.command.Process.Signal(signal) // it may have exited
		<-p.exited
	}
}
