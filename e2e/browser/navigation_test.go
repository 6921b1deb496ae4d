package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runWithAndWithoutCache runs test with the back/forward cache on and off.
func runWithAndWithoutCache(t *testing.T, test func(f *fixture, isCacheEnabled bool)) {
	for name, isCacheEnabled := range map[string]bool{"cache": true, "no cache": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, chromedp.Flag("disable-back-forward-cache", !isCacheEnabled)), isCacheEnabled)
		})
	}
}

// openUnpolledTab opens a page that has made no poll when the test leaves it.
// Chromium does not cache a page that has fetched a no-store response.
func openUnpolledTab(f *fixture, origin, path string) tab {
	tab := f.openTab(origin + "/stores")
	tab.pressKeys("p")
	tab.runActions(chromedp.Navigate(origin + path))
	tab.runScript(`window.isSameLoad = true`)
	return tab
}

func TestBack_RestoresRowAndFocusAfterNewItems(t *testing.T) {
	t.Parallel()
	runWithAndWithoutCache(t, func(f *fixture, isCacheEnabled bool) {
		f.createItems("jobs", 140, job)
		origin, _ := f.startServer()
		tab := openUnpolledTab(f, origin, "/stores/jobs?page=2&type=job")
		tab.runScript(`const row = $$("tbody tr")[30]; row.scrollIntoView({block: "center"}); row.querySelector(".open").focus();
			sessionStorage.rowKey = row.dataset.key; sessionStorage.offset = row.getBoundingClientRect().top`)
		tab.pressKeys("\r")
		tab.waitForText("Show in table")
		tab.pressKeys("p")
		f.createItems("jobs", 45, job)

		tab.runScript(`history.back()`)
		tab.waitForText("101–150 of 185")
		tab.waitUntil(`document.activeElement.closest("tr")?.dataset.key === sessionStorage.rowKey`)
		tab.requireTrue(`Math.abs(document.activeElement.closest("tr").getBoundingClientRect().top - sessionStorage.offset) <= 1`)
		tab.requireTrue(fmt.Sprintf(`location.search === "?page=3&type=job" && Boolean(window.isSameLoad) === %t`, isCacheEnabled))
		f.createItems("jobs", 1, job)
		tab.waitForText("186 items")
	})
}

func TestBack_RestoresConversationPosition(t *testing.T) {
	t.Parallel()
	runWithAndWithoutCache(t, func(f *fixture, isCacheEnabled bool) {
		f.appendLines(generateMessages(0, 200)...)
		origin, _ := f.startServer("--logs", "data")
		tab := openUnpolledTab(f, origin, "/logs/chat")
		const entry = `$$(".entry").find((entry) => entry.innerText.endsWith("m180"))`
		tab.runScript(entry + `.scrollIntoView({block: "center"}); ` + entry + `.focus({preventScroll: true});
			sessionStorage.offset = ` + entry + `.getBoundingClientRect().top`)
		tab.pressKeys("u")
		tab.waitUntil(`$("table.logs")`)
		tab.pressKeys("p")
		f.appendLines(generateMessages(200, 300)...)

		tab.runScript(`history.back()`)
		tab.waitUntil(`document.activeElement === ` + entry)
		tab.requireTrue(`Math.abs(document.activeElement.getBoundingClientRect().top - sessionStorage.offset) <= 1`)
		tab.requireTrue(fmt.Sprintf(`Boolean(window.isSameLoad) === %t`, isCacheEnabled))
	})
}

func TestSignIn_BehindTLSProxyUnderPrefix(t *testing.T) {
	t.Parallel()
	const token = "correct-horse-battery"
	f := newFixture(t, chromedp.Flag("ignore-certificate-errors", true))
	id := f.createItems("team/jobs", 1, job)
	f.appendLines(formatMessage("user", "Hello"))
	origin, _ := f.startServer("--logs", "data", "--token", token)
	backend, err := url.Parse(origin)
	require.NoError(t, err)

	// The proxy strips its prefix, so the server never sees it.
	mux := http.NewServeMux()
	mux.Handle("/ops/agents/", http.StripPrefix("/ops/agents", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		assert.NotContains(t, fmt.Sprint(r.In.URL, r.In.Header), token, "an access log would have the token")
		assert.Empty(t, r.In.Referer())
		r.SetURL(backend)
		r.SetXForwarded()
	}}))
	var hasLeakedCookie atomic.Bool
	mux.HandleFunc("/ops/other", func(w http.ResponseWriter, r *http.Request) {
		hasLeakedCookie.Store(len(r.Cookies()) > 0)
		fmt.Fprint(w, "another application")
	})
	proxy := httptest.NewTLSServer(mux)
	defer proxy.Close()

	pageURL := proxy.URL + "/ops/agents/stores/team%2Fjobs?highlight=" + id
	tab := f.openTab(pageURL)
	tab.waitUntil(`document.activeElement.name === "token"`)
	tab.pressKeys(strings.ToUpper(token) + "\r")
	tab.waitUntil(`$("[role=alert]") && document.activeElement.name === "token"`)
	tab.pressKeys(token + "\r")
	tab.waitUntil(`$("tr[aria-current]")`)
	tab.requireTrue(fmt.Sprintf(`location.href === %q && document.cookie === ""`, pageURL))
	tab.runScript(`history.back()`)
	tab.waitUntil(`location.search.includes("signInFailed") && $("tr[aria-current]")`)

	f.createItems("team/jobs", 1, job)
	tab.waitForText("2 items")
	tab.runActions(chromedp.Click(chromedp.CSS("td.time")))
	tab.waitForText("Show in table")
	tab.runActions(chromedp.Click(chromedp.CSS(".sections a:not([aria-current])")))
	tab.waitUntil(`$("table.logs")`)
	tab.pressKeys("j\r")
	tab.waitUntil(`location.pathname === "/ops/agents/logs/chat"`)
	f.appendLines(formatMessage("assistant", "Through the proxy"))
	tab.waitForText("Through the proxy")

	tab.runActions(chromedp.Navigate(proxy.URL + "/ops/other"))
	tab.waitForText("another application")
	assert.False(t, hasLeakedCookie.Load())
}
