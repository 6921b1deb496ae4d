package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

func TestMain(m *testing.M) {
	testproc.Main(m, map[string]testproc.Role{"serve": func(args []string) error {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		go func() { testproc.AwaitGo(); stop() }()
		return runServer(ctx, args)
	}})
}

// A replica is the server in a process of its own.
type replica struct {
	*testproc.Child
	t   *testing.T
	url string
}

func startReplica(t *testing.T, location string, flags ...string) replica {
	child := testproc.Start(t, "serve", append([]string{"-addr", "127.0.0.1:0", "-logs", location}, flags...)...)
	return replica{child, t, child.Line()}
}

func (s replica) newRequest(method, path, body string) *http.Request {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	return request
}

func (s replica) sendRequest(request *http.Request, expectedStatus int) []byte {
	s.t.Helper()
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(s.t, err) {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(s.t, err)
	assert.Equal(s.t, expectedStatus, response.StatusCode, "%s", body)
	return body
}

func (s replica) callEndpoint(method, path, body string, expectedStatus int) []byte {
	s.t.Helper()
	return s.sendRequest(s.newRequest(method, path, body), expectedStatus)
}

func (s replica) postMessage(chat, text string) (turn messagePage) {
	s.t.Helper()
	assert.NoError(s.t, json.Unmarshal(s.callEndpoint("POST", chat+"/messages", `{"text":"`+text+`"}`, http.StatusOK), &turn))
	return turn
}

func (s replica) listChats(query string) (page logset.Page) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal(s.callEndpoint("GET", "/chats"+query, "", http.StatusOK), &page))
	return page
}

// scrollBack reads all of a conversation from its end, three messages at a time.
func (s replica) scrollBack(chat string) (messages []message) {
	s.t.Helper()
	for before := ""; ; {
		var page messagePage
		require.NoError(s.t, json.Unmarshal(s.callEndpoint("GET", chat+"?limit=3&before="+url.QueryEscape(before), "", http.StatusOK), &page))
		require.LessOrEqual(s.t, len(page.Messages), 3)
		messages, before = append(page.Messages, messages...), string(page.Before)
		if before == "" {
			return messages
		}
	}
}

// readUserTexts returns the user's messages, and checks that each answer saw all earlier turns.
func (s replica) readUserTexts(chat string) (texts []string) {
	s.t.Helper()
	messages := s.scrollBack(chat)
	for i := 0; i < len(messages); i += 2 {
		texts = append(texts, messages[i].Text)
		require.Equal(s.t, fmt.Sprintf("I read %d earlier messages. You said: %s", i, messages[i].Text), messages[i+1].Text)
	}
	return texts
}

// subscribeToEvents returns a function that waits for the data of the next event.
func (s replica) subscribeToEvents(path string) func() string {
	response, err := http.DefaultClient.Do(s.newRequest("GET", path, ""))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func() string {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return data
			}
		}
		return "the stream ended"
	}
}

func TestReplicas_OnEveryBackend(t *testing.T) {
	t.Parallel()
	for name, getLocation := range map[string]func(*testing.T) string{
		"directory": (*testing.T).TempDir,
		"redis":     func(t *testing.T) string { return redistest.Start(t).URL + "/0?prefix=chats" },
		"postgres":  func(t *testing.T) string { return postgrestest.Start(t).NewLocation() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testTwoReplicas(t, getLocation(t))
		})
	}
}

func testTwoReplicas(t *testing.T, location string) {
	a, b := startReplica(t, location), startReplica(t, location)
	chat, fork := "/chats/"+url.PathEscape("user-7/chat"), "/chats/"+url.PathEscape("../fork")
	a.callEndpoint("GET", chat, "", http.StatusNotFound)
	first := a.postMessage(chat, "one")
	second := b.postMessage(chat, "two")
	assert.Equal(t, []string{"one", "two"}, a.readUserTexts(chat))

	readEvent := b.subscribeToEvents(chat + "/events?after=" + url.QueryEscape(string(first.Cursor)))
	assert.Contains(t, readEvent(), `"two"`)
	assert.Contains(t, readEvent(), "You said: two")
	a.postMessage(chat, "three")
	assert.Contains(t, readEvent(), `"three"`)
	assert.Contains(t, readEvent(), "You said: three")

	b.callEndpoint("POST", chat+"/fork", `{"to":"../fork","at":"unknown"}`, http.StatusNotFound)
	b.callEndpoint("POST", chat+"/fork", `{"to":"../fork","at":"`+first.Messages[1].ID+`"}`, http.StatusNoContent)
	a.callEndpoint("POST", chat+"/fork", `{"to":"../fork"}`, http.StatusConflict)
	assert.Equal(t, []string{"one"}, a.readUserTexts(fork))
	a.callEndpoint("POST", chat+"/undo", "", http.StatusNoContent)
	assert.Equal(t, "{}", readEvent(), "a reset")
	assert.Contains(t, readEvent(), `"one"`)
	assert.Equal(t, []string{"one", "two"}, b.readUserTexts(chat))

	var clients sync.WaitGroup
	expected := []string{"one", "two"}
	for i := range 12 {
		expected = append(expected, strconv.Itoa(i))
		clients.Go(func() { []replica{a, b}[i%2].postMessage(chat, strconv.Itoa(i)) })
	}
	clients.Wait()
	a.Kill()
	assert.ElementsMatch(t, expected, b.readUserTexts(chat))

	b.callEndpoint("DELETE", chat+"/messages/"+second.Messages[0].ID, "", http.StatusNoContent)
	b.callEndpoint("DELETE", chat+"/messages/"+second.Messages[0].ID, "", http.StatusNotFound)
	assert.Equal(t, append(first.Messages, second.Messages[1]), b.scrollBack(chat)[:3])

	b.callEndpoint("PUT", fork+"/title", `{"title":"Trip"}`, http.StatusNoContent)
	newest := b.listChats("?limit=1")
	require.Len(t, newest.Logs, 1)
	assert.JSONEq(t, `{"title":"one"}`, string(newest.Logs[0].Metadata))
	older := b.listChats("?limit=1&after=" + newest.Next)
	require.Len(t, older.Logs, 1)
	assert.JSONEq(t, `{"title":"Trip"}`, string(older.Logs[0].Metadata))
	assert.Empty(t, older.Next)
	b.callEndpoint("DELETE", fork, "", http.StatusNoContent)
	assert.Len(t, b.listChats("").Logs, 1)

	b.Go()
	b.Wait() // the open event stream does not delay the shutdown
}

func TestPrompt_FitsTokenBudget(t *testing.T) {
	t.Parallel()
	s := startReplica(t, "mem:", "-max-tokens", "60")
	var answer string
	for range 5 {
		answer = s.postMessage("/chats/a", "hello").Messages[1].Text
	}
	assert.Contains(t, answer, "I read 2 earlier messages")
	s.postMessage("/chats/a", strings.Repeat("x", 1000))
	assert.Contains(t, s.postMessage("/chats/a", "hello").Messages[1].Text, "I read 0 earlier messages")
}

func TestKeyFile_EncryptsMessagesAndTitles(t *testing.T) {
	t.Parallel()
	directory, keyPath := t.TempDir(), filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyPath, []byte(strings.Repeat("5a", 32)), 0o600))
	s := startReplica(t, directory, "-key-file", keyPath)
	s.postMessage("/chats/a", "confidential")
	s.callEndpoint("POST", "/chats/a/fork", `{"to":"b"}`, http.StatusNoContent)
	assert.Equal(t, []string{"confidential"}, s.readUserTexts("/chats/b"))
	assert.Contains(t, string(s.listChats("?prefix=a").Logs[0].Metadata), "confidential")

	paths, err := filepath.Glob(filepath.Join(directory, "*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.NotContains(t, string(content), "confidential")
	}
	startReplica(t, directory).callEndpoint("GET", "/chats/a", "", http.StatusInternalServerError)
}

func TestServer_RefusesInvalidRequests(t *testing.T) {
	t.Parallel()
	assert.True(t, strings.HasPrefix(defaultAddress, "127.0.0.1:"))
	s := startReplica(t, "mem:")
	assert.Contains(t, string(s.callEndpoint("GET", "/chats/"+strings.Repeat("x", 513), "", http.StatusBadRequest)), "512")
	s.callEndpoint("POST", "/chats/a/messages", `{"txt":"hello"}`, http.StatusBadRequest)
	s.callEndpoint("POST", "/chats/a/undo", "", http.StatusNotFound)
	s.callEndpoint("GET", "/chats?after=garbage", "", http.StatusBadRequest)
	s.callEndpoint("GET", "/chats?limit=0", "", http.StatusBadRequest)

	otherHost := s.newRequest("GET", "/chats", "")
	otherHost.Host = "elsewhere.test"
	s.sendRequest(otherHost, http.StatusForbidden)
	crossSite := s.newRequest("POST", "/chats/a/messages", `{"text":"hello"}`)
	crossSite.Header.Set("Sec-Fetch-Site", "cross-site")
	s.sendRequest(crossSite, http.StatusForbidden)
}

func TestDeleteMessage_RemovesDerivedTitle(t *testing.T) {
	set, err := logset.Open[message](t.Context(), "mem:")
	require.NoError(t, err)
	service := chatService{set: set, promptBudget: transcript.Budget{MaxTokens: 100}}
	turn, err := service.addTurn(t.Context(), "chat", "hunter2")
	require.NoError(t, err)
	for i, expected := range []string{`{"title":"hunter2"}`, ""} {
		require.NoError(t, service.deleteMessage(t.Context(), "chat", turn.Messages[1-i].ID))
		info, err := set.Stat(t.Context(), "chat")
		require.NoError(t, err)
		assert.Equal(t, expected, string(info.Metadata))
	}
}
