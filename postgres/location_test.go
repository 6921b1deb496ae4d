package postgres_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
)

func TestParse_NameIdentifiesOnlyTheData(t *testing.T) {
	for _, variable := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"} {
		t.Setenv(variable, "")
	}
	for location, expected := range map[string]string{
		"postgres://a:SECRET@DB/app?prefix=p":                             "postgres://db:5432/app?prefix=p",
		"postgresql://b@db:5432/app?password=SECRET&prefix=p":             "postgres://db:5432/app?prefix=p",
		"POSTGRES://app@db?sslmode=disable&pool_max_conns=9&prefix=p":     "postgres://db:5432/app?prefix=p",
		"postgres://a@two:1,one:2/app?prefix=a%20b&search_path=agents":    "postgres://one:2,two:1/app?prefix=a+b&search_path=agents",
		"postgres://a@[::1]/app?prefix=p&options=-c%20work_mem%3D8MB":     "postgres://[::1]:5432/app?prefix=p",
		"postgres:///app?host=/run/pg&prefix=p&application_name=an+agent": "postgres://%2Frun%2Fpg:5432/app?prefix=p",
	} {
		parsed, err := driver.Parse(location, driver.KindProject)
		require.NoError(t, err)
		require.Equal(t, expected, parsed.Name)
		require.Equal(t, driver.MultiProcess, parsed.Sharing)
	}
}

func TestParse_ErrorsShowNoPassword(t *testing.T) {
	for location, expected := range map[string]string{
		"postgres://a:SECRET@db/app":                         "needs a prefix",
		"postgres://a:SECRET@db/app?prefix=p&prefx=q":        `unknown parameter "prefx"`,
		"postgres://a:SECRET@db/app?prefix=p&sslmode=always": "sslmode",
		"postgres://a:SECRET@db/app?prefix=%00":              "Prefix",
		"postgres://a@db/app?prefix=p&password=x&SECRET=y":   "unknown parameter",
		"postgres://a@db/app?prefix=p&password=x&SECRET":     "percent-encode",
		"postgres://db?prefix=p&Pasword=SECRET&sslmode=x":    "sslmode",
		"postgres://db?prefix=p&user=a?password=SECRET":      "invalid",
		"postgres://a@db/app&password=SECRET?prefix=p":       "join parameters",
		"postgres://a@db/app?prefix=p,Password=SECRET":       "join parameters",
		"postgres:a:SECRET@db/app?prefix=p":                  "percent-encode",
		"postgres://a:SECRET/x@db/app?prefix=p":              "percent-encode",
		"postgres://a:x@SECRET@db/app?prefix=p":              "percent-encode",
		"postgres://a:SECRET?x@db/app?prefix=p":              "percent-encode",
		"postgres://a:SECRET#x@db/app?prefix=p":              "percent-encode",
		"postgres://a:SECRET%zz@db/app?prefix=p":             "percent-encode",
		"postgres://a:SECRET/app?prefix=p":                   "percent-encode",
	} {
		_, err := driver.Parse(location, driver.KindProject)
		require.ErrorIs(t, err, fs.ErrInvalid, location)
		require.ErrorContains(t, err, expected)
		require.NotContains(t, err.Error(), "SECRET")
	}
}
