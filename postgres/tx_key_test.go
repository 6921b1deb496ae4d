package postgres_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/postgres"
)

func TestLogInTx_NewLogNeedsKeyOfSet(t *testing.T) {
	// The transaction holds the pool's only connection, so the check must run in it.
	ctx, pool := t.Context(), newPool(t, postgrestest.Shared(t).URL+"&pool_max_conns=1")
	catalog := newCatalog(t, pool)
	tx := beginTx(t, pool)
	newKey := func() postgres.TxOption {
		keyring, err := encrypt.NewKeyring(encrypt.GenerateKey())
		require.NoError(t, err)
		return postgres.Transform(keyring)
	}
	openWith := func(id string, opts ...postgres.TxOption) agentstorage.Log[string] {
		log, err := postgres.LogInTx[string](catalog, tx, id, opts...)
		require.NoError(t, err)
		return log
	}
	key := newKey()
	require.NoError(t, openWith("a/first", key).Append(ctx, "secret"))

	require.ErrorIs(t, openWith("a/new", newKey()).Append(ctx, "lost"), encrypt.ErrWrongKey)
	require.ErrorIs(t, openWith("a/new").Append(ctx, "lost"), agentstorage.ErrEncrypted)
	require.ErrorIs(t, agentstorage.Copy(ctx, openWith("a/new", newKey()), openWith("a/first", key)), encrypt.ErrWrongKey)
	require.NoError(t, openWith("a/new").Clear(ctx))
	require.NoError(t, openWith("a/new", key).Append(ctx, "secret"))

	require.NoError(t, openWith("b/new", newKey(), postgres.KeyPrefix("b/")).Append(ctx, "secret"))
	_, err := postgres.LogInTx[string](catalog, tx, "a/new", key, postgres.KeyPrefix("b/"))
	require.ErrorIs(t, err, fs.ErrInvalid)
}
