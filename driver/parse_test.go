package driver_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// This package's tests import no backend, so they register stand-ins.
func init() {
	for _, scheme := range []string{"jsonl", "json", "custom"} {
		driver.Register(scheme, parseEchoLocation)
	}
}

func parseEchoLocation(location string, _ driver.Kind) (driver.Location, error) {
	if strings.Contains(location, "?") {
		return driver.Location{}, errors.New("unknown parameter")
	}
	return driver.Location{
		Name:        location,
		OpenCatalog: func(context.Context, driver.Options) (driver.Catalog, error) { return &emptyCatalog{}, nil },
	}, nil
}

// An emptyCatalog has no logs.
type emptyCatalog struct {
	driver.Catalog
}

type namedLog struct {
	agentstorage.RawLog
	id string
}

var errCatalogClosed = errors.New("Close was called")

func (*emptyCatalog) OpenLog(id string) (agentstorage.RawLog, error) { return namedLog{id: id}, nil }

func (*emptyCatalog) Stat(context.Context, string) (driver.Info, error) {
	return driver.Info{}, fs.ErrNotExist
}

func (*emptyCatalog) Close() error { return errCatalogClosed }

func TestParse_ResolvesScheme(t *testing.T) {
	expectedSchemes := map[driver.Kind]map[string]string{
		driver.KindLog: {
			"x.jsonl": "jsonl", "a b/X.NDJSON": "jsonl", "run-10:30.jsonl": "jsonl", `C:\logs\x.json`: "json",
			"jsonl:x.json": "jsonl", "CUSTOM://host/x.json": "custom",
		},
		driver.KindSet: {
			"data/chats": "jsonl", "custom": "jsonl", "./a:b@c": "jsonl", "data/a:b": "jsonl", `C:\chats`: "jsonl", "custom:": "custom",
		},
	}
	for kind, schemes := range expectedSchemes {
		for text, expected := range schemes {
			actual, err := driver.Parse(text, kind)
			require.NoError(t, err, text)
			require.Equal(t, expected, actual.Scheme, text)
			require.Equal(t, text, actual.Name)
		}
	}
}

func TestParse_RefusesInvalidLocation(t *testing.T) {
	for text, expected := range map[string]string{
		"":                             "empty",
		"custom://h\n":                 "white space",
		"a\x00.jsonl":                  "NUL",
		"custom:x?a=b":                 "unknown parameter",
		"postgres://u:secret@h/x.json": `import _ "github.com/agentstorage/agentstorage/postgres"`,
		"mysql://u:secret@h":           "registered: custom, json, jsonl",
		"secret:secret@h":              "driver.Register",
		"localhost:6379":               "start a path that has a colon with ./",
		"custom//u:secret@h/x.jsonl":   "not registered",
	} {
		for _, kind := range []driver.Kind{driver.KindLog, driver.KindSet, driver.KindProject} {
			_, err := driver.Parse(text, kind)
			require.ErrorIs(t, err, fs.ErrInvalid, text)
			require.ErrorContains(t, err, expected, text)
			require.NotContains(t, err.Error(), "secret")
		}
	}
	_, err := driver.Parse("x.db?password=secret", driver.KindLog)
	require.ErrorContains(t, err, `"x.db" does not show the log's format`)
}

func TestParse_SingleLogDefaultsToCatalogLog(t *testing.T) {
	location, err := driver.Parse("custom:", driver.KindLog)
	require.NoError(t, err)
	options := driver.DefaultOptions()
	log, release, err := location.OpenLog(t.Context(), options)
	require.NoError(t, err)
	require.Equal(t, namedLog{id: driver.DefaultLogID}, log)
	require.ErrorIs(t, release(), errCatalogClosed)

	options.MustExist = true
	_, _, err = location.OpenLog(t.Context(), options)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorIs(t, err, errCatalogClosed)
}

func TestRegister_PanicsOnMisuse(t *testing.T) {
	for _, scheme := range []string{"custom", "c", "Upper", "a b"} {
		require.Panics(t, func() { driver.Register(scheme, parseEchoLocation) }, scheme)
	}
	require.Panics(t, func() { driver.Register("other", nil) })
}
