package browser

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

func TestStore_ToolURLOpensRowAndShowsClaim(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"json", "jsonl"} {
		t.Run(backend, func(t *testing.T) {
			f := newFixture(t)
			origin, _ := f.startServer()
			var result struct{ ID, URL string }
			require.NoError(t, json.Unmarshal(f.runCommand("call", "team/content", "store_create", "--backend", backend, "--browser", origin,
				`{"type": "topic", "status": "pending", "title": "Kelp forests"}`), &result))
			f.createItems("team/content", 140, job)

			tab := f.openTab(result.URL)
			tab.waitForText("101–141 of 141")
			tab.requireTrue(fmt.Sprintf(`$("tr[aria-current]").dataset.key === %q`, result.ID))
			tab.requireTrue(`(({top, bottom}) => scrollY > 0 && top > 0 && bottom < innerHeight)($("tr[aria-current]").getBoundingClientRect())`)
			tab.requireTrue(`getComputedStyle($("tr[aria-current]")).backgroundColor !== getComputedStyle($("tbody tr")).backgroundColor`)

			tab.runScript(`window.isSameLoad = true`)
			f.runCommand("call", "team/content", "store_claim", "--agent", "writer",
				`{"status": "pending", "update": {"status": "in_progress"}, "lease": "15m"}`)
			tab.waitUntil(`/in_progress[^]*writer/.test($("tr[aria-current]").innerText)`)
			tab.requireTrue(`window.isSameLoad`)
		})
	}
}

func TestStore_UpdatesKeepScrollFocusAndTyping(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.createItems("jobs", 40, job)
	origin, _ := f.startServer()
	tab := f.openTab(origin + "/stores/jobs")

	tab.runActions(chromedp.Focus(chromedp.CSS("[name=where]")))
	tab.pressKeys("stage=rev")
	f.createItems("jobs", 1, itemstore.Draft{Type: "topic", Status: "new"})
	tab.waitForText("41 items")
	tab.requireTrue(`document.activeElement.name === "where" && document.activeElement.value === "stage=rev" && document.activeElement.selectionStart === 9`)
	tab.pressKeys(strings.Repeat("\b", 9))

	tab.runScript(`window.link = $$(".open")[22]; link.focus(); scrollTo(0, 500);
		getSelection().selectAllChildren(link); window.offset = link.getBoundingClientRect().top`)
	f.createItems("jobs", 5, job)
	tab.waitForText("46 items")
	tab.requireTrue(`document.activeElement === link && getSelection().toString() === "Tide pools"`)
	tab.requireTrue(`Math.abs(link.getBoundingClientRect().top - offset) <= 1`)
}

func TestStore_MoreWindowsThanConnections(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.createItems("jobs", 1, job)
	origin, _ := f.startServer()
	var tabs []tab
	for i := range 8 {
		tabs = append(tabs, f.openTab(origin+[]string{"/stores", "/stores/jobs", "/stores/jobs?item=" + id}[i%3]))
	}
	f.runCommand("call", "jobs", "store_claim", `{"update": {"status": "in_progress"}}`)
	for _, tab := range tabs {
		tab.waitForText("in_progress")
	}
}

// This test is not parallel, so that no other takes its port while the server is down.
func TestStore_PageRecoversFromCorruptionAndRestart(t *testing.T) {
	f := newFixture(t)
	origin, stop := f.startServer()
	tab := f.openTab(origin + "/stores/jobs")
	tab.waitForText("no store named")
	tab.runScript(`window.isSameLoad = true`)
	f.createItems("jobs", 1, job)
	tab.waitForText("Tide pools")

	path := filepath.Join(f.root, ".agentuse", "store", "jobs", "items.json")
	original, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, original[:40], 0o600))
	tab.waitForText("This store is corrupt")
	require.NoError(t, os.WriteFile(path, original, 0o600))
	tab.waitForText("Tide pools")

	stop()
	tab.waitForText("Offline")
	f.createItems("jobs", 1, job)
	f.startServer("--addr", strings.TrimPrefix(origin, "http://"))
	tab.waitForText("2 items")
	tab.requireTrue(`window.isSameLoad && $("#live").textContent === "Live"`)
}
