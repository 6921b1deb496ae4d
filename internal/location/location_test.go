package location_test

import (
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
	_ "github.com/agentstorage/agentstorage/logset" // registers every scheme but PostgreSQL's
	_ "github.com/agentstorage/agentstorage/postgres"
)

// expectedLocations gives each location's scheme and name.
var expectedLocations = map[driver.Kind]map[string]string{
	driver.KindLog: {
		"x.jsonl":                 "jsonl x.jsonl",
		"a b/X.NDJSON":            "jsonl a b/X.NDJSON",
		"run-10:30.jsonl":         "jsonl run-10:30.jsonl",
		"why?.json":               "json why?.json",
		`C:\logs\x.json`:          `json C:\logs\x.json`,
		"jsonl:x.json":            "jsonl x.json",
		"json:x.txt":              "json x.txt",
		"bolt:x.db":               "bolt bolt:x.db?prefix=apeira",
		"bolt:///x.db?prefix=a:b": "bolt bolt:/x.db?prefix=a:b",
		"redis://h":               "redis redis://h?prefix=apeira",

		"REDISS://u:p%40@h:1/2?prefix=a%26b.json&pool_size=3": "rediss rediss://h:1/2?prefix=a%26b.json",
	},
	driver.KindSet: {
		"data/chats":               "jsonl data/chats",
		"mem":                      "jsonl mem",
		"./a:b@c":                  "jsonl ./a:b@c",
		"unix:///run/r.sock?db=1":  "unix unix:///run/r.sock?prefix=logs",
		"mem:":                     "mem mem:",
		"bolt:data/50%.db":         "bolt bolt:data/50%.db?prefix=logs",
		"redis://h/0?prefix=chats": "redis redis://h/0?prefix=chats",
	},
}

func TestParse_BuiltInSchemes(t *testing.T) {
	for kind, locations := range expectedLocations {
		for text, expected := range locations {
			actual, err := driver.Parse(text, kind)
			require.NoError(t, err, text)
			assert.Equal(t, expected, actual.Scheme+" "+actual.Name)
		}
	}
}

var expectedErrors = map[string]string{
	"bolt:~/x.db":                   "not expanded",
	"~/x.jsonl":                     "not expanded",
	"bolt:":                         "no path",
	"bolt://data/x.db":              "not a host",
	"bolt:x.db?prefx=p":             `unknown parameter "prefx"`,
	"jsonl:x.jsonl?prefix=p":        `unknown parameter "prefix"`,
	"bolt:x.db?prefix=":             "prefix is empty",
	"bolt:x.db?prefix=a&prefix=b":   "more than one",
	"bolt:x.db?prefix=a;b":          "percent-encode",
	"redis://h?prefix=a?password=b": "join parameters with &",
	"redis:h":                       "redis://",
	"redis://h/chats":               "database number",
	"redis://h?prefix=a#b":          "%23",
	`"redis://h"`:                   "not registered",
	"127.0.0.1:6379":                "not registered",
	"mem:?prefix=p":                 "no parameter",
}

func TestParse_RefusesInvalidLocation(t *testing.T) {
	for text, expected := range expectedErrors {
		for _, kind := range []driver.Kind{driver.KindLog, driver.KindSet} {
			_, err := driver.Parse(text, kind)
			assert.ErrorIs(t, err, fs.ErrInvalid, text)
			assert.ErrorContains(t, err, expected, text)
		}
	}
	_, err := driver.Parse("redis://h", driver.KindProject)
	assert.ErrorContains(t, err, "needs a prefix")
}

func FuzzParse_NameIsALocation(f *testing.F) {
	for _, seeds := range []map[string]string{expectedLocations[driver.KindLog], expectedLocations[driver.KindSet], expectedErrors} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, kind := range []driver.Kind{driver.KindLog, driver.KindSet} {
			parsed, err := driver.Parse(text, kind)
			if err != nil {
				require.ErrorIs(t, err, fs.ErrInvalid)
				continue
			}
			if parsed.Scheme == "bolt" {
				reparsed, err := driver.Parse(parsed.Name, kind)
				require.NoError(t, err)
				require.Equal(t, parsed.Name, reparsed.Name)
			}
		}
	})
}

// The password is not escaped, and some of the URLs are mistyped.
func FuzzParse_NeverShowsPassword(f *testing.F) {
	for _, middle := range []string{"", "/", "?", "#", "@", "%", "%zz", ":", " ", "?x=", "?prefix=", "/0?prefix=", "@h/", "\n"} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const secret = "4242"
		password := secret + middle + secret
		for _, form := range []string{
			"redis://:PW@h/0", "rediss://u:PW@h?prefix=p", "redis://h?master_name=m&password=" + url.QueryEscape(password),
			"unix://:PW@/r.sock", "redis:/:PW@h", "redis//:PW@h", "rdis://:PW@h", ":PW@h:6379", "user:PW@h", "bolt:redis://:PW@h", "jsonl:redis://:PW@h",
			"postgres://u:PW@h/d?prefix=p", "postgres:/u:PW@h/d", "postgresql://h/d?password=" + url.QueryEscape(password),
		} {
			for _, kind := range []driver.Kind{driver.KindLog, driver.KindSet, driver.KindProject} {
				parsed, err := driver.Parse(strings.Replace(form, "PW", password, 1), kind)
				if err != nil {
					require.NotContains(t, err.Error(), secret, form)
				}
				require.NotContains(t, parsed.Name, secret, form)
			}
		}
	})
}
