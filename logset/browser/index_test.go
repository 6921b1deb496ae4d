package browser_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/logset/browser"
	"github.com/agentstorage/agentstorage/transcript"
)

func TestIndex_OtherAgentsDirectoriesStayUnchanged(t *testing.T) {
	root := t.TempDir()
	appendLines(t, filepath.Join(root, "projects", "-home-dev-shop", "5f1c.jsonl"),
		`{"type":"user","sessionId":"s","cwd":"/home/dev/shop","isMeta":true,"message":{"role":"user","content":"Caveat"}}`,
		`{"type":"user","sessionId":"s","message":{"role":"user","content":"<ide_opened_file>a.go</ide_opened_file>\n\nFix the\ncheckout"}}`)
	appendLines(t, filepath.Join(root, "sessions", "2026", "03", "01", "rollout-2026-03-01T12-00-00.jsonl"),
		`{"timestamp":"t","type":"session_meta","payload":{"cwd":"/home/dev/api"}}`,
		`{"timestamp":"t","type":"response_item","payload":{"role":"user","content":"<environment_context>x</environment_context>"}}`,
		`{"timestamp":"t","type":"response_item","payload":{"role":"user","content":"Add a rate limit"}}`)
	piLines, _ := generateMessages(300)
	appendLines(t, filepath.Join(root, "--home-dev--", "2026-03-01T12 a.jsonl"), slices.Concat(
		[]string{`{"type":"session","timestamp":"t","cwd":"/home/dev"}`}, piLines, []string{`{"type":"session_info","timestamp":"t","name":"Renamed"}`})...)
	appendLines(t, filepath.Join(root, ".agentuse", "items.jsonl"), formatMessage("user", "hidden"))
	before := webtest.SnapshotFiles(t, root)

	client := newClient(t, browser.Location(root))
	index := client.RequireOK("/logs").RequireText("Fix the checkout /home/dev/shop", "Add a rate limit /home/dev/api", "Renamed /home/dev")
	assert.ElementsMatch(t, []string{
		"projects/-home-dev-shop/5f1c", "sessions/2026/03/01/rollout-2026-03-01T12-00-00.jsonl", "--home-dev--/2026-03-01T12 a.jsonl",
	}, index.RowKeys())
	index.FollowLink("Fix the checkout").RequireText("Context Caveat")
	index.FollowLink("Renamed").RequireText("m299")
	assert.Len(t, index.FollowLink("sessions/2026/03/01/").RowKeys(), 1)
	client.RequireOK("/logs?q=rate").FollowLink("Add a rate limit").RequireText("Add a rate limit")
	assert.Equal(t, before, webtest.SnapshotFiles(t, root))
}

func TestConversation_IDCannotLeaveItsDirectory(t *testing.T) {
	parent := t.TempDir()
	appendLines(t, filepath.Join(parent, "Outside.jsonl"), formatMessage("user", "outside"))
	appendLines(t, filepath.Join(parent, "root", ".hidden", "a.jsonl"), formatMessage("user", "hidden"))
	appendLines(t, filepath.Join(parent, "root", "Notes.txt"), formatMessage("user", "not a log"))
	client := newClient(t, browser.Location(filepath.Join(parent, "root")))
	for _, id := range []string{"../Outside.jsonl", "..%5COutside.jsonl", "/Outside.jsonl", ".hidden/a", "Notes.txt", "missing", "%00"} {
		client.RequireStatus(http.StatusNotFound, "/logs?id="+id).RequireText("no such conversation")
	}
}

func TestIndex_PagesAcrossSourcesNewestFirst(t *testing.T) {
	roots := []string{filepath.Join(t.TempDir(), "logs"), filepath.Join(t.TempDir(), "logs")}
	var expected []string
	for i := range 120 {
		name := fmt.Sprintf("%s/n%03d", []string{"a", "b"}[i/2%2], i)
		path := filepath.Join(roots[i%2], name+".jsonl")
		appendLines(t, path, formatMessage("user", "Hi"))
		modified := time.Unix(int64(1e9-i/40), 0) // equal times cross the page boundaries
		require.NoError(t, os.Chtimes(path, modified, modified))
		expected = append(expected, []string{"logs/", "logs-2/"}[i%2]+name)
	}
	for group := range slices.Chunk(expected, 40) {
		slices.Sort(group)
	}
	client := newClient(t, browser.Location(roots[0]), browser.Location(roots[1]))
	first := client.RequireOK("/logs")
	second := first.FollowLink("Older")
	assert.Equal(t, expected, slices.Concat(first.RowKeys(), second.RowKeys(), second.FollowLink("Older").RowKeys()))
	assert.Len(t, client.RequireOK("/logs?prefix=logs-2/a").RowKeys(), 30)
	assert.Equal(t, http.StatusNotModified, first.Poll().Code)
	client.RequireStatus(http.StatusBadRequest, "/logs?after=malformed").FollowLink("Show all")
}

func TestIndex_EveryKindOfSource(t *testing.T) {
	directory := t.TempDir()
	redisURL := redistest.Start(t).URL + "/0?prefix="
	locations := []string{filepath.Join(directory, "set"), "bolt:" + filepath.Join(directory, "x.db"), redisURL + "set"}
	for _, location := range locations {
		set := openSet(t, location)
		for _, id := range []string{"user-7/Chat", "a/../b", "100% ?#"} {
			appendToSet(t, set, id, formatMessage("user", "Text of "+id))
		}
		require.NoError(t, set.SetMetadata(t.Context(), "user-7/Chat", map[string]any{"title": "Trip"}))
		require.NoError(t, set.Close())
		index := newClient(t, browser.Location(location)).RequireOK("/logs")
		index.FollowLink("Trip").RequireText("Text of user-7/Chat")
		index.FollowLink("Text of a/../b").FollowLink("Link").RequireText("a/../b")
		index.FollowLink("Text of 100%").RequireText("100% ?#")
	}
	for _, location := range []string{filepath.Join(directory, "one.jsonl"), filepath.Join(directory, "one.json"), redisURL + "one"} {
		log, err := logset.OpenLog[map[string]string](t.Context(), location)
		require.NoError(t, err)
		require.NoError(t, log.Append(t.Context(), map[string]string{"role": "user", "content": "Single"}))
		require.NoError(t, log.Close())
		newClient(t, browser.Location(location)).RequireOK("/logs").FollowLink("Single").RequireText("user Link JSON Single")
	}

	borrowed := openSet(t, "mem:")
	for i := range 60 {
		appendToSet(t, borrowed, fmt.Sprint(i), formatMessage("user", "Hi"))
	}
	assert.Len(t, newClient(t, browser.Set("chats", borrowed)).RequireOK("/logs").FollowLink("Older").RowKeys(), 10)
}

func TestIndex_UnreadableLogHidesNoOther(t *testing.T) {
	root := t.TempDir()
	keys, err := encrypt.NewKeyring(bytes.Repeat([]byte{1}, 32))
	require.NoError(t, err)
	encrypted := openSet(t, filepath.Join(root, "secure"), logset.Transform(keys))
	appendToSet(t, encrypted, "chat", formatMessage("user", "secret backup"))
	require.NoError(t, encrypted.SetMetadata(t.Context(), "chat", map[string]any{"title": "Secret title"}))
	appendLines(t, filepath.Join(root, "corrupt.jsonl"), "{}", "truncated", "{}")
	appendLines(t, filepath.Join(root, "intact.jsonl"), formatMessage("user", "plain backup"))

	client := newClient(t, browser.Location(root))
	client.RequireOK("/logs").RequireText("plain backup", "corrupt data", "--key-file")
	client.RequireOK("/logs?q=backup").RequireText("1 match", "2 conversations could not be searched")
	client.RequireStatus(http.StatusInternalServerError, "/logs/secure/chat").RequireText("This log is encrypted")

	withKey := newClient(t, browser.Location(root, logset.Transform(keys)))
	withKey.RequireOK("/logs").FollowLink("Secret title").RequireText("secret backup")
}

func TestSearch_LinksToEachMatch(t *testing.T) {
	lines, _ := generateMessages(500)
	for i := range 5 {
		lines[100+i] = formatMessage("assistant", fmt.Sprintf("The <b>staging</b> backup %d failed", i))
	}
	client, _ := newFileClient(t, lines...)
	results := client.RequireOK("/logs?q=Staging+zebra").RequireText("3 matches")
	assert.Contains(t, results.Markup(), "&lt;b&gt;<mark>staging</mark>&lt;/b&gt;")
	results.FollowLink("All matches").RequireText("5 matches")

	conversation := results.FollowLink("assistant The").RequireText("m99", "m105")
	assert.Regexp(t, `aria-current="true">\s*<div class="message">\s*<div class="byline">.*</div><div class="markdown"><p>The .* backup 4`, conversation.Markup())
	conversation.FollowLink("Search").RequireText("3 matches")
	client.RequireOK("/logs?q=zebra").RequireText("No messages match")
	client.RequireStatus(http.StatusBadRequest, "/logs?q=%3F").RequireText("no letter or digit")
}

func TestNew_InvalidOptions(t *testing.T) {
	location := browser.Location(t.TempDir())
	for name, opts := range map[string][]browser.Option{
		"no source":           nil,
		"nil set":             {browser.Set[int]("chats", nil)},
		"empty location":      {browser.Location("")},
		"short token":         {location, browser.Token("short")},
		"hosts without token": {location, browser.Hosts("example.com")},
		"nil authorizer":      {location, browser.Authorize(nil)},
	} {
		_, err := browser.New(t.Context(), opts...)
		assert.ErrorIs(t, err, fs.ErrInvalid, name)
	}
	_, err := browser.New(t.Context(), browser.Location(filepath.Join(t.TempDir(), "typo")))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestHandler_RequiresToken(t *testing.T) {
	set := openSet(t, "mem:")
	appendToSet(t, set, "chat", formatMessage("user", "confidential"))
	client := newClient(t, browser.Set("chats", set), browser.Token("correct-horse-battery"))
	for _, target := range []string{"/logs", "/logs?q=a", "/logs/chat", "/logs/chat?at=end&format=json"} {
		assert.NotContains(t, client.RequireStatus(http.StatusUnauthorized, target).Body.String(), "confidential")
	}
}

func TestIndex_UndecodableMetadataInBorrowedSet(t *testing.T) {
	directory := t.TempDir()
	keys, err := encrypt.NewKeyring(bytes.Repeat([]byte{1}, 32))
	require.NoError(t, err)
	encrypted := openSet(t, directory, logset.Transform(keys))
	appendToSet(t, encrypted, "secure", formatMessage("user", "secret backup"))
	require.NoError(t, encrypted.SetMetadata(t.Context(), "secure", map[string]any{"title": "Secret title"}))
	appendLines(t, filepath.Join(directory, "intact.jsonl"), formatMessage("user", "plain backup"))

	set := openSet(t, directory)
	newClient(t, browser.Set("chats", set)).RequireOK("/logs").RequireText("plain backup", "--key-file")
	matches, err := transcript.Search(t.Context(), set, transcript.Query{Text: "backup"})
	assert.ErrorContains(t, err, `log "secure"`)
	assert.Len(t, matches, 1)
}
