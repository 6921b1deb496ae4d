package browser

import (
	"cmp"
	"errors"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	maxStatusTabs = 10
	// nearbyPageCount is how many pages of a sorted table are searched for a row.
	nearbyPageCount = 5
)

type tableView struct {
	Store     web.Label
	Backend   string
	Location  string
	ItemCount int
	Changed   web.Timestamp

	Link                      web.Link
	IsFiltered                bool
	FilterError               string
	TypePicker, StatusPicker  *picker
	SinceOptions, SortOptions []selectOption
	Parent, Blocker           web.Label
	Statuses                  facetList
	// AnyStatusCount is the items that match every filter but the status. A ranked
	// search has no counts.
	AnyStatusCount int
	IsRanked       bool

	// MissingID is a highlighted ID that no item has.
	MissingID string
	// FilteredOutURL leads to a highlighted item that the filters exclude.
	FilteredOutURL string
	// IDMatchURL leads to the item whose ID or key is the search text.
	IDMatchURL string
	Rows       rowList
	Pager      pager
}

func (r request) serveTable(state storeState) error {
	name := state.location.Name
	table := r.getTableLink(name)
	query, err := r.parseQuery(table)
	view := &tableView{
		Store: r.getStoreLabel(name), Backend: state.location.Backend, Location: state.location.Location,
		ItemCount: state.counts.Total, Changed: r.FormatTime(state.info.Changed),
		Link: table, IsFiltered: len(table.Params) > 0, IsRanked: query.Search != "",
		TypePicker:   buildPicker(table, "type", state.counts.ByType),
		SinceOptions: selectValue(sinceOptions, table.Get("since"), "Since "), SortOptions: listSortOptions(table, query.Where),
	}
	if relativePath, err := filepath.Rel(r.handler.Root(), view.Location); err == nil {
		view.Location = relativePath
	}

	if err == nil {
		err = r.loadTable(view, state.store, query)
		if err != nil && !errors.Is(err, itemstore.ErrInvalid) {
			return err
		}
	}
	status := http.StatusOK
	if err != nil {
		status = http.StatusBadRequest
		view.FilterError = err.Error()
	}
	r.Render(status, tableTemplate, web.Page[*tableView]{
		Title: view.Store.Text, Breadcrumbs: []web.Label{view.Store},
		CanonicalURL: table.With("page", formatPageNumber(view.Pager.Page)), View: view,
	})
	return nil
}

// loadTable sets the fields of view that depend on query.
func (r request) loadTable(view *tableView, store *itemstore.Store, query itemstore.Query) error {
	if err := r.loadReferences(view, store, query); err != nil {
		return err
	}
	anyStatus := query.Filter
	anyStatus.Status = ""
	counts, err := store.Count(r.Context(), anyStatus)
	if err != nil {
		return err
	}
	view.AnyStatusCount = counts.Total
	view.Statuses = buildStatusFacets(view.Link, counts, maxStatusTabs)
	if view.Statuses.OmittedCount > 0 {
		view.StatusPicker = buildPicker(view.Link, "status", counts.ByStatus)
	}

	pageNumber, err := r.selectPage(view, store, query)
	if err != nil {
		return err
	}
	query.Limit = pageSize
	query.Offset = (pageNumber - 1) * pageSize
	page, err := store.List(r.Context(), query)
	if err != nil {
		return err
	}
	view.Pager = newPager(view.Link, pageNumber, page.Total)
	if view.Pager.Page < pageNumber && page.Total > 0 {
		query.Offset = view.Pager.From - 1
		page, err = store.List(r.Context(), query)
		if err != nil {
			return err
		}
	}
	view.Rows, err = r.buildRows(store, view.Link, view.Pager.Page, page, query)
	view.Rows.TitleHeader = buildSortHeader(view.Link, "Item", "title")
	view.Rows.PriorityHeader = buildSortHeader(view.Link, "Priority", "-priority")
	view.Rows.UpdatedHeader = buildSortHeader(view.Link, "Updated", "-updatedAt")
	return err
}

// loadReferences resolves the items that the filters name.
func (r request) loadReferences(view *tableView, store *itemstore.Store, query itemstore.Query) error {
	// Users paste IDs into the search box, although a search does not match them.
	idMatch, err := r.getItemLabel(store, view.Link, cmp.Or(query.Q, query.Search))
	if err != nil {
		return err
	}
	view.IDMatchURL = idMatch.URL
	view.Parent, err = r.getItemLabel(store, view.Link, query.ParentID)
	if err != nil {
		return err
	}
	view.Blocker, err = r.getItemLabel(store, view.Link, query.BlockedBy)
	return err
}

// selectPage returns the page that has the item named by the row or highlight
// parameter, or else the requested page.
func (r request) selectPage(view *tableView, store *itemstore.Store, query itemstore.Query) (int, error) {
	requestedPage := parsePageNumber(r.Query)
	id := cmp.Or(r.Query.Get("row"), r.Query.Get("highlight"))
	if id == "" {
		return requestedPage, nil
	}
	position, err := r.findPosition(store, query, id, requestedPage)
	if !errors.Is(err, itemstore.ErrNotFound) {
		return position/pageSize + 1, err
	}
	if r.Query.Has("row") {
		return requestedPage, nil
	}
	item, err := r.getItemLabel(store, view.Link, id)
	if item.URL == "" {
		view.MissingID = id
	} else {
		view.FilteredOutURL = web.Link{Path: view.Link.Path}.With("highlight", id)
	}
	return requestedPage, err
}

// findPosition returns the index of an item in the results of query. Store.Position
// knows only the default order, so in another it searches the pages near nearPage.
func (r request) findPosition(store *itemstore.Store, query itemstore.Query, id string, nearPage int) (int, error) {
	if query.Sort == "" && query.Search == "" {
		return store.Position(r.Context(), query.Filter, id)
	}
	query.Offset = max(nearPage-1-nearbyPageCount/2, 0) * pageSize
	query.Limit = nearbyPageCount * pageSize
	page, err := store.List(r.Context(), query)
	index := slices.IndexFunc(page.Items, func(item itemstore.Item) bool { return item.ID == id })
	if index < 0 {
		return 0, cmp.Or(err, itemstore.ErrNotFound)
	}
	return query.Offset + index, nil
}

// getItemLabel returns a link to an item. If there is no such item, it returns id without a link.
func (r request) getItemLabel(store *itemstore.Store, table web.Link, id string) (web.Label, error) {
	if id == "" {
		return web.Label{}, nil
	}
	item, err := store.Get(r.Context(), id)
	if errors.Is(err, itemstore.ErrNotFound) {
		return web.Label{Text: web.FormatLine(web.MaxLabelLength, id)}, nil
	}
	return buildItemLabel(table, item), err
}

func buildItemLabel(table web.Link, item itemstore.Item) web.Label {
	return web.Label{Text: web.FormatLine(web.MaxLineLength, getTitle(item)), URL: web.Link{Path: table.Path}.With("item", item.ID)}
}
