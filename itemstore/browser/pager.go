package browser

import (
	"net/url"
	"strconv"

	"github.com/agentstorage/agentstorage/internal/web"
)

const pageSize = 50

// A pager is the position of one page in a list. From, To and Page count from 1.
type pager struct {
	From, To, Total, Page, PageCount        int
	FirstURL, PreviousURL, NextURL, LastURL string
}

// parsePageNumber returns the requested page, from 1.
func parsePageNumber(query url.Values) int {
	page, _ := strconv.ParseInt(query.Get("page"), 10, 24) // 0 or the nearest value in range, if invalid
	return max(int(page), 1)
}

// formatPageNumber returns the page parameter, which the first page omits.
func formatPageNumber(page int) string {
	if page <= 1 {
		return ""
	}
	return strconv.Itoa(page)
}

func newPager(list web.Link, page, total int) pager {
	p := pager{Total: total, PageCount: max((total+pageSize-1)/pageSize, 1)}
	p.Page = min(page, p.PageCount)
	p.From = (p.Page-1)*pageSize + 1
	p.To = min(p.Page*pageSize, total)
	if p.Page > 1 {
		p.FirstURL = list.With()
		p.PreviousURL = list.With("page", formatPageNumber(p.Page-1))
	}
	if p.Page < p.PageCount {
		p.NextURL = list.With("page", formatPageNumber(p.Page+1))
		p.LastURL = list.With("page", formatPageNumber(p.PageCount))
	}
	return p
}
