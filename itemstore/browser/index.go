package browser

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// maxStoresWithoutSearch is the most stores that the index lists without a search box.
const maxStoresWithoutSearch = 10

type indexView struct {
	Stores       []storeSummary
	Pager        pager
	Search       string
	HasSearchBox bool
	Root         string
	ListError    string // why the list may be incomplete
}

type storeSummary struct {
	web.Label
	Backend         string
	ItemCount       int
	Statuses, Types facetList
	Changed         web.Timestamp
	IsLoading       bool
	Error           string
}

func (r request) serveIndex() {
	view := indexView{Search: strings.TrimSpace(r.Query.Get("q")), Root: r.handler.Root()}
	locations, err := r.listStores()
	switch {
	case err == nil:
		r.evictDeletedStores(locations)
	case len(locations) == 0:
		r.RenderProblem(http.StatusInternalServerError, web.Problem{Heading: "The project's stores cannot be listed", Detail: err.Error()})
		return
	default:
		view.ListError = err.Error()
	}
	view.HasSearchBox = len(locations) > maxStoresWithoutSearch || view.Search != ""
	locations = slices.DeleteFunc(locations, func(location project.Info) bool {
		return !strings.Contains(strings.ToLower(location.Name), strings.ToLower(view.Search))
	})
	list := web.NewLink(r.IndexURL(), r.Query, "q")
	view.Pager = newPager(list, parsePageNumber(r.Query), len(locations))

	var loads []*storeLoad
	for _, location := range locations[view.Pager.From-1 : view.Pager.To] {
		loads = append(loads, r.handler.stores.startLoad(location))
	}
	states := make([]storeState, len(loads))
	versions := []string{strconv.Itoa(len(locations)), view.ListError}
	for i, load := range loads {
		states[i] = load.waitForState(r.Context(), indexTimeout)
		versions = append(versions, states[i].formatVersion())
	}
	if r.CheckNotModified(versions...) {
		return
	}
	for _, state := range states {
		view.Stores = append(view.Stores, r.summarizeStore(state))
	}
	r.Render(http.StatusOK, indexTemplate, web.Page[indexView]{Title: "Stores", CanonicalURL: list.With(), View: view})
}

// listStores returns the stores that it finds within indexTimeout, since a server may be down.
func (r request) listStores() ([]project.Info, error) {
	ctx, cancel := context.WithTimeout(r.Context(), indexTimeout)
	defer cancel()
	return r.handler.project.Stores(ctx)
}

func (r request) evictDeletedStores(existing []project.Info) {
	exists := make(map[string]bool, len(existing))
	for _, location := range existing {
		exists[location.Name] = true
	}
	r.handler.stores.evictIf(func(name string) bool { return !exists[name] })
}

func (r request) summarizeStore(state storeState) storeSummary {
	summary := storeSummary{Label: r.getStoreLabel(state.location.Name), Backend: state.location.Backend}
	if state.err != nil {
		summary.IsLoading = errors.Is(state.err, errLoading)
		summary.Error = state.err.Error()
		return summary
	}
	table := web.Link{Path: summary.URL}
	summary.ItemCount = state.counts.Total
	summary.Changed = r.FormatTime(state.info.Changed)
	summary.Statuses = buildStatusFacets(table, state.counts, 6)
	summary.Types = buildFacets(table, "type", state.counts.ByType, 4)
	return summary
}
