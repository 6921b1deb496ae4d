// Package webtest requests and inspects the pages of both browsers in tests.
package webtest

import (
	"fmt"
	"html"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Client sends requests straight to a handler.
type Client struct {
	testing.TB
	Handler http.Handler
}

// NewRequest returns a request as a browser on the same machine sends it.
func NewRequest(method, target, body string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Host, r.RemoteAddr = "127.0.0.1:12233", "127.0.0.1:50000"
	return r
}

// Send returns the response to r.
func (c *Client) Send(r *http.Request) Page {
	recorder := httptest.NewRecorder()
	c.Handler.ServeHTTP(recorder, r)
	return Page{recorder, r, c}
}

// Get returns the page at target, with any status.
func (c *Client) Get(target string) Page { return c.Send(NewRequest(http.MethodGet, target, "")) }

// RequireStatus returns the page at target, which must have that status.
func (c *Client) RequireStatus(status int, target string) Page {
	c.Helper()
	page := c.Get(target)
	if page.Code != status {
		require.Equal(c, status, page.Code, "%s: %.500s", target, page.Text())
	}
	return page
}

// RequireOK returns the page at target, which must have status 200.
func (c *Client) RequireOK(target string) Page {
	c.Helper()
	return c.RequireStatus(http.StatusOK, target)
}

// A Page is a response and its request.
type Page struct {
	*httptest.ResponseRecorder
	Request *http.Request
	client  *Client
}

var (
	// TagPattern matches any HTML tag.
	TagPattern    = regexp.MustCompile(`<[^>]*>`)
	anchorPattern = regexp.MustCompile(`(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>`)
	rowKeyPattern = regexp.MustCompile(`<tr data-key="([^"]*)"`)
)

// Markup returns the page's body without its script.
func (p Page) Markup() string {
	_, body, _ := strings.Cut(p.Body.String(), "</head>")
	body, _, _ = strings.Cut(body, "<footer")
	return body
}

// Text returns the visible text, with a space for each tag.
func (p Page) Text() string { return extractText(p.Markup()) }

func extractText(markup string) string {
	return html.UnescapeString(strings.Join(strings.Fields(TagPattern.ReplaceAllString(markup, " ")), " "))
}

// FindAll returns the first group of each match of pattern in the markup, unescaped.
func (p Page) FindAll(pattern *regexp.Regexp) []string {
	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(p.Markup(), -1) {
		groups = append(groups, html.UnescapeString(match[1]))
	}
	return groups
}

// RowKeys returns the keys of the table's rows.
func (p Page) RowKeys() []string { return p.FindAll(rowKeyPattern) }

// ResolveURL returns the target of a relative link.
func (p Page) ResolveURL(href string) string {
	p.client.Helper()
	resolved, err := p.Request.URL.Parse(href)
	require.NoError(p.client, err)
	return resolved.String()
}

// FindLink returns the target of the first link whose text starts with prefix, or "".
func (p Page) FindLink(prefix string) string {
	for _, match := range anchorPattern.FindAllStringSubmatch(p.Markup(), -1) {
		if strings.HasPrefix(extractText(match[2]), prefix) {
			return p.ResolveURL(html.UnescapeString(match[1]))
		}
	}
	return ""
}

// FollowLink opens the first link whose text starts with prefix.
func (p Page) FollowLink(prefix string) Page {
	p.client.Helper()
	target := p.FindLink(prefix)
	if target == "" {
		require.Fail(p.client, "no such link", "%q in %.2000s", prefix, p.Text())
	}
	return p.client.RequireOK(target)
}

// Poll repeats the request with the page's ETag, as an open page does.
func (p Page) Poll() Page {
	r := NewRequest(http.MethodGet, p.Request.RequestURI, "")
	r.Header.Set("If-None-Match", p.Header().Get("ETag"))
	return p.client.Send(r)
}

// RequireText requires the page to show each of texts.
func (p Page) RequireText(texts ...string) Page {
	p.client.Helper()
	actual := p.Text()
	for _, text := range texts {
		require.True(p.client, strings.Contains(actual, text), "%q is not in %.3000s", text, actual)
	}
	return p
}

// SnapshotFiles returns the time and content of everything under root, by path.
func SnapshotFiles(t testing.TB, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		content, _ := os.ReadFile(path) // a directory has none
		files[path] = fmt.Sprint(info.ModTime(), string(content))
		return nil
	})
	require.NoError(t, err)
	return files
}
