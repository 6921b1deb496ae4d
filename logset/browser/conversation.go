package browser

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/chatformat"
	"github.com/agentstorage/agentstorage/internal/web"
)

const (
	// startParam is the value of "after" that stands for agentstorage.Start, which is empty.
	startParam = "start"
	// entriesBeforeTarget is the context above a linked entry.
	entriesBeforeTarget = 20
)

type conversationView struct {
	summary
	ID, DisplayID string
	Entries       []*entryView
	// OlderURL and NewerURL load the adjacent entries. The script polls NewerURL at the log's end.
	OlderURL, NewerURL     string
	HasNewer               bool
	OlderError, NewerError string
	HiddenCount            int
	ShowsMetadata          bool
	// InitialPosition is where the script scrolls to: "end", "start" or "target".
	InitialPosition string
	SearchText      string

	StartURL, EndURL, ToggleMetadataURL, IndexURL string
}

func (r request) serveConversation(id string) {
	log, err := r.openLog(id)
	if err != nil {
		r.renderLogError(id, err)
		return
	}
	target := agentstorage.Cursor(r.Query.Get("at"))
	if format := r.Query.Get("format"); format != "" {
		r.sendEntry(id, log, target, format)
		return
	}

	link := r.getLogLink(id)
	view := &conversationView{
		ID: id, DisplayID: web.EscapeBidiControls(id), ShowsMetadata: r.Query.Get("metadata") == "true",
		SearchText: r.Query.Get("q"), IndexURL: r.IndexURL(),
		ToggleMetadataURL: link.With("metadata", "true", "at", string(target)),
	}
	if view.ShowsMetadata {
		view.ToggleMetadataURL = link.With("at", string(target))
		link.Params.Set("metadata", "true")
	}
	entries, targetIndex := r.readEntries(log, target, view)
	readErr := cmp.Or(entries.olderErr, entries.newerErr)
	if errors.Is(readErr, agentstorage.ErrConflict) {
		r.renderLogError(id, readErr)
		return
	}
	if readErr == nil && r.CheckNotModified(string(entries.start), string(entries.end), strconv.Itoa(len(entries.entries))) {
		return
	}

	view.summary, _ = r.handler.loadSummary(r.Context(), id)
	view.Entries, view.HiddenCount = buildEntryViews(link, entries.entries, targetIndex, view.ShowsMetadata)
	view.setRange(link, entries)
	status := http.StatusOK
	if readErr != nil && len(entries.entries) == 0 {
		status = http.StatusInternalServerError
	}
	title := web.Label{Text: cmp.Or(view.Title, view.DisplayID), URL: view.EndURL}
	breadcrumbs := []web.Label{title}
	if view.SearchText != "" {
		breadcrumbs = []web.Label{{Text: "Search", URL: web.NewLink(r.IndexURL(), r.Query, "q", "prefix").With()}, title}
	}
	r.Render(status, conversationTemplate, web.Page[*conversationView]{Title: web.IsolateText(title.Text), Breadcrumbs: breadcrumbs, View: view})
}

// openLog returns an existing log.
func (r request) openLog(id string) (agentstorage.RawLog, error) {
	// The entries may be readable even if the metadata is not.
	if _, err := r.handler.set.Stat(r.Context(), id); errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	log, err := r.handler.set.Log(id)
	if err != nil {
		return nil, err
	}
	return log.Raw(), nil
}

// readEntries reads the range that the request names, and sets view.InitialPosition.
// targetIndex is -1 without a target.
func (r request) readEntries(log agentstorage.RawLog, target agentstorage.Cursor, view *conversationView) (entries entryRange, targetIndex int) {
	ctx := r.Context()
	budget := newReadBudget(maxShownEntries, view.ShowsMetadata)
	after, before := agentstorage.Cursor(r.Query.Get("after")), agentstorage.Cursor(r.Query.Get("before"))
	switch {
	case after != "":
		view.InitialPosition = "start"
		if after == startParam {
			after = agentstorage.Start
		}
		return readForward(ctx, log, after, budget), -1
	case target != "":
		view.InitialPosition = "target"
		entries = readBackward(ctx, log, target, newReadBudget(entriesBeforeTarget, view.ShowsMetadata))
		targetIndex = len(entries.entries) - 1
		newer := readForward(ctx, log, entries.end, budget)
		entries.entries = append(entries.entries, newer.entries...)
		entries.end, entries.hasNewer, entries.newerErr = newer.end, newer.hasNewer, newer.newerErr
		return entries, targetIndex
	}
	view.InitialPosition = "end"
	entries = readBackward(ctx, log, cmp.Or(before, agentstorage.End), budget)
	entries.hasNewer = before != ""
	return entries, -1
}

// setRange sets the links and errors at both ends of the entries.
func (v *conversationView) setRange(link web.Link, entries entryRange) {
	v.StartURL, v.EndURL = link.With("after", startParam), link.With()
	v.HasNewer = entries.hasNewer
	if entries.hasOlder {
		v.OlderURL = link.With("before", string(entries.start))
	}
	if entries.end != agentstorage.End {
		v.NewerURL = link.With("after", cmp.Or(string(entries.end), startParam))
	}
	if entries.olderErr != nil {
		v.OlderError = describeError(entries.olderErr)
	}
	if entries.newerErr != nil {
		v.NewerError = describeError(entries.newerErr)
	}
}

// sendEntry sends the whole entry before cursor, at any size, as JSON or plain text.
func (r request) sendEntry(id string, log agentstorage.RawLog, cursor agentstorage.Cursor, format string) {
	entries := readBackward(r.Context(), log, cursor, newReadBudget(1, true))
	switch {
	case entries.olderErr != nil:
		r.renderLogError(id, entries.olderErr)
	case len(entries.entries) == 0 || format != "json" && format != "text":
		r.RenderProblem(http.StatusBadRequest, web.Problem{
			Heading: "This is not a link to an entry", Advice: "It needs at=CURSOR, and format=json or format=text.",
			Links: []web.Label{{Text: "Open the conversation", URL: r.getLogLink(id).With()}},
		})
	case format == "text" && entries.entries[0].isMessage:
		message := entries.entries[0].message
		text := chatformat.FormatHeading(message, time.UTC) + "\n" + chatformat.FormatText(message, 0)
		r.Send(http.StatusOK, "text/plain; charset=utf-8", []byte(text))
	default:
		r.SendJSON(entries.entries[0].raw)
	}
}

func (r request) renderLogError(id string, err error) {
	conversation := web.Label{Text: web.FormatLine(web.MaxLabelLength, id), URL: r.getLogLink(id).With()}
	problem := web.Problem{Links: []web.Label{r.IndexLabel()}, Breadcrumbs: []web.Label{conversation}}
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, agentstorage.ErrConflict):
		status = http.StatusConflict
		problem.Heading = "This link is out of date"
		problem.Advice = "The conversation was cleared, rewritten or replaced after the link was made."
		problem.Links = append([]web.Label{{Text: "Open the conversation", URL: conversation.URL}}, problem.Links...)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrInvalid):
		status = http.StatusNotFound
		problem.Heading = "There is no such conversation"
		problem.Advice = "A conversation appears with its first entry. If one is on its way, this page will show it."
		problem.Detail = id
	default:
		problem.Heading = "This conversation cannot be read"
		problem.Detail = describeError(err)
	}
	r.RenderProblem(status, problem)
}
