package boltkv_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/logset"
)

func TestCatalog_Conformance(t *testing.T) {
	catalogsuite.Run(t, func(t *testing.T) catalogsuite.Opener {
		backend := boltkv.New(openUnsyncedDB(t))
		return func() (driver.Catalog, error) { return kv.NewRawCatalog(backend) }
	})
}

func TestParse_Names(t *testing.T) {
	for location, expected := range map[string]string{
		"bolt:x.db":               "bolt:x.db?prefix=logs",
		"BOLT:///x.db?prefix=a:b": "bolt:/x.db?prefix=a:b",
		"bolt:data/50%.db":        "bolt:data/50%.db?prefix=logs",
	} {
		parsed, err := driver.Parse(location, driver.KindSet)
		require.NoError(t, err)
		require.Equal(t, expected, parsed.Name)
		require.Equal(t, driver.SingleProcess, parsed.Sharing)
	}
}

func TestParse_InvalidLocations(t *testing.T) {
	for location, expected := range map[string]string{
		"bolt:~/x.db":                 "not expanded",
		"bolt:":                       "path",
		"bolt://data/x.db":            "not a host",
		"bolt:x.db?prefx=p":           `unknown parameter "prefx"`,
		"bolt:x.db?prefix=":           "prefix is empty",
		"bolt:x.db?prefix=a&prefix=b": "more than one",
		"bolt:redis://:SECRET@h":      "URL",
	} {
		_, err := driver.Parse(location, driver.KindLog)
		require.ErrorIs(t, err, fs.ErrInvalid)
		require.ErrorContains(t, err, expected)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestOpenLog_LocationsShareOneFile(t *testing.T) {
	path := newTempPath(t)
	source, err := logset.OpenLog[string](t.Context(), "bolt:"+path+"?prefix=source")
	require.NoError(t, err)
	destination, err := logset.OpenLog[string](t.Context(), "bolt:"+path)
	require.NoError(t, err)
	require.NoError(t, source.Append(t.Context(), "a"))
	require.NoError(t, agentstorage.Copy(t.Context(), destination, source))
	require.NoError(t, source.Close())
	require.NoError(t, destination.Append(t.Context(), "b"))
	require.NoError(t, destination.Close())

	actual, err := readFileLog(t, path) // which needs the file's lock
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, actual)
	_, err = logset.OpenLog[string](t.Context(), "bolt:"+path+"?prefix=missing", logset.MustExist())
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestOpenLog_MissingFileIsNotCreated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "logs.db")
	for _, option := range []logset.Option{logset.MustExist(), logset.ReadOnly()} {
		_, err := logset.OpenLog[string](t.Context(), "bolt:"+path, option)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoDirExists(t, filepath.Dir(path))
	}
}
