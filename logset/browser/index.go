package browser

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/logset"
)

const logsPerPage = 50

type indexView struct {
	Link      web.Link
	Rows      []logRow
	Search    *searchView // nil without a query
	Error     string
	NewestURL string
	OlderURL  string
}

// A logRow is one conversation in a list.
type logRow struct {
	summary
	ID, URL  string
	Modified web.Timestamp
	// PrefixLabel is the part of ID through its last slash, as a link that filters by it.
	PrefixLabel web.Label
	Name        string // the rest of ID
	Matches     []matchView
	MoreURL     string // leads to all matches in this log
}

func (r request) serveIndex() {
	view := &indexView{Link: web.NewLink(r.IndexURL(), r.Query, "q", "prefix")}
	var err error
	if text := strings.TrimSpace(r.Query.Get("q")); text != "" {
		err = r.loadSearch(view, text)
	} else {
		err = r.loadList(view)
	}
	status := http.StatusOK
	if err != nil {
		view.Error = describeError(err)
		status = http.StatusInternalServerError
		if errors.Is(err, fs.ErrInvalid) {
			status = http.StatusBadRequest
		}
	} else if r.CheckNotModified(fmt.Sprint(view.Rows, view.Search, view.OlderURL)) {
		return
	}
	r.Render(status, indexTemplate, web.Page[*indexView]{Title: "Conversations", CanonicalURL: view.Link.With(), View: view})
}

func (r request) loadList(view *indexView) error {
	after := r.Query.Get("after")
	if after != "" {
		view.NewestURL = view.Link.With()
	}
	page, err := r.handler.set.ListPage(r.Context(), logset.Query{Prefix: view.Link.Get("prefix"), NewestFirst: true, Limit: logsPerPage, After: after})
	if err != nil {
		return err
	}
	if page.Next != "" {
		view.OlderURL = view.Link.With("after", page.Next)
	}
	for _, info := range page.Logs {
		row := r.buildLogRow(view.Link, info.ID)
		row.Modified = r.FormatTime(info.Modified)
		view.Rows = append(view.Rows, row)
	}
	return nil
}

func (r request) buildLogRow(index web.Link, id string) logRow {
	logSummary, info := r.handler.loadSummary(r.Context(), id)
	prefix := id[:strings.LastIndexByte(id, '/')+1]
	return logRow{
		summary: logSummary, ID: web.EscapeBidiControls(id), URL: r.getLogLink(id).With(), Modified: r.FormatTime(info.Modified),
		PrefixLabel: web.Label{Text: web.EscapeBidiControls(prefix), URL: index.With("prefix", prefix)},
		Name:        web.EscapeBidiControls(id[len(prefix):]),
	}
}
