package browser

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	maxRowTags     = 2
	maxRowBlockers = 2
)

// A rowList is the data of the "rows" template.
type rowList struct {
	Rows                                       []row
	TitleHeader, PriorityHeader, UpdatedHeader sortHeader
	HasPriorities, HasTags                     bool
}

// A row is the summary of an item.
type row struct {
	ID, URL string
	Title   string
	// TitleMatch replaces Title, and Snippet replaces Preview, if a search matched there.
	TitleMatch, Snippet []web.Fragment
	Preview             []string

	Type, Status    web.Label
	ColorClass      string
	Tags            []web.Label
	OmittedTagCount int
	Priority        int
	Schedule        scheduleView
	UpdatedBy       string
	Updated         web.Timestamp
	IsHighlighted   bool
}

// buildRows describes one page of a table. Each item's URL keeps the table's
// filters and page number, so that its page can link back to the same view.
func (r request) buildRows(store *itemstore.Store, table web.Link, pageNumber int, page itemstore.Page, query itemstore.Query) (rowList, error) {
	list := rowList{
		TitleHeader: sortHeader{Text: "Item"}, PriorityHeader: sortHeader{Text: "Priority"}, UpdatedHeader: sortHeader{Text: "Updated"},
	}
	for i, item := range page.Items {
		row := r.buildRow(table, item, maxRowTags)
		row.URL = table.With("item", item.ID, "page", formatPageNumber(pageNumber))
		row.IsHighlighted = item.ID == r.Query.Get("highlight")
		row.Preview = buildPreview(item.Data)
		switch {
		case page.Matches != nil:
			row.setHit(page.Matches[i].Hit)
		case query.Q != "":
			row.setHit(findReadableHit(item, query.Q))
		}
		var err error
		row.Schedule, err = r.buildSchedule(store, table, item, maxRowBlockers)
		if err != nil {
			return list, err
		}
		list.Rows = append(list.Rows, row)
	}
	list.HasPriorities = slices.ContainsFunc(list.Rows, func(row row) bool { return row.Priority != 0 })
	list.HasTags = slices.ContainsFunc(list.Rows, func(row row) bool { return len(row.Tags) > 0 })
	return list, nil
}

func (r request) buildRow(table web.Link, item itemstore.Item, maxTags int) row {
	row := row{
		ID: item.ID, Title: web.FormatLine(web.MaxLineLength, getTitle(item)),
		Type: buildFilterLabel(table, "type", item.Type), Status: buildFilterLabel(table, "status", item.Status),
		ColorClass: getColorClass(item.Status), Priority: item.Priority,
		UpdatedBy: web.FormatLine(web.MaxLabelLength, cmp.Or(item.UpdatedBy, item.CreatedBy)), Updated: r.FormatTime(item.UpdatedAt),
		OmittedTagCount: max(len(item.Tags)-maxTags, 0),
	}
	for _, tag := range item.Tags[:min(maxTags, len(item.Tags))] {
		row.Tags = append(row.Tags, buildFilterLabel(table, "tag", tag))
	}
	return row
}

func (r *row) setHit(hit itemstore.Hit) {
	if hit.Text == "" {
		return
	}
	fragments := []web.Fragment{
		{Text: web.EscapeBidiControls(hit.Before)},
		{Text: web.FormatLine(web.MaxLineLength, hit.Text), IsMatch: true},
		{Text: web.EscapeBidiControls(hit.After)},
	}
	if hit.Field == "title" {
		r.TitleMatch = fragments
	} else {
		r.Snippet = fragments
	}
}

// getTitle returns an item's title, or its ID if the title has no visible character.
func getTitle(item itemstore.Item) string {
	title := strings.TrimSpace(item.Title)
	isVisible := func(r rune) bool { return unicode.IsGraphic(r) && !unicode.IsSpace(r) }
	if !strings.ContainsFunc(title, isVisible) {
		return item.ID
	}
	return title
}
