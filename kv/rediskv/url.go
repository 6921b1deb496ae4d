package rediskv

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An endpoint is a validated URL. No error about one quotes the URL, which may
// hold a password.
type endpoint struct {
	// clientURL has only the parameters that go-redis takes.
	clientURL *url.URL
	options   []Option
	newClient clientFactory
}

type clientFactory func() redis.UniversalClient

const escapeAdvice = "percent-encode / ? # @ % & ; and spaces in a password, as %2F %3F %23 %40 %25 %26 %3B %20"

// parseURL refuses a URL in which part of the password would be taken for a
// host, a path or a parameter, and so appear in a message.
func parseURL(rawURL string) (*url.URL, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, base.Invalidf("the Redis URL is not like redis://user:password@host:port/0; %s", escapeAdvice)
	}
	_, afterScheme, _ := strings.Cut(rawURL, ":")
	if u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix" || !strings.HasPrefix(afterScheme, "/") {
		return nil, base.Invalidf("the Redis URL must start with redis://, rediss:// or unix://")
	}
	isSocketPath := u.Scheme == "unix" && u.Host == ""
	_, err = url.ParseQuery(u.RawQuery)
	if err != nil || strings.Contains(rawURL, "#") || strings.Contains(u.RawQuery, "@") || !isSocketPath && strings.Contains(u.Path, "@") {
		return nil, base.Invalidf("the Redis URL is ambiguous; %s", escapeAdvice)
	}
	if u.Scheme != "unix" && strings.Trim(u.Path, "/0123456789") != "" {
		return nil, base.Invalidf("the Redis URL's path is not a database number; name keys with a prefix")
	}
	return u, nil
}

// newEndpoint validates every parameter in query, and does no I/O.
func newEndpoint(u *url.URL, query url.Values) (*endpoint, error) {
	for _, name := range []string{"replica_only", "read_only", "route_by_latency", "route_randomly"} {
		if query.Has(name) {
			return nil, base.Invalidf("the parameter %s is not supported, since a replica may lack the latest entries", name)
		}
	}
	options, err := cutDurabilityOptions(query)
	if err != nil {
		return nil, err
	}
	e := &endpoint{clientURL: new(*u), options: options}
	e.clientURL.RawQuery = query.Encode()
	e.clientURL.ForceQuery = false
	if e.clientURL.Host == "" && e.clientURL.Path == "" {
		e.clientURL.Path = "/" // String would drop the slashes
	}
	switch {
	case query.Has("master_name"):
		err = e.selectClient(parseSentinelURL)
	case query.Has("addr"), query.Has("max_redirects"):
		err = e.selectClient(parseClusterURL)
	default:
		err = e.selectClient(parseStandaloneURL)
	}
	return e, err
}

// cutDurabilityOptions removes this package's parameters from query.
func cutDurabilityOptions(query url.Values) ([]Option, error) {
	var options []Option
	for _, value := range query["durability"] {
		switch value {
		case "aof":
			options = append(options, func(c *config) { c.durability = durabilityAOF })
		case "replica":
			options = append(options, ReplicaDurability())
		case "none":
			options = append(options, NoDurability())
		default:
			return nil, base.Invalidf("the parameter durability must be aof, replica or none, got %.20q", value)
		}
	}
	for _, value := range query["replicas"] {
		count, err := strconv.ParseUint(value, 10, 16)
		if err != nil {
			return nil, base.Invalidf("the parameter replicas must be a number from 0 to 65535, got %.20q", value)
		}
		options = append(options, Replicas(uint16(count)))
	}
	query.Del("durability")
	query.Del("replicas")
	return options, newConfig(options).validate()
}

func (c config) validate() error {
	if c.durability == durabilityReplica && c.replicaLimit == 0 {
		return base.Invalidf("durability=replica needs replicas to be at least 1, got 0")
	}
	return nil
}

func (e *endpoint) selectClient(parse func(*url.URL) (clientFactory, error)) error {
	newClient, err := parse(e.clientURL)
	if err == nil {
		e.newClient = newClient
		return nil
	}
	if strings.Contains(strings.ToLower(e.clientURL.RawQuery), "password=") {
		// go-redis names an unknown parameter, which may be the tail of a password.
		return base.Invalidf("in the Redis URL, a parameter or the database number is wrong")
	}
	return base.Invalidf("in the Redis URL, %s", strings.TrimPrefix(err.Error(), "redis: "))
}

func parseStandaloneURL(u *url.URL) (clientFactory, error) {
	options, err := redis.ParseURL(u.String())
	return func() redis.UniversalClient { return redis.NewClient(new(*options)) }, err
}

func parseSentinelURL(u *url.URL) (clientFactory, error) {
	options, err := redis.ParseFailoverURL(u.String())
	if err != nil {
		return nil, err
	}
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // each server is verified against its own name
	}
	return func() redis.UniversalClient { return redis.NewFailoverClient(new(*options)) }, nil
}

func parseClusterURL(u *url.URL) (clientFactory, error) {
	if strings.Trim(u.Path, "/0") != "" {
		return nil, errors.New("the database must be 0 on a Cluster")
	}
	options, err := redis.ParseClusterURL(u.String())
	return func() redis.UniversalClient { return redis.NewClusterClient(new(*options)) }, err
}
