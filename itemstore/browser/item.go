package browser

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

// The limits on what an item's page shows.
const (
	maxRelatedItems  = 20
	maxItemTags      = 50
	maxItemBlockers  = 50
	maxTitleLength   = 1000
	maxHeadingLength = 100
)

var dataBudget = web.JSONBudget{Tokens: 4000, TextSize: 256 << 10}

type itemView struct {
	row
	Heading string
	// FullTitle is set if Heading is truncated.
	FullTitle string
	Created   web.Timestamp
	CreatedBy string
	Key       string
	Attempts  int
	Parent    web.Label
	// FinishedBlockerCount is the blockers that are finished or deleted.
	FinishedBlockerCount int
	Data                 web.ObjectView
	DataSize             string
	Timeline             []eventView

	Dependents, Children relatedView
	TableURL, JSONURL    string
}

// A relatedView is the newest of the items that refer to an item.
type relatedView struct {
	Heading  string
	Count    int
	Statuses facetList
	Rows     rowList
	AllURL   string
}

func (r request) serveItem(state storeState, id string) error {
	name := state.location.Name
	if id == "" {
		r.renderMissingItem(name, id)
		return nil
	}
	item, err := state.store.Get(r.Context(), id)
	if err == nil && r.Query.Get("format") == "json" {
		return r.sendItemJSON(item)
	}
	var view *itemView
	if err == nil {
		view, err = r.buildItemView(state.store, r.getStoreLink(name), item)
	}
	if errors.Is(err, itemstore.ErrNotFound) {
		r.renderMissingItem(name, id)
		return nil
	}
	if err != nil {
		return err
	}

	pageParam := formatPageNumber(parsePageNumber(r.Query))
	table := r.getTableLink(name)
	view.TableURL = table.With("highlight", item.ID, "page", pageParam)
	title := web.FormatLine(web.MaxLabelLength, getTitle(item))
	storeText := r.getStoreLabel(name).Text
	r.Render(http.StatusOK, itemTemplate, web.Page[*itemView]{
		Title:       web.IsolateText(title) + " · " + storeText,
		Breadcrumbs: []web.Label{{Text: storeText, URL: view.TableURL}, {Text: title, URL: table.With("item", item.ID, "page", pageParam)}},
		View:        view,
	})
	return nil
}

func (r request) buildItemView(store *itemstore.Store, table web.Link, item itemstore.Item) (*itemView, error) {
	title := getTitle(item)
	view := &itemView{
		row: r.buildRow(table, item, maxItemTags), Heading: web.FormatLine(maxHeadingLength, title),
		Created: r.FormatTime(item.CreatedAt), CreatedBy: web.FormatLine(web.MaxLabelLength, item.CreatedBy),
		Key: web.FormatLine(web.MaxLineLength, item.Key), Attempts: item.Attempts,
		DataSize: terminal.FormatBytes(int64(len(item.Data))), JSONURL: table.With("item", item.ID, "format", "json"),
	}
	if fullTitle := web.FormatLine(maxTitleLength, title); fullTitle != view.Heading {
		view.FullTitle = fullTitle
	}
	var errs [6]error
	view.Data, errs[0] = web.FormatObject(item.Data, dataBudget)
	view.Parent, errs[1] = r.getItemLabel(store, table, item.ParentID)
	view.Schedule, errs[2] = r.buildSchedule(store, table, item, maxItemBlockers)
	view.Timeline, errs[3] = r.buildTimeline(store, item.ID)
	view.Dependents, errs[4] = r.buildRelated(store, "Blocks", web.Link{Path: table.Path, Params: url.Values{"blockedBy": {item.ID}}})
	view.Children, errs[5] = r.buildRelated(store, "Children", web.Link{Path: table.Path, Params: url.Values{"parentId": {item.ID}}})
	view.FinishedBlockerCount = len(item.BlockedBy) - len(view.Schedule.Blockers) - view.Schedule.OmittedBlockerCount
	return view, errors.Join(errs[:]...)
}

// buildRelated describes the items that table selects.
func (r request) buildRelated(store *itemstore.Store, heading string, table web.Link) (relatedView, error) {
	query, err := r.parseQuery(table)
	if err != nil {
		return relatedView{}, err
	}
	counts, err := store.Count(r.Context(), query.Filter)
	if err != nil || counts.Total == 0 {
		return relatedView{}, err
	}
	query.Limit = maxRelatedItems
	page, err := store.List(r.Context(), query)
	if err != nil {
		return relatedView{}, err
	}
	view := relatedView{Heading: heading, Count: counts.Total, Statuses: buildStatusFacets(table, counts, 6), AllURL: table.With()}
	view.Rows, err = r.buildRows(store, table, 1, page, query)
	return view, err
}

// sendItemJSON sends the whole item, at any size.
func (r request) sendItemJSON(item itemstore.Item) error {
	text, err := item.MarshalJSON()
	if err != nil {
		return err
	}
	r.SendJSON(text)
	return nil
}
