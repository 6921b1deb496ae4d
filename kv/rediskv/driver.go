package rediskv

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/location"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvdriver"
)

func init() {
	for _, scheme := range []string{"redis", "rediss", "unix"} {
		driver.Register(scheme, parseLocation)
	}
}

// parseLocation is the [driver.Opener] of this package's schemes.
func parseLocation(text string, kind driver.Kind) (driver.Location, error) {
	u, err := parseURL(text)
	if err != nil {
		return driver.Location{}, err
	}
	if u.OmitHost {
		return driver.Location{}, base.Invalidf("the Redis URL must start with redis://, rediss:// or unix://")
	}
	prefix, query, err := location.CutPrefix(u.RawQuery, kind)
	if err != nil {
		return driver.Location{}, err
	}
	e, err := newEndpoint(u, query)
	if err != nil {
		return driver.Location{}, err
	}
	name := formatLocationName(e.clientURL, prefix.Value)
	if kind == driver.KindProject {
		name, err = formatProjectMarker(e.clientURL, prefix.Value)
	}
	source := kvdriver.Source{
		Prefix:            prefix.Stored,
		AcquireBackend:    e.acquireBackend,
		MissingLogMessage: fmt.Sprintf("no log has the prefix %q", prefix.Stored),
	}
	return driver.Location{Name: name, Sharing: driver.MultiProcess, OpenCatalog: source.OpenCatalog, OpenLog: source.OpenLog}, err
}

// formatLocationName omits the other parameters, since a password can be one.
func formatLocationName(u *url.URL, prefix string) string {
	return u.Scheme + "://" + u.Host + u.Path + "?prefix=" + strings.ReplaceAll(url.QueryEscape(prefix), "%3A", ":")
}

// formatProjectMarker returns the name that a project stores, so its format is
// fixed. It has only what identifies the data, so that agents with their own
// credentials or client settings agree on it.
func formatProjectMarker(u *url.URL, prefix string) (string, error) {
	query := u.Query()
	isSocket := u.Scheme == "unix"
	databaseText := query.Get("db")
	if !isSocket {
		databaseText = cmp.Or(databaseText, strings.Trim(u.Path, "/"))
	}
	database, err := strconv.Atoi(cmp.Or(databaseText, "0"))
	if err != nil {
		return "", base.Invalidf("the Redis URL's database must be a number, as in redis://host:6379/0?prefix=myproject")
	}
	identity := url.Values{"prefix": {prefix}}
	if masterName := query.Get("master_name"); masterName != "" {
		identity.Set("master_name", masterName)
	}
	marker := url.URL{Scheme: u.Scheme}
	if isSocket {
		marker.Path = u.Path
		identity.Set("db", strconv.Itoa(database))
	} else {
		marker.Host = net.JoinHostPort(cmp.Or(strings.ToLower(u.Hostname()), "localhost"), cmp.Or(u.Port(), "6379"))
		marker.Path = "/" + strconv.Itoa(database)
	}
	marker.RawQuery = identity.Encode()
	return marker.String(), nil
}

func (e *endpoint) acquireBackend(ctx context.Context, options driver.Options) (kv.Atomic, func() error, error) {
	backend, err := e.open(ctx, Logger(options.Logger))
	if err != nil {
		return nil, nil, err
	}
	return backend, backend.Close, nil
}
