package agentstorage

import (
	"context"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/rawmode"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

var errReadOnly = fmt.Errorf("%w: the log was opened with ReadOnly", fs.ErrPermission)

// A gate decides whether a call on a handle may reach the backend.
type gate struct {
	*syncutil.CloseGuard
	backend  RawLog
	readOnly bool
	checkKey bool
	// isKeyConfirmed is set once the handle has read or written an entry, which
	// shows that it encodes entries as the log's other writers do.
	isKeyConfirmed atomic.Bool
}

func newGate(backend RawLog, config options) *gate {
	return &gate{CloseGuard: syncutil.NewCloseGuard(), backend: backend, readOnly: config.readOnly, checkKey: config.checkKey}
}

// checkWrite refuses a write that is not allowed, or that would leave the log
// with entries that no single keyring can read.
func (g *gate) checkWrite(ctx context.Context) error {
	switch {
	case g.readOnly:
		return errReadOnly
	case !g.checkKey:
		return nil
	case rawmode.Get(ctx).Has(rawmode.AllowEncrypted):
		// The caller is a transform, which has made its own check.
		g.isKeyConfirmed.Store(false)
		return nil
	case g.isKeyConfirmed.Load():
		return nil
	}
	page, err := g.backend.Last(ctx, 1)
	switch {
	case envelope.IsInconclusive(err):
		return nil
	case err != nil || len(page.Entries) == 0:
		return err
	case envelope.IsEncrypted(page.Entries[0]):
		return page.locateError(0, ErrEncrypted)
	}
	g.confirmKey()
	return nil
}

func (g *gate) confirmKey() {
	if g.checkKey && !g.isKeyConfirmed.Load() {
		g.isKeyConfirmed.Store(true)
	}
}
