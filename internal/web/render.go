package web

import (
	"bytes"
	"net/http"
)

// A Header is the part of the page header that only authorized users see.
type Header struct {
	// Name is the first breadcrumb. It must not be empty.
	Name string
	// MockRun is the ID of the mock run that the pages show, if any.
	MockRun string
}

// A Page is a template's view, and what the layout shows around it.
type Page[View any] struct {
	Title       string
	Breadcrumbs []Label // after the header's name
	// CanonicalURL is the page with the parameters that took effect. The script
	// compares the filter form with it.
	CanonicalURL string
	View         View
}

// layoutView is the data of layout.html.
type layoutView[View any] struct {
	Page[View]
	Header   Header
	IndexURL string
	Sections []sectionLink
	ETag     string
}

type sectionLink struct {
	Label
	IsCurrent bool
}

// Render writes a page as the response.
func (r *Request) Render[View any](status int, template *Template[View], page Page[View]) {
	layout := layoutView[View]{
		Page: page, Header: r.header, IndexURL: r.IndexURL(), Sections: r.listJoinedSections(), ETag: r.writer.Header().Get("ETag"),
	}
	var body bytes.Buffer
	if err := template.getParsed().Execute(&body, layout); err != nil {
		r.site.options.Logger.ErrorContext(r.Context(), "cannot render a page", "error", err)
		http.Error(r.writer, "The page could not be rendered.", http.StatusInternalServerError)
		return
	}
	r.Send(status, "text/html; charset=utf-8", body.Bytes())
}

// A Problem is a page that describes an error and links to the next steps.
type Problem struct {
	Heading, Advice string
	// Detail is an error message or a value, shown verbatim.
	Detail      string
	Suggestions []Label
	Links       []Label
	Breadcrumbs []Label
}

// RenderProblem writes problem as the response. It has no ETag, so an open page
// retries until the problem is gone.
func (r *Request) RenderProblem(status int, problem Problem) {
	r.writer.Header().Del("ETag")
	r.Render(status, r.site.section.problemTemplate, Page[Problem]{Title: problem.Heading, Breadcrumbs: problem.Breadcrumbs, View: problem})
}
