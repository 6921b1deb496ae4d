package postgres_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/postgres"
)

// newOpener opens handles on one log through two catalogs in turn, as two processes would.
func newOpener[T any](catalogs [2]*postgres.Catalog, id string) conformance.Opener[T] {
	openCount := 0
	return func() (agentstorage.Storage[T], error) {
		openCount++
		return openTyped[T](catalogs[openCount%2], id)
	}
}

func newCatalogPair(t testing.TB, pool *pgxpool.Pool) [2]*postgres.Catalog {
	prefix := postgres.Prefix(postgrestest.NewName())
	return [2]*postgres.Catalog{newCatalog(t, pool, prefix), newCatalog(t, pool, prefix)}
}

func TestLog_Conformance(t *testing.T) {
	pool := newSharedPool(t)
	catalogs := newCatalogPair(t, pool)
	corruptWith := func(sql string) conformance.Option {
		return conformance.Damage(func(t *testing.T) (conformance.Opener[agentstorage.Entry], func() error) {
			id := postgrestest.NewName()
			return newOpener[agentstorage.Entry](catalogs, id), func() error {
				_, err := pool.Exec(t.Context(), sql+` AND generation = (SELECT generation FROM agentstorage_logs WHERE id = $1)`, []byte(id))
				return err
			}
		})
	}
	conformance.Run(t, func(*testing.T) conformance.Opener[agentstorage.Entry] {
		return newOpener[agentstorage.Entry](catalogs, postgrestest.NewName())
	},
		conformance.RequireLog(),
		conformance.RequireExtensions(),
		conformance.Transactions(func(t *testing.T) (conformance.Opener[agentstorage.Entry], func() (agentstorage.Log[agentstorage.Entry], func() error, error)) {
			id := postgrestest.NewName()
			return newOpener[agentstorage.Entry](catalogs, id), func() (agentstorage.Log[agentstorage.Entry], func() error, error) {
				tx := beginTx(t, pool)
				log, err := postgres.LogInTx[agentstorage.Entry](catalogs[0], tx, id)
				return log, func() error { return tx.Rollback(t.Context()) }, err
			}
		}),
		corruptWith(`DELETE FROM agentstorage_entries WHERE seq = 1`),
		corruptWith(`DELETE FROM agentstorage_entries WHERE seq = 120`),
		corruptWith(`UPDATE agentstorage_entries SET entry = '{"id":' WHERE seq = 120`),
	)
}

func TestCatalog_Conformance(t *testing.T) {
	pool := newSharedPool(t)
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		prefix := postgres.Prefix(postgrestest.NewName())
		return func() (driver.Catalog, error) { return postgres.New(t.Context(), pool, prefix) }
	})
}

func TestItemStore_Conformance(t *testing.T) {
	catalogs := newCatalogPair(t, newSharedPool(t))
	itemsuite.Run(t, func(*testing.T) conformance.Opener[itemstore.Record] {
		return newOpener[itemstore.Record](catalogs, postgrestest.NewName())
	})
}

func runCatalogSuite(t *testing.T, url string) {
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		location, err := driver.Parse(url+"&prefix="+postgrestest.NewName(), driver.KindSet)
		return func() (driver.Catalog, error) {
			if err != nil {
				return nil, err
			}
			return location.OpenCatalog(t.Context(), driver.DefaultOptions())
		}
	})
}

func TestCatalog_BehindPgBouncer(t *testing.T) {
	runCatalogSuite(t, postgrestest.Shared(t).StartPgBouncer(t))
}

func TestCatalog_SimpleProtocol(t *testing.T) {
	runCatalogSuite(t, postgrestest.Shared(t).URL+"&default_query_exec_mode=simple_protocol")
}
