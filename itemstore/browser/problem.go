package browser

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

const maxSuggestions = 5

func (r request) renderStoreError(name string, err error) {
	status := http.StatusInternalServerError
	problem := web.Problem{
		Heading: "This store cannot be read", Advice: "This page will show it as soon as it can be.", Detail: err.Error(),
		Links: []web.Label{r.IndexLabel()}, Breadcrumbs: []web.Label{r.getStoreLabel(name)},
	}
	switch {
	case errors.Is(err, project.ErrNoStore):
		r.renderMissingStore(name, "")
		return
	case errors.Is(err, agentstorage.ErrCorrupt):
		problem.Heading = "This store is corrupt"
		problem.Advice = "Nothing has been changed. Repair or restore it, and this page will show it again."
	case errors.Is(err, itemstore.ErrInvalid):
		r.renderMissingStore(name, err.Error())
		return
	case errors.Is(err, errLoading):
		status = http.StatusServiceUnavailable
		problem.Heading = "This store is still loading"
		problem.Detail = ""
	}
	r.RenderProblem(status, problem)
}

func (r request) renderMissingStore(name, detail string) {
	problem := web.Problem{
		Heading: "There is no store named “" + web.FormatLine(web.MaxLabelLength, name) + "”",
		Advice:  "A store appears with its first item. If one is on its way, this page will show it.",
		Detail:  detail,
		Links:   []web.Label{r.IndexLabel()},
	}
	stores, _ := r.listStores() // suggestions are optional
	similarities := make(map[string]float64, len(stores))
	for _, store := range stores {
		similarities[store.Name] = computeSimilarity(web.Truncate(web.MaxLineLength, name), store.Name)
	}
	slices.SortStableFunc(stores, func(a, b project.Info) int { return cmp.Compare(similarities[b.Name], similarities[a.Name]) })
	for _, store := range stores[:min(len(stores), maxSuggestions)] {
		problem.Suggestions = append(problem.Suggestions, r.getStoreLabel(store.Name))
	}
	r.RenderProblem(http.StatusNotFound, problem)
}

// computeSimilarity returns the bigrams of a that b contains, divided by their total length.
func computeSimilarity(a, b string) float64 {
	a, b = " "+strings.ToLower(a)+" ", " "+strings.ToLower(b)+" "
	sharedCount := 0
	for i := range len(a) - 1 {
		if strings.Contains(b, a[i:i+2]) {
			sharedCount++
		}
	}
	return float64(sharedCount) / float64(len(a)+len(b))
}

func (r request) renderMissingItem(storeName, id string) {
	store := r.getStoreLabel(storeName)
	r.RenderProblem(http.StatusNotFound, web.Problem{
		Heading: "“" + store.Text + "” has no such item",
		Advice:  "It may have been deleted, or be in another store.",
		Detail:  id,
		Links: []web.Label{
			{Text: "Open " + store.Text, URL: store.URL},
			{Text: "Search it for this text", URL: r.getStoreLink(storeName).With("q", id)},
			r.IndexLabel(),
		},
		Breadcrumbs: []web.Label{store},
	})
}
