// Package location holds the parts of a location's syntax that this module's
// backends share.
package location

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

// TrimScheme returns location without scheme and its colon, in any case, and
// reports whether it had them.
func TrimScheme(location, scheme string) (rest string, found bool) {
	actual, rest, hasColon := strings.Cut(location, ":")
	if !hasColon || !strings.EqualFold(actual, scheme) {
		return location, false
	}
	return rest, true
}

// A Prefix is the parameter that separates the logs, sets and projects of one database.
type Prefix struct {
	// Value is the parameter, or its default. A location's name shows it.
	Value string
	// Stored is what the backend names its data by.
	Stored string
}

// defaultPrefixes has none for a project, since two projects would share it.
var defaultPrefixes = map[driver.Kind]string{driver.KindLog: "apeira", driver.KindSet: "logs"}

var secondQueryPattern = regexp.MustCompile(`\?\w+=`)

// CutPrefix takes the prefix parameter out of a URL's query, and returns the
// other parameters. No error quotes the query, which may hold a password.
func CutPrefix(rawQuery string, kind driver.Kind) (Prefix, url.Values, error) {
	parameters, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Prefix{}, nil, base.Invalidf("the location's parameters are not like ?a=1&b=2; percent-encode any ; or %% in them")
	}
	value, err := selectPrefix(parameters["prefix"], kind)
	if err != nil {
		return Prefix{}, nil, err
	}
	parameters.Del("prefix")
	if kind == driver.KindProject {
		return Prefix{Value: value, Stored: value + ":store"}, parameters, nil
	}
	return Prefix{Value: value, Stored: value}, parameters, nil
}

func selectPrefix(values []string, kind driver.Kind) (string, error) {
	switch {
	case len(values) == 0 && kind == driver.KindProject:
		return "", base.Invalidf("the URL needs a prefix that no other project uses, as in ?prefix=myproject")
	case len(values) == 0:
		return defaultPrefixes[kind], nil
	case len(values) > 1:
		return "", base.Invalidf("the location has more than one prefix")
	case values[0] == "":
		return "", base.Invalidf("the location's prefix is empty")
	case secondQueryPattern.MatchString(values[0]):
		return "", base.Invalidf("the location has a second ?; join parameters with &")
	}
	return values[0], nil
}
