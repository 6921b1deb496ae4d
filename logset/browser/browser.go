// Package browser shows logs as conversations in a web browser: a list with
// search at /logs, and a live chat view of each log at /logs/ID. It reads every
// format of package transcript, and shows any other entry as JSON. It creates and
// changes nothing, and loads nothing from the network.
//
// A [Handler] links only by relative URLs, so it works under any prefix with
// [net/http.StripPrefix]. By default it answers only this machine, wherever its
// server listens. [Token] or [Authorize] opens it to others.
package browser

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/logsource"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/logset"
)

//go:embed static
var staticFiles embed.FS

var (
	section              = web.NewSection("logs", "All conversations", staticFiles)
	indexTemplate        = web.NewTemplate[*indexView](section, "index.html")
	conversationTemplate = web.NewTemplate[*conversationView](section, "conversation.html")
)

// A Handler serves the conversation viewer. It is safe for concurrent use.
type Handler struct {
	site      *web.Site
	sources   *logsource.Union
	set       *logset.Set[json.RawMessage]
	summaries summaryCache
	searches  *searchPool
}

var _ http.Handler = (*Handler)(nil)

// New returns the viewer of the logs that the [Set] and [Location] options name.
// With more than one of those, each log's ID starts with the name of its source.
func New(ctx context.Context, opts ...Option) (*Handler, error) {
	o := options{site: web.DefaultOptions()}
	for _, opt := range opts {
		opt(&o)
	}
	site, err := web.NewSite(section, o.site)
	if err != nil {
		return nil, err
	}
	if len(o.openers) == 0 {
		return nil, base.Invalidf("browser.New needs at least one Set or Location option")
	}

	sources := &logsource.Union{}
	for _, open := range o.openers {
		source, name, err := open(ctx, o.site.Logger)
		if err != nil {
			return nil, errors.Join(err, sources.Close())
		}
		sources.Add(name, source)
	}
	set, err := logsource.NewSet(sources)
	if err != nil {
		return nil, errors.Join(err, sources.Close())
	}
	return &Handler{site: site, sources: sources, set: set, searches: newSearchPool(set)}, nil
}

// Close ends the searches in progress, and closes what each [Location] opened.
func (h *Handler) Close() error {
	h.searches.close()
	return errors.Join(h.set.Close(), h.sources.Close())
}

// A request is an authorized request to a Handler.
type request struct {
	*web.Request
	handler *Handler
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	// A page keeps nothing of what precedes its cursor, so a file that another
	// program appends to is not verified from its start.
	httpRequest = httpRequest.WithContext(base.MarkStreaming(httpRequest.Context()))
	accepted := h.site.Accept(w, httpRequest, web.Header{Name: strings.Join(h.sources.Names(), ", ")})
	if accepted == nil {
		return
	}
	r := request{accepted, h}
	if id := cmp.Or(r.Subpath(), r.Query.Get("id")); id != "" {
		r.serveConversation(id)
	} else {
		r.serveIndex()
	}
}

// getLogLink returns the link to a conversation. An ID that browsers would
// normalize as a path, such as "a/../b", goes in the query.
func (r request) getLogLink(id string) web.Link {
	segments := strings.Split(id, "/")
	for i, segment := range segments {
		if segment == "" || segment == "." || segment == ".." {
			return web.Link{Path: r.IndexURL(), Params: url.Values{"id": {id}}}
		}
		segments[i] = url.PathEscape(segment)
	}
	return web.Link{Path: r.IndexURL() + "/" + strings.Join(segments, "/"), Params: url.Values{}}
}
