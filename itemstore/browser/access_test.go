package browser_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/browser"
)

const token = "correct-horse-battery"

// newRemoteRequest returns a request as a server on 192.0.2.1 would get it from another machine.
func newRemoteRequest(method, target, body string) *http.Request {
	r := webtest.NewRequest(method, target, body)
	r.Host, r.RemoteAddr = "192.0.2.1:12233", "192.0.2.9:50000"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 12233}
	return r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local))
}

// requireRejected requires a response with that status that reveals nothing of the project.
func requireRejected(t *testing.T, status int, page webtest.Page) {
	t.Helper()
	require.Equal(t, status, page.Code)
	for _, secret := range []string{"newsroom", "Tide pools", token} {
		require.NotContains(t, page.Body.String(), secret)
	}
}

func TestAccess_RejectsForeignHost(t *testing.T) {
	f := newFixture(t)
	f.openStore("jobs", "", job)
	get := func(host string) webtest.Page {
		r := webtest.NewRequest(http.MethodGet, "/stores/jobs", "")
		r.Host = host
		return f.Send(r)
	}
	for _, host := range []string{"127.0.0.1:12233", "127.0.0.1", "localhost:8080", "LocalHost.", "[::1]:12233", "[::1]"} {
		assert.Equal(t, http.StatusOK, get(host).Code, host)
	}
	for _, host := range []string{"", "example.com", "localhost.example.com:12233", "127.0.0.1.example.com", "0.0.0.0:12233", "192.0.2.1"} {
		requireRejected(t, http.StatusForbidden, get(host))
	}
}

func TestAccess_DefaultIsLocalOnly(t *testing.T) {
	f := newFixture(t)
	f.openStore("jobs", "", job)
	r := newRemoteRequest(http.MethodGet, "/stores/jobs", "")
	requireRejected(t, http.StatusForbidden, f.Send(r).RequireText("only its own machine"))
	r.Host = "localhost"
	requireRejected(t, http.StatusForbidden, f.Send(r))

	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"} {
		r := webtest.NewRequest(http.MethodGet, "/stores/jobs", "")
		r.Header.Set(header, "192.0.2.9")
		requireRejected(t, http.StatusForbidden, f.Send(r))
	}
}

func TestAccess_Token(t *testing.T) {
	var log bytes.Buffer
	f := newFixture(t, browser.Token(token), browser.Hosts("Stores.Example.com"),
		browser.Logger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	_, ids := f.openStore("team/jobs", "", job)
	target := "/stores/team%2Fjobs?highlight=" + ids[0]

	requireRejected(t, http.StatusUnauthorized, f.Send(webtest.NewRequest(http.MethodGet, target, "")).RequireText("Sign in"))
	requireRejected(t, http.StatusUnauthorized, f.Send(newRemoteRequest(http.MethodGet, target+"&token="+token, "")))
	next := "&next=" + url.QueryEscape(target[1:])
	for _, body := range []string{next, "token=guess" + next} {
		rejected := f.Send(newRemoteRequest(http.MethodPost, "/stores?token="+token, body))
		requireRejected(t, http.StatusSeeOther, rejected)
		assert.Empty(t, rejected.Header().Get("Set-Cookie"))
		requireRejected(t, http.StatusUnauthorized, f.Send(newRemoteRequest(http.MethodGet, rejected.ResolveURL(rejected.Header().Get("Location")), "")).RequireText("not the token"))
	}

	r := newRemoteRequest(http.MethodGet, target, "")
	r.Header.Set("Authorization", "Bearer "+token+"x")
	requireRejected(t, http.StatusUnauthorized, f.Send(r))
	r.Header.Set("Authorization", "Bearer "+token)
	f.Send(r).RequireText("Tide pools")
	r.Host = "stores.example.com:443"
	f.Send(r).RequireText("Tide pools")
	r.Host = "example.com"
	requireRejected(t, http.StatusForbidden, f.Send(r))

	accepted := f.Send(newRemoteRequest(http.MethodPost, "/stores", "token=+"+token+"%0A"+next))
	require.Equal(t, http.StatusSeeOther, accepted.Code)
	assert.Equal(t, target, accepted.ResolveURL(accepted.Header().Get("Location")))
	cookie, err := http.ParseSetCookie(accepted.Header().Get("Set-Cookie"))
	require.NoError(t, err)
	assert.True(t, cookie.HttpOnly)
	assert.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	assert.NotContains(t, cookie.String(), token)

	r = newRemoteRequest(http.MethodGet, target, "")
	r.AddCookie(cookie)
	assert.NotContains(t, f.Send(r).RequireText("Tide pools").Body.String(), token)
	assert.NotContains(t, log.String(), token)

	f.startHandler(browser.Token(token + "-renewed"))
	requireRejected(t, http.StatusUnauthorized, f.Send(r))
}

func TestSignIn_UnderPrefix(t *testing.T) {
	f := newFixture(t, browser.Token(token))
	f.Handler = http.StripPrefix("/ops/agents", f.Handler)
	r := newRemoteRequest(http.MethodPost, "/ops/agents/stores", "next=//stores&token="+token)
	r.TLS = &tls.ConnectionState{}
	accepted := f.Send(r)
	cookie, err := http.ParseSetCookie(accepted.Header().Get("Set-Cookie"))
	require.NoError(t, err)
	assert.Empty(t, cookie.Path, "the browser uses the directory of the URL")
	assert.True(t, cookie.Secure)
	assert.Equal(t, "/ops/agents/stores", accepted.ResolveURL(accepted.Header().Get("Location")))
}

func TestAccess_Authorize(t *testing.T) {
	f := newFixture(t, browser.Authorize(func(r *http.Request) bool { return r.Header.Get("Role") == "admin" }))
	f.openStore("jobs", "", job)
	requireRejected(t, http.StatusForbidden, f.Send(webtest.NewRequest(http.MethodGet, "/stores/jobs", "")))
	r := newRemoteRequest(http.MethodGet, "/stores/jobs", "")
	r.Header.Set("Role", "admin")
	f.Send(r).RequireText("Tide pools")
	r.Host = "example.com"
	requireRejected(t, http.StatusForbidden, f.Send(r))
}

func TestHandler_SetsSecurityHeaders(t *testing.T) {
	f := newFixture(t)
	_, ids := f.openStore("jobs", "", job)
	pages := []webtest.Page{f.Send(newRemoteRequest(http.MethodGet, "/stores", ""))}
	for _, target := range []string{"/", "/stores", "/stores/jobs", "/stores/nope", "/stores/jobs?format=json&item=" + ids[0]} {
		pages = append(pages, f.Send(webtest.NewRequest(http.MethodGet, target, "")))
	}
	for _, p := range pages {
		policy := p.Header().Get("Content-Security-Policy")
		assert.Contains(t, policy, "default-src 'none'")
		assert.Contains(t, policy, "frame-ancestors 'none'")
		assert.NotContains(t, policy, "unsafe")
		assert.Equal(t, "no-referrer", p.Header().Get("Referrer-Policy"))
		assert.Equal(t, "nosniff", p.Header().Get("X-Content-Type-Options"))
		assert.Equal(t, "no-store", p.Header().Get("Cache-Control"))
	}
}

func TestNew_InvalidOptions(t *testing.T) {
	all := browser.Authorize(func(*http.Request) bool { return true })
	for name, opts := range map[string][]browser.Option{
		"empty token":     {browser.Token("")},
		"short token":     {browser.Token("hunter2")},
		"spaced token":    {browser.Token(token + " x")},
		"nil authorizer":  {browser.Authorize(nil)},
		"both":            {browser.Token(token), all},
		"unguarded hosts": {browser.Hosts("example.com")},
		"URL for a host":  {all, browser.Hosts("https://example.com")},
		"empty host":      {all, browser.Hosts("")},
		"no done status":  {browser.DoneStatuses()},
		"nil clock":       {browser.Clock(nil)},
		"nil logger":      {browser.Logger(nil)},
	} {
		_, err := browser.New(t.TempDir(), opts...)
		require.ErrorIs(t, err, itemstore.ErrInvalid, name)
		assert.NotContains(t, err.Error(), token)
	}
}
