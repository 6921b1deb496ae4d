package web

import (
	"maps"
	"net/url"
)

// A Label is text with an optional link target.
type Label struct{ Text, URL string }

// A Link is a page and its query parameters.
type Link struct {
	Path   string // escaped
	Params url.Values
}

// NewLink returns the link to path with those of the named parameters of query that are not empty.
func NewLink(path string, query url.Values, names ...string) Link {
	link := Link{Path: path, Params: url.Values{}}
	for _, name := range names {
		if value := query.Get(name); value != "" {
			link.Params.Set(name, value)
		}
	}
	return link
}

// Get returns the value of a parameter.
func (l Link) Get(name string) string { return l.Params.Get(name) }

// With returns the URL with some parameters changed, given as pairs of name and
// value. An empty value removes the parameter.
func (l Link) With(pairs ...string) string {
	params := url.Values{}
	maps.Copy(params, l.Params)
	for i := 0; i < len(pairs); i += 2 {
		name, value := pairs[i], pairs[i+1]
		if value == "" {
			params.Del(name)
		} else {
			params.Set(name, value)
		}
	}
	if len(params) == 0 {
		return l.Path
	}
	return l.Path + "?" + params.Encode()
}
