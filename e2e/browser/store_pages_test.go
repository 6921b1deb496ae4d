package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/agentstorage/agentstorage/itemstore"
)

func TestStore_KeyboardOnly(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.createItems("jobs", 1, itemstore.Draft{Type: "topic", Title: "Kelp forests"})
	f.createItems("jobs", 60, job)
	origin, _ := f.startServer()
	tab := f.openTab(origin + "/stores")
	tab.pressKeys("j\r")
	tab.waitForText("1–50 of 61")
	tab.pressKeys("p]")
	tab.waitForText("51–61 of 61")
	tab.waitForText("Paused")

	tab.pressKeys("/kelp")
	tab.waitUntil(`location.search === "?q=kelp" && $("mark")?.textContent === "Kelp"`)
	tab.pressKeys("\u001bj\r")
	tab.waitForText("Show in table")
	tab.requireTrue(fmt.Sprintf(`location.search === "?item=%s&q=kelp"`, id))
	tab.pressKeys("u")
	tab.waitUntil(`document.activeElement.closest("tr[aria-current]") && $("[name=q]").value === "kelp"`)

	tab.pressKeys("/\b\tt")
	tab.waitUntil(`location.search === "?type=topic" && !$("mark")`)
	f.createItems("jobs", 1, job)
	tab.pressKeys("\u001bp")
	tab.waitForText("62 items")
}

func TestStore_StatusTabKeepsTypedFilter(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.createItems("jobs", 2, itemstore.Draft{Status: "done", Tags: []string{"sea"}, Data: map[string]int{"score": 5}})
	f.createItems("jobs", 3, itemstore.Draft{Status: "done"})
	f.createItems("jobs", 4, job)
	origin, _ := f.startServer()
	const doneTab = `.tabs [data-key="=done"]`
	tab := f.openTab(origin + "/stores/jobs")
	tab.runActions(chromedp.Focus(chromedp.CSS("[name=tag]")))
	tab.pressKeys("sea")
	tab.runActions(chromedp.Click(chromedp.CSS(doneTab)))
	tab.waitUntil(`location.search === "?status=done&tag=sea" && $$("tbody tr").length === 2`)

	// A tap on a phone leaves the focus in the input.
	tab.runActions(chromedp.Navigate(origin+"/stores/jobs"), chromedp.Focus(chromedp.CSS("[name=where]")))
	tab.pressKeys("score>4")
	tab.runScript(fmt.Sprintf(`$(%q).click()`, doneTab))
	tab.waitUntil(`location.search === "?status=done&where=score%3E4" && $$("tbody tr").length === 2`)
}

// isUnclipped is a script function that reports whether the first line of a range is on screen and not clipped.
const isUnclipped = `((range) => { const r = range.getClientRects()[0];
	return [r.left + 1, r.right - 1].every((x) => range.startContainer.parentElement.contains(document.elementFromPoint(x, r.top + r.height / 2))); })`

// formatTextRange returns a script for the range of the first occurrence of text in the element at selector.
func formatTextRange(selector, text string) string {
	return fmt.Sprintf(`((root, text) => { const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
		while (walker.nextNode() && !walker.currentNode.data.includes(text));
		const start = walker.currentNode.data.indexOf(text);
		range.setStart(walker.currentNode, start); range.setEnd(walker.currentNode, start + text.length); return range; })($(%q), %q)`, selector, text)
}

func TestStore_RowTextIsVisibleAtEveryWidth(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.createItems("jobs", 1, itemstore.Draft{
		Status: "ready", Title: strings.Repeat("A long title ", 9), Tags: []string{"sea"}, Data: map[string]any{"notes": []string{strings.Repeat("word ", 30) + "kelp"}},
	})
	f.runCommand("call", "jobs", "store_claim", "--agent", "research-worker-2", `{"update": {"status": "in_progress"}, "lease": "1s"}`)
	const hebrewTitle = "הדוח של API נכשל שוב!"
	hebrewID := f.createItems("rtl", 1, itemstore.Draft{Title: hebrewTitle + strings.Repeat(" שלום", 150)})
	origin, _ := f.startServer()
	tab := f.openTab(origin + "/stores/jobs?q=kelp")
	tab.waitForText("expired")

	for _, width := range []int64{360, 768, 1100, 1280} {
		tab.runActions(chromedp.EmulateViewport(width, 700), chromedp.Navigate(origin+"/stores/jobs?q=kelp"))
		for _, text := range []string{"kelp", "research-worker-2", "expired", "just now"} {
			tab.requireTrue(isUnclipped + "(" + formatTextRange("td.summary", text) + ")")
		}
		for path, selectors := range map[string][]string{"": {".open"}, "?item=" + hebrewID: {"h1", "#breadcrumbs > :last-child"}} {
			tab.runActions(chromedp.Navigate(origin + "/stores/rtl" + path))
			for _, selector := range selectors {
				firstWord, laterWord := formatTextRange(selector, "הדוח"), formatTextRange(selector, "נכשל")
				tab.requireTrue(firstWord + ".getBoundingClientRect().left > " + laterWord + ".getBoundingClientRect().left")
				tab.requireTrue(isUnclipped + "(" + firstWord + ")")
				tab.requireTrue(fmt.Sprintf(`$(%q).offsetHeight < 100`, selector))
			}
		}
	}
}

func TestPages_StoredTextIsInertAndFitsPhone(t *testing.T) {
	t.Parallel()
	text := `"><img src=x onerror="window.hasRun=1"></script>` + strings.Repeat("W", 300)
	draft := itemstore.Draft{Type: text, Status: text, Title: text, Tags: []string{text}, Data: map[string]any{text: []string{text}}}
	storeName := strings.Repeat("w", 100)
	f := newFixture(t)
	draft.ParentID = f.createItems(storeName, 1, draft)
	draft.BlockedBy = []string{draft.ParentID}
	f.appendLines(formatMessage("user", text+"\n\n```\n"+text+"\n```\n\n| a |\n|-|\n|"+text+"|\n\n![a](http://127.0.0.1/a.png)"),
		fmt.Sprintf(`{"type":"function_call","call_id":"a","name":%q,"arguments":{%[1]q:%[1]q}}`, text), fmt.Sprintf(`{%q:1}`, text))
	origin, _ := f.startServer("--logs", "data")
	tab := f.openTab(origin + "/stores/" + storeName)
	f.createItems(storeName, 1, draft)
	tab.waitForText("2 items")
	const isInert = `!window.hasRun && !$("img") && document.body.textContent.includes("<img src=x")`
	tab.requireTrue(isInert)

	table := "/stores/" + storeName
	for _, width := range []int64{360, 800, 1280} {
		tab.runActions(chromedp.EmulateViewport(width, 700))
		for _, path := range []string{"/stores", table, table + "?item=" + draft.ParentID, "/logs", "/logs?q=onerror", "/logs/chat"} {
			tab.runActions(chromedp.Navigate(origin + path))
			tab.pressKeys("e")
			tab.waitUntil(isInert)
			tab.requireTrue(fmt.Sprintf(`%q && document.documentElement.scrollWidth <= innerWidth`, path))
		}
	}
}
