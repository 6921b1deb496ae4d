package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/webaccess"
)

const (
	maxFormSize = 64 << 10
	// signInFailedParam marks the page that a rejected token redirects to.
	signInFailedParam = "signInFailed"
)

type signInView struct {
	// ActionURL is the section's index. A cookie that is set there without a Path
	// covers exactly the prefix that the browser sees, behind any proxy.
	ActionURL string
	// Next is the requested page, relative to the handler's root.
	Next      string
	HasFailed bool
}

// checkToken reports whether the request has the token or its cookie. If not, it
// serves the sign-in form or handles that form's submission.
func (r *Request) checkToken(token string) bool {
	cookie := &http.Cookie{
		// All ports of a host share cookies, so the name depends on the token.
		Name:     "agentstorage-" + hashText("name " + token)[:8],
		Value:    hashText("cookie " + token),
		HttpOnly: true,
		Secure:   r.http.TLS != nil || r.http.Header.Get("X-Forwarded-Proto") == "https",
		SameSite: http.SameSiteLaxMode,
	}
	if r.http.Method == http.MethodPost {
		r.handleSignIn(token, cookie)
		return false
	}
	hasCookie := slices.ContainsFunc(r.http.CookiesNamed(cookie.Name), func(received *http.Cookie) bool {
		return webaccess.EqualSecrets(received.Value, cookie.Value)
	})
	if hasCookie || webaccess.EqualSecrets(webaccess.GetBearerToken(r.http), token) {
		return true
	}

	requested := Link{Path: strings.TrimPrefix(r.http.URL.EscapedPath(), "/"), Params: r.Query}
	view := signInView{
		ActionURL: r.IndexURL(),
		Next:      requested.With("token", "", signInFailedParam, ""),
		HasFailed: r.Query.Has(signInFailedParam),
	}
	r.writer.Header().Set("WWW-Authenticate", `Bearer realm="agentstorage"`)
	r.Render(http.StatusUnauthorized, r.site.section.signInTemplate, Page[signInView]{Title: "Sign in", View: view})
	return false
}

// handleSignIn always redirects. A POST in the history would make Back an error.
func (r *Request) handleSignIn(token string, cookie *http.Cookie) {
	r.http.Body = http.MaxBytesReader(r.writer, r.http.Body, maxFormSize)
	// rootURL starts with "./", so no value of next leads to another origin.
	path, query, _ := strings.Cut(r.http.PostFormValue("next"), "?")
	params, _ := url.ParseQuery(query) // a malformed parameter is dropped
	next := Link{Path: r.rootURL + strings.TrimLeft(path, `/\`), Params: params}

	if !webaccess.EqualSecrets(strings.TrimSpace(r.http.PostFormValue("token")), token) {
		r.redirect(next.With(signInFailedParam, "1"))
		return
	}
	http.SetCookie(r.writer, cookie)
	r.redirect(next.With())
}
