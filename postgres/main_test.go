package postgres_test

import (
	"context"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/postgres"
)

func TestMain(m *testing.M) {
	code := m.Run()
	postgrestest.StopShared()
	os.Exit(code)
}

func newPool(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.WithoutCancel(t.Context()), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func newSharedPool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return newPool(t, postgrestest.Shared(t).URL+"&pool_max_conns=8")
}

// newCatalog returns a catalog with a new prefix, unless opts give one.
func newCatalog(t testing.TB, pool *pgxpool.Pool, opts ...postgres.Option) *postgres.Catalog {
	t.Helper()
	catalog, err := postgres.New(t.Context(), pool, append([]postgres.Option{postgres.Prefix(postgrestest.NewName())}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, catalog.Close()) })
	return catalog
}

func openTyped[T any](catalog *postgres.Catalog, id string) (*agentstorage.Handle[T], error) {
	raw, err := catalog.OpenLog(id)
	if err != nil {
		return nil, err
	}
	return agentstorage.Typed[T](raw)
}

func openLog(t testing.TB, catalog *postgres.Catalog, id string) *agentstorage.Handle[string] {
	t.Helper()
	log, err := openTyped[string](catalog, id)
	require.NoError(t, err)
	return log
}

func beginTx(t testing.TB, pool *pgxpool.Pool) pgx.Tx {
	t.Helper()
	tx, err := pool.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // most tests end it themselves
	return tx
}

func openLogInTx(t testing.TB, catalog *postgres.Catalog, tx pgx.Tx, id string) agentstorage.Log[string] {
	t.Helper()
	log, err := postgres.LogInTx[string](catalog, tx, id)
	require.NoError(t, err)
	return log
}

func requireEntries(t testing.TB, log agentstorage.Storage[string], expected ...string) {
	t.Helper()
	actual, err := log.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, append([]string{}, expected...), append([]string{}, actual...))
}

func getEnd(t testing.TB, log agentstorage.Log[string]) agentstorage.Cursor {
	t.Helper()
	page, err := log.Raw().Last(t.Context(), 0)
	require.NoError(t, err)
	return page.End
}

func queryCount(t testing.TB, pool *pgxpool.Pool, sql string, arguments ...any) (count int) {
	t.Helper()
	require.NoError(t, pool.QueryRow(t.Context(), sql, arguments...).Scan(&count))
	return count
}
