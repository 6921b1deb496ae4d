package boltkv_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func newShortContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestAppend_OwnerHoldsWriteLock(t *testing.T) {
	db := openUnsyncedDB(t)
	backend := boltkv.New(db)
	log := kvtest.Strings(t, backend)
	require.NoError(t, db.Update(func(*bbolt.Tx) error {
		require.ErrorIs(t, log.Append(newShortContext(t), "lost"), context.DeadlineExceeded)
		err := kvtest.Strings(t, backend, kv.LockTimeout(10*time.Millisecond)).Append(t.Context(), "lost")
		require.ErrorIs(t, err, agentstorage.ErrLocked)
		require.ErrorContains(t, err, "10ms")
		require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
		kvtest.Holds(t, log)
		return nil
	}))
	require.NoError(t, log.Append(t.Context(), "a"))
	kvtest.Holds(t, log, "a")
}

// A cancelOnCommitLogger is a bbolt logger that calls cancel when Commit begins.
type cancelOnCommitLogger struct {
	bbolt.Logger
	cancel *context.CancelFunc
}

func (l cancelOnCommitLogger) Debugf(format string, _ ...any) {
	if strings.HasPrefix(format, "Committing transaction") && *l.cancel != nil {
		(*l.cancel)()
	}
}

func TestBackend_OwnerReadsDuringRemap(t *testing.T) {
	var cancel context.CancelFunc
	logger := cancelOnCommitLogger{Logger: openUnsyncedDB(t).Logger(), cancel: &cancel}
	db, err := bbolt.Open(newTempPath(t), 0o600, &bbolt.Options{NoSync: true, Logger: logger})
	require.NoError(t, err)
	defer db.Close()
	log, large := kvtest.Strings(t, boltkv.New(db)), strings.Repeat("x", 1<<19)
	require.NoError(t, log.Append(t.Context(), "a"))

	var ctx context.Context
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	require.NoError(t, db.View(func(*bbolt.Tx) error {
		err := log.Append(ctx, large)
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)

		_, err = log.Read(newShortContext(t))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		err = log.Append(newShortContext(t), "lost")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
		return nil
	}))
	require.NoError(t, log.Append(t.Context(), "z"))
	kvtest.Holds(t, log, "a", large, "z")
}
