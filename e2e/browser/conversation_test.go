package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

func formatMessage(role, text string) string {
	return fmt.Sprintf(`{"role":%q,"content":%q}`, role, text)
}

// generateMessages returns messages with the texts "m<start>" up to, but not including, "m<end>".
func generateMessages(start, end int) (lines []string) {
	for i := start; i < end; i++ {
		lines = append(lines, formatMessage([]string{"user", "assistant"}[i%2], fmt.Sprint("m", i)))
	}
	return lines
}

// formatHasMessages returns a script that reports whether the page has exactly those of generateMessages(start, end).
func formatHasMessages(start, end int) string {
	return fmt.Sprintf(`((texts) => texts.length === %d && texts.every((p, i) => p.textContent === "m" + (%d + i)))($$(".markdown p"))`, end-start, start)
}

const isAtBottom = `scrollY > 0 && document.documentElement.scrollHeight - innerHeight - scrollY <= 1`

func TestConversation_QuickstartUpdatesLive(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.newProcess("quickstart").Run())
	origin, _ := f.startServer("--logs", "data")
	tab := f.openTab(origin)
	tab.waitForText("What time is it?")
	tab.pressKeys("j\r")
	tab.waitUntil(`$$(".entry").length === 2 && $(".assistant .markdown").innerText.startsWith("It is ")`)
	tab.runScript(`window.isSameLoad = true`)
	require.NoError(t, f.newProcess("quickstart").Run())
	tab.waitUntil(`$$(".entry").length === 4 && window.isSameLoad`)
}

func TestConversation_ScrollsBackAndFollows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const call, result = `{"type":"function_call","call_id":"%s","name":"shell","arguments":"{}"}`,
		`{"type":"function_call_output","call_id":"%s","output":"disk full","status":"failed"}`
	f.appendLines(fmt.Sprintf(call, "old"))
	f.appendLines(generateMessages(0, 250)...)
	f.appendLines(fmt.Sprintf(result, "old"), fmt.Sprintf(call, "new"))
	origin, _ := f.startServer("--logs", "data")
	tab := f.openTab(origin + "/logs/chat")
	tab.waitUntil(isAtBottom + ` && $$(".entry").length < 100`)

	f.appendLines(append(generateMessages(250, 255), fmt.Sprintf(result, "new"))...)
	tab.waitForText("m254")
	tab.requireTrue(isAtBottom + ` && !$('[data-call]') && $$(".tool .call + .result.failed").length === 1`)

	tab.runScript(`scrollTo(0, 300); window.anchor = $$(".entry")[6]; window.offset = anchor.getBoundingClientRect().top`)
	tab.waitUntil(`$$(".entry").length > 100`)
	tab.requireTrue(`Math.abs(anchor.getBoundingClientRect().top - offset) <= 1`)
	tab.waitUntil(`(scrollTo(0, 0), $(".introduction"))`)
	tab.requireTrue(formatHasMessages(0, 255) + ` && $$(".tool").length === 2 && $(".entry .outcome").textContent === "error"`)

	f.appendLines(generateMessages(255, 256)...)
	tab.waitUntil(`!$("#unread").hidden && scrollY < 10000`)
	tab.runActions(chromedp.Click(chromedp.CSS("#unread")))
	tab.waitUntil(isAtBottom + ` && $("#unread").hidden && ` + formatHasMessages(0, 256))

	f.appendLines(generateMessages(256, 600)...)
	tab.waitUntil(isAtBottom + ` && $$(".markdown p").at(-1).textContent === "m599"`)
}

func TestConversation_SearchByKeyboard(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.appendLines(generateMessages(0, 100)...)
	f.appendLines(`{"type":"function_call","call_id":"a","name":"shell","arguments":"{}"}`, `{"type":"function_call_output","call_id":"a","output":"the staging backup"}`)
	f.appendLines(generateMessages(100, 300)...)
	origin, _ := f.startServer("--logs", "data")
	tab := f.openTab(origin + "/logs")
	tab.pressKeys("/staging")
	tab.waitUntil(`$("mark")?.textContent === "staging"`)
	tab.pressKeys("\u001bj\r")
	tab.waitUntil(`document.activeElement.matches(".entry[aria-current]") && $(".tool").open && CSS.highlights.get("search").size === 1`)
	tab.requireTrue(`(({top, bottom}) => top > 100 && bottom < innerHeight)($(".result").getBoundingClientRect())`)
	tab.pressKeys("jk\r")
	tab.waitUntil(`!$(".tool").open`)

	tab.pressKeys("g")
	tab.waitUntil(`$(".introduction") && scrollY === 0 && location.search === "?after=start"`)
	tab.waitUntil(`(scrollTo(0, 1e6), ` + formatHasMessages(0, 300) + `)`)
	tab.pressKeys("G")
	tab.waitUntil(`location.search === "" && ` + isAtBottom)
}

func TestConversation_SurvivesCreationRewriteAndRemoval(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, os.Mkdir(filepath.Join(f.root, "data"), 0o700))
	origin, _ := f.startServer("--logs", "data")
	tab := f.openTab(origin + "/logs/chat")
	tab.waitForText("no such conversation")
	f.appendLines(generateMessages(0, 3)...)
	tab.waitUntil(formatHasMessages(0, 3))

	f.runCommand("log", "clear", "data/chat.jsonl", "--yes")
	tab.waitForText("No messages yet")
	f.appendLines(generateMessages(7, 9)...)
	tab.waitUntil(formatHasMessages(7, 9) + ` && !$("#no-entries")`)
	require.NoError(t, os.Remove(filepath.Join(f.root, "data", "chat.jsonl")))
	tab.waitForText("no such conversation")
}
