// Package web is what the store browser and the conversation viewer share:
// access checks and sign-in, the page layout, styles, keyboard shortcuts and
// live updates.
//
// Pages link only by relative URLs, and carry their styles and scripts inline,
// so a handler works under any path prefix and needs no other route.
package web

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/webaccess"
)

// Options are the settings that both browsers expose. A pointer is nil unless
// its option was given.
type Options struct {
	Hosts     []string
	Token     *string
	Authorize *func(*http.Request) bool
	Now       func() time.Time
	Logger    *slog.Logger
}

// DefaultOptions returns options that accept only local requests.
func DefaultOptions() Options { return Options{Now: time.Now, Logger: slog.Default()} }

func (o Options) validate() error {
	switch {
	case o.Now == nil:
		return base.Invalidf("Clock must not be nil")
	case o.Logger == nil:
		return base.Invalidf("Logger must not be nil")
	case o.Authorize != nil && *o.Authorize == nil:
		return base.Invalidf("Authorize must not be nil")
	case o.Token != nil && o.Authorize != nil:
		return base.Invalidf("give Token or Authorize, not both")
	case o.Token != nil:
		return webaccess.ValidateToken(*o.Token)
	case len(o.Hosts) > 0 && o.Authorize == nil:
		return base.Invalidf("Hosts needs Token or Authorize")
	}
	return nil
}

// A Site applies the access rules to the requests for one [Section].
type Site struct {
	section *Section
	options Options
	hosts   webaccess.HostList
	// instanceID is part of every ETag, so that those of an earlier process do not match.
	instanceID string
}

// NewSite validates options. Its error matches fs.ErrInvalid.
func NewSite(section *Section, options Options) (*Site, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	hosts, err := webaccess.NewHostList(options.Hosts...)
	if err != nil {
		return nil, err
	}
	return &Site{section: section, options: options, hosts: hosts, instanceID: rand.Text()}, nil
}

// Accept returns the request if it is an authorized GET or HEAD of a page in the
// site's section. Otherwise it writes the response and returns nil. The header
// is shown only to authorized users.
func (s *Site) Accept(w http.ResponseWriter, r *http.Request, header Header) *Request {
	request := newRequest(s, w, r)
	request.setSecurityHeaders()
	if !request.checkAccess() {
		return nil
	}
	request.header = header

	sectionPath, _, _ := strings.Cut(strings.TrimLeft(r.URL.Path, "/"), "/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		request.RenderProblem(http.StatusMethodNotAllowed, Problem{Heading: "These pages are read-only"})
	case sectionPath == "":
		request.redirect(request.IndexURL())
	case sectionPath != s.section.path:
		request.RenderProblem(http.StatusNotFound, Problem{
			Heading: "There is no such page",
			Advice:  "The pages are under /" + s.section.path + ".",
			Links:   []Label{request.IndexLabel()},
		})
	default:
		return request
	}
	return nil
}

// checkAccess reports whether the request is authorized, and writes the response if not.
func (r *Request) checkAccess() bool {
	options := r.site.options
	problem := Problem{Heading: "You are not allowed to see these pages"}
	switch {
	case !r.site.hosts.Allows(r.http):
		problem = Problem{
			Heading: "This is not the server's address",
			Advice:  "Open it by its own address, or allow this name with --host (in Go, browser.Hosts).",
			Detail:  "Host: " + r.http.Host,
		}
	case options.Token != nil:
		return r.checkToken(*options.Token)
	case options.Authorize != nil:
		if (*options.Authorize)(r.http) {
			return true
		}
	case webaccess.IsLocalRequest(r.http):
		return true
	default:
		problem = Problem{
			Heading: "This server answers only its own machine",
			Advice:  "To reach it from elsewhere or through a proxy, start it with a token (in Go, browser.Token or browser.Authorize).",
		}
	}
	r.RenderProblem(http.StatusForbidden, problem)
	return false
}

type joinedKey struct{}

// JoinSections serves the store browser under /stores and the conversation
// viewer elsewhere, with links between the two in every page's header.
func JoinSections(stores, logs http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithValue(r.Context(), joinedKey{}, true))
		if strings.HasPrefix(r.URL.Path+"/", "/stores/") {
			stores.ServeHTTP(w, r)
		} else {
			logs.ServeHTTP(w, r)
		}
	})
}

// listJoinedSections returns the header's links, or nil outside [JoinSections].
func (r *Request) listJoinedSections() []sectionLink {
	if r.Context().Value(joinedKey{}) == nil {
		return nil
	}
	links := []sectionLink{{Label: Label{"Conversations", r.rootURL + "logs"}}, {Label: Label{"Stores", r.rootURL + "stores"}}}
	for i := range links {
		links[i].IsCurrent = links[i].URL == r.IndexURL()
	}
	return links
}
