package postgres_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/postgres"
)

// createEmptySchema returns a URL whose search_path is a new SQL schema.
func createEmptySchema(t *testing.T) (url, schema string) {
	server, schema := postgrestest.Shared(t), postgrestest.NewName()
	server.Exec(t, `CREATE SCHEMA `+schema)
	return server.URL + "&search_path=" + schema, schema
}

// createRole returns url with the credentials of a new role that may use schema.
func createRole(t *testing.T, url, schema string) (roleURL, role string) {
	role = postgrestest.NewName()
	postgrestest.Shared(t).Exec(t, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'SECRET'; GRANT USAGE ON SCHEMA %[2]s TO %[1]s`, role, schema))
	return strings.Replace(url, "//postgres@", "//"+role+":SECRET@", 1), role
}

func requireOpenError(t *testing.T, location string, expected error, expectedText string) {
	t.Helper()
	_, err := logset.Open[string](t.Context(), location)
	require.ErrorIs(t, err, expected)
	require.ErrorContains(t, err, expectedText)
	require.NotContains(t, fmt.Sprintf("%v %+v", err, err), "SECRET")
}

func TestNew_RacingFirstOpens(t *testing.T) {
	url, _ := createEmptySchema(t)
	var (
		errs    [8]error
		openers sync.WaitGroup
	)
	pool := newPool(t, url+"&pool_max_conns=8&pool_min_conns=8")
	for i := range errs {
		openers.Go(func() {
			catalog, err := postgres.New(t.Context(), pool)
			if err == nil {
				err = catalog.Close()
			}
			errs[i] = err
		})
	}
	openers.Wait()
	require.NoError(t, errors.Join(errs[:]...))
	require.Equal(t, 1, queryCount(t, pool, `SELECT count(*) FROM agentstorage_schema`))
}

func TestOpen_RolesWithoutDDLRights(t *testing.T) {
	server := postgrestest.Shared(t)
	url, schema := createEmptySchema(t)
	writerURL, writerRole := createRole(t, url, schema)
	readerURL, readerRole := createRole(t, url, schema)
	requireOpenError(t, writerURL, fs.ErrPermission, "postgres.Schema()")

	server.Exec(t, `SET search_path = `+schema+`;`+postgres.Schema())
	requireOpenError(t, writerURL, fs.ErrPermission, "agentstorage_schema")

	server.Exec(t, fmt.Sprintf(`SET search_path = %s;
		GRANT SELECT ON agentstorage_schema, agentstorage_heads, agentstorage_logs, agentstorage_entries TO %[2]s, %[3]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON agentstorage_logs, agentstorage_entries, agentstorage_staged TO %[2]s`,
		schema, writerRole, readerRole))
	writer := getSetLog(t, openSet(t, writerURL), "chat")
	require.NoError(t, writer.Append(t.Context(), "old"))
	require.NoError(t, writer.Clear(t.Context()))
	require.NoError(t, writer.Append(t.Context(), "a"))

	reader := getSetLog(t, openSet(t, readerURL), "chat")
	requireEntries(t, reader, "a")
	require.ErrorIs(t, reader.Append(t.Context(), "b"), fs.ErrPermission)
	requireOpenError(t, strings.Replace(readerURL, "SECRET", "SECRET2", 1), fs.ErrPermission, "password authentication failed")
}

func TestOpen_NewerSchemaVersion(t *testing.T) {
	url, schema := createEmptySchema(t)
	openSet(t, url)
	postgrestest.Shared(t).Exec(t, `UPDATE `+schema+`.agentstorage_schema SET version = 2`)
	requireOpenError(t, url, errors.ErrUnsupported, "schema version 2")
}

func TestOpen_DatabaseNotUTF8(t *testing.T) {
	server, database := postgrestest.Shared(t), postgrestest.NewName()
	server.Exec(t, `CREATE DATABASE `+database+` ENCODING 'LATIN1' TEMPLATE template0`)
	requireOpenError(t, strings.Replace(server.URL, "/postgres?", "/"+database+"?", 1), errors.ErrUnsupported, "LATIN1")
	requireOpenError(t, server.URL+"&client_encoding=LATIN1", errors.ErrUnsupported, "client_encoding")
}

func TestOpen_ReadOnlyCreatesNoTables(t *testing.T) {
	url, schema := createEmptySchema(t)
	_, err := logset.Open[string](t.Context(), url, logset.MustExist())
	require.ErrorIs(t, err, fs.ErrNotExist)
	pool := newPool(t, url)
	reader := openLog(t, newCatalog(t, pool, postgres.Prefix("logs"), postgres.ReadOnly()), "chat")
	requireEntries(t, reader)
	require.ErrorIs(t, reader.Append(t.Context(), "lost"), fs.ErrPermission)
	require.Zero(t, queryCount(t, pool, `SELECT count(*) FROM pg_tables WHERE schemaname = $1`, schema))

	require.NoError(t, getSetLog(t, openSet(t, url), "chat").Append(t.Context(), "a"))
	requireEntries(t, reader, "a")
}

func TestNew_InvalidOptions(t *testing.T) {
	for expected, option := range map[string]postgres.Option{
		"Prefix":      postgres.Prefix("a\x00"),
		"LockTimeout": postgres.LockTimeout(0),
		"Logger":      postgres.Logger(nil),
		"pool":        postgres.ReadOnly(),
	} {
		_, err := postgres.New(t.Context(), nil, option)
		require.ErrorIs(t, err, fs.ErrInvalid)
		require.ErrorContains(t, err, expected)
	}
}
