package browser_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConversation_PagesInBothDirectionsDuringAppends(t *testing.T) {
	lines, expected := generateMessages(250)
	client, path := newFileClient(t, lines[:200]...)
	last := client.RequireOK("/logs/chat")
	appendLines(t, path, lines[200:]...)

	actual := client.RequireOK(getNewerURL(last)).FindAll(messageTextPattern)
	for page := last; ; page = page.FollowLink("Older messages") {
		actual = slices.Concat(page.FindAll(messageTextPattern), actual)
		if page.FindLink("Older messages") == "" {
			break
		}
	}
	assert.Equal(t, expected, actual)

	actual = nil
	for page := last.FollowLink("Start"); ; page = page.FollowLink("Newer messages") {
		actual = append(actual, page.FindAll(messageTextPattern)...)
		if page.FindLink("Newer messages") == "" {
			break
		}
	}
	assert.Equal(t, expected, actual)
}

func TestConversation_PollReportsAppendsAndReplacement(t *testing.T) {
	client, path := newFileClient(t, formatMessage("user", "m1"))
	poll := client.RequireOK(getNewerURL(client.RequireOK("/logs/chat")))
	assert.Equal(t, http.StatusNotModified, poll.Poll().Code)
	appendLines(t, path, formatMessage("assistant", "m2"))
	assert.Equal(t, []string{"m2"}, poll.Poll().FindAll(messageTextPattern))

	require.NoError(t, os.WriteFile(path, []byte(formatMessage("user", "m3")+"\n"), 0o600))
	stale := poll.Poll()
	assert.Equal(t, http.StatusConflict, stale.Code)
	assert.Equal(t, []string{"m3"}, stale.FollowLink("Open the conversation").FindAll(messageTextPattern))
}

func TestConversation_FoldsEachCallWithItsResult(t *testing.T) {
	client, _ := newFileClient(t,
		`{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"Bash","input":{"command":"go test"}},`+
			`{"type":"tool_use","id":"b","name":"Read","input":{"file_path":"a.go"}},{"type":"tool_use","id":"c","name":"Wait","input":{}}]}`,
		`{"type":"event_msg","timestamp":"t","payload":{"type":"token_count"}}`,
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"b","content":"package a"}]}`,
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","is_error":true,"content":"\u001b[31mFAIL\u001b[0m"}]}`,
		`{"sensor":7}`)
	page := client.RequireOK("/logs/chat").RequireText(
		"Bash go test error command go test Link JSON FAIL Link JSON Read a.go file_path a.go Link JSON package a Link JSON Wait no result",
		`unknown Link JSON { "sensor" : 7 }`)
	assert.NotContains(t, page.Text(), "token_count")
	page.FollowLink("Metadata").RequireText("token_count")
	assert.Contains(t, page.FollowLink("JSON").Body.String(), `"id":"a","name":"Bash"`)
}

func TestConversation_CorruptEntryHidesNoOther(t *testing.T) {
	lines, texts := generateMessages(40)
	lines[20] = `{"role":"user","cont`
	client, _ := newFileClient(t, lines...)
	end := client.RequireOK("/logs/chat").RequireText("Older entries cannot be read", "line 21")
	assert.Equal(t, texts[21:], end.FindAll(messageTextPattern))
	start := end.FollowLink("Read from the start").RequireText("Newer entries cannot be read")
	assert.Equal(t, texts[:20], start.FindAll(messageTextPattern))
}

func TestConversation_StoredTextStaysText(t *testing.T) {
	const markup = `"'><blink id=x></script>`
	client, _ := newFileClient(t,
		formatMessage("user", markup+"\n\n<div>\n<blink>\n</div>\n\n```"+markup+"\n```"),
		formatMessage("assistant", "**bold** ![cat](https://example.com/cat.png) [a](javascript:alert(1)) [b](/logs) <javascript:x> "+
			"[c](https://example.com/\"onclick=\"x)\n\n| a |\n|--:|\n| \u202e1 |"),
		formatMessage(markup, "a"),
		`{"type":"function_call","call_id":"\"><blink>","name":"<blink>","arguments":"{\"<blink>\":\"<blink>\"}"}`,
		`{"type":"function_call_output","call_id":"<blink>","output":"<blink>"}`,
		`{"<blink>":"<blink>"}`)
	for _, target := range []string{"/logs", "/logs?q=blink", "/logs/chat", "/logs/chat?q=%22%3E%3Cblink%3E", "/logs/%3Cblink%3E"} {
		actual := client.Get(target).Markup()
		for _, forbidden := range []string{"<blink", "<img", `href="javascript`, `"onclick`, `href="/logs"`, " style=", "\u202e"} {
			assert.NotContains(t, actual, forbidden, target)
		}
	}
	page := client.RequireOK("/logs/chat").RequireText(markup, "<div> <blink> </div>")
	assert.Contains(t, page.Markup(), `<strong>bold</strong> <a href="https://example.com/cat.png" rel="noreferrer" target="_blank">Image: cat</a>`)
	assert.Contains(t, page.Markup(), `<td align="right">`)
}

func TestConversation_LargeEntriesAreTruncated(t *testing.T) {
	long := strings.Repeat("東京 tide ", 100_000)
	for name, entry := range map[string]string{
		"text":       formatMessage("user", long+"END"),
		"result":     `{"role":"tool","tool_call_id":"a","content":"` + long + `END"}`,
		"arguments":  `{"type":"function_call","call_id":"a","name":"f","arguments":{"a":"` + long + `END"}}`,
		"unknown":    `{"a":[` + strings.Repeat("1,", 100_000) + `"END"]}`,
		"wide table": formatMessage("user", strings.Repeat("|a", 4000)+"\n"+strings.Repeat("|-", 4000)+"\n"+strings.Repeat("a\n", 9000)+"END"),
		"references": formatMessage("user", "[a]: https://"+strings.Repeat("a", 16_000)+"\n\n"+strings.Repeat("[a] ", 5000)+"END"),
	} {
		client, _ := newFileClient(t, entry)
		page := client.RequireOK("/logs/chat")
		assert.Less(t, len(page.Markup()), 100<<10, name)
		assert.True(t, strings.Contains(page.FollowLink("Show all of it").Body.String(), "END"), name)
	}
}
