package browser

import (
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

//go:embed static
var staticFiles embed.FS

var (
	section       = web.NewSection("stores", "All stores", staticFiles)
	indexTemplate = web.NewTemplate[indexView](section, "index.html")
	tableTemplate = web.NewTemplate[*tableView](section, "table.html")
	itemTemplate  = web.NewTemplate[*itemView](section, "item.html")
)

// A Handler serves the store browser. It is safe for concurrent use.
//
// A store is opened when a page first shows it, and stays open.
type Handler struct {
	site    *web.Site
	project *project.Project
	stores  *storeCache
}

var _ http.Handler = (*Handler)(nil)

// New returns the browser of the project that dir is in; see [project.Open].
func New(dir string, opts ...Option) (*Handler, error) {
	o := options{site: web.DefaultOptions()}
	for _, opt := range opts {
		opt(&o)
	}
	site, err := web.NewSite(section, o.site)
	err = errors.Join(err, o.err)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", itemstore.ErrInvalid, err)
	}

	projectOptions := slices.Concat([]project.Option{project.Logger(o.site.Logger)}, o.project, []project.Option{project.ReadOnly()})
	configured, err := project.Open(dir, projectOptions...)
	if err != nil {
		return nil, err
	}
	// A project with a server backend refuses the stores in files, which are shown too.
	projectOptions = append(projectOptions, project.Backend("json"))
	if configured.MockRun() != "" {
		projectOptions = append(projectOptions, project.JoinMock(configured.MockRun()))
	}
	fileProject, err := project.Open(dir, projectOptions...)
	if err != nil {
		return nil, errors.Join(err, configured.Close())
	}
	return &Handler{site: site, project: configured, stores: newStoreCache(fileProject, configured, o.store)}, nil
}

// Root returns the project's root, as an absolute path.
func (h *Handler) Root() string { return h.project.Root() }

// Close closes the stores that the handler has opened.
func (h *Handler) Close() error { return h.stores.close() }

// A request is an authorized request to a Handler.
type request struct {
	*web.Request
	handler *Handler
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	accepted := h.site.Accept(w, httpRequest, web.Header{Name: filepath.Base(h.Root()), MockRun: h.project.MockRun()})
	if accepted == nil {
		return
	}
	r := request{accepted, h}
	// The slashes of a nested store's name may be escaped or not.
	storeName := strings.TrimRight(r.Subpath(), "/")
	if storeName == "" {
		r.serveIndex()
		return
	}
	if err := r.serveStore(storeName); err != nil {
		r.renderStoreError(storeName, err)
	}
}

func (r request) serveStore(name string) error {
	location, err := r.handler.project.Stat(r.Context(), name)
	if errors.Is(err, project.ErrNoStore) {
		r.handler.stores.evictIf(func(cachedName string) bool { return cachedName == name })
	}
	if err != nil {
		return err
	}
	state := r.handler.stores.startLoad(location).waitForState(r.Context(), pageTimeout)
	switch {
	case state.err != nil:
		return state.err
	case r.CheckNotModified(state.formatVersion()):
		return nil
	case r.Query.Has("item"):
		return r.serveItem(state, r.Query.Get("item"))
	}
	return r.serveTable(state)
}

// getStoreLink returns the link to a store's unfiltered table.
func (r request) getStoreLink(name string) web.Link {
	return web.Link{Path: r.IndexURL() + "/" + url.PathEscape(name)}
}

func (r request) getStoreLabel(name string) web.Label {
	return web.Label{Text: web.EscapeBidiControls(name), URL: r.getStoreLink(name).Path}
}
