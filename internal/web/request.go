package web

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"
)

// etagLifetime bounds how long a page is current while its data is unchanged,
// since relative times and lease expiries depend on the clock.
const etagLifetime = 10 * time.Second

// A Request is one request and its response.
type Request struct {
	Query url.Values
	// Now is the time that the page is rendered for.
	Now time.Time

	site   *Site
	writer http.ResponseWriter
	http   *http.Request
	// rootURL is the relative URL from the page to the handler's mount point.
	rootURL string
	header  Header // zero until the request is authorized
}

func newRequest(site *Site, w http.ResponseWriter, r *http.Request) *Request {
	return &Request{Query: r.URL.Query(), Now: site.options.Now(), site: site, writer: w, http: r, rootURL: computeRootURL(r)}
}

// Context returns the context of the HTTP request.
func (r *Request) Context() context.Context { return r.http.Context() }

// Subpath returns the unescaped path after the section's own and its slash.
func (r *Request) Subpath() string {
	_, subpath, _ := strings.Cut(strings.TrimLeft(r.http.URL.Path, "/"), "/")
	return subpath
}

// IndexURL returns the relative URL of the section's first page.
func (r *Request) IndexURL() string { return r.rootURL + r.site.section.path }

// IndexLabel returns a link to the section's first page.
func (r *Request) IndexLabel() Label { return Label{Text: r.site.section.indexText, URL: r.IndexURL()} }

// CheckNotModified sets the ETag of a page whose content is determined by state.
// If the client has that version, it responds with 304 and reports true.
func (r *Request) CheckNotModified(state ...string) bool {
	period := r.Now.Truncate(etagLifetime).Unix()
	etag := `W/"` + hashText(fmt.Sprintf("%s %d %q", r.site.instanceID, period, state))[:22] + `"`
	r.writer.Header().Set("ETag", etag)
	if r.http.Header.Get("If-None-Match") != etag {
		return false
	}
	r.writer.WriteHeader(http.StatusNotModified)
	return true
}

// Send writes a complete response.
func (r *Request) Send(status int, contentType string, body []byte) {
	r.writer.Header().Set("Content-Type", contentType)
	r.writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	r.writer.WriteHeader(status)
	_, _ = r.writer.Write(body) // fails only if the client has disconnected
}

// SendJSON writes JSON text and a newline.
func (r *Request) SendJSON(text []byte) {
	r.Send(http.StatusOK, "application/json; charset=utf-8", append(text[:len(text):len(text)], '\n'))
}

// redirect differs from http.Redirect in that the URL stays relative.
func (r *Request) redirect(relativeURL string) {
	r.writer.Header().Set("Location", relativeURL)
	r.writer.WriteHeader(http.StatusSeeOther)
}

func (r *Request) setSecurityHeaders() {
	header := r.writer.Header()
	header.Set("Content-Security-Policy", r.site.section.getAssets().securityPolicy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

func computeRootURL(r *http.Request) string {
	remainingPath := r.URL.EscapedPath()
	if remainingPath != "" {
		return "./" + strings.Repeat("../", strings.Count(strings.TrimPrefix(remainingPath, "/"), "/"))
	}
	// http.StripPrefix removed the whole path. Without a trailing slash, the
	// browser resolves links against the prefix's parent.
	original, err := url.ParseRequestURI(r.RequestURI)
	if err != nil || original.Path == "" || strings.HasSuffix(original.Path, "/") {
		return "./"
	}
	return "./" + path.Base(original.EscapedPath()) + "/"
}

func hashText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
