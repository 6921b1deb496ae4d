package mcpserver_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/internal/webaccess"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

const firstToken, secondToken = "first-token-0123456789", "second-token-0123456789"

func newEndpoint(token string, offered ...tools.Tool) mcpserver.Endpoint {
	return mcpserver.Endpoint{Token: token, Server: mcpserver.Server{Tools: offered}}
}

// postRequest passes a local request to handler. headers alternates names and values.
func postRequest(ctx context.Context, handler http.Handler, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost:8080/mcp", strings.NewReader(body))
	request.RemoteAddr = "127.0.0.1:50000"
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	for index := 0; index < len(headers); index += 2 {
		request.Header.Set(headers[index], headers[index+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func TestHTTPHandler_AccessRules(t *testing.T) {
	local := mcpserver.NewHTTPHandler(nil, newEndpoint(""))
	withToken := mcpserver.NewHTTPHandler(webaccess.HostList{"stores.example.com"}, newEndpoint(firstToken))
	const bearer = "Bearer " + firstToken
	for _, test := range []struct {
		handler  http.Handler
		headers  []string
		expected int
	}{
		{local, nil, http.StatusOK},
		{local, []string{"Origin", "http://localhost:8080"}, http.StatusOK},
		{local, []string{"Origin", "http://localhost:3000"}, http.StatusForbidden},
		{local, []string{"Origin", "null"}, http.StatusForbidden},
		{local, []string{"Host", "example.com"}, http.StatusForbidden},
		{local, []string{"Via", "1.1 proxy"}, http.StatusUnauthorized},
		{withToken, nil, http.StatusUnauthorized},
		{withToken, []string{"Authorization", "Bearer " + secondToken}, http.StatusUnauthorized},
		{withToken, []string{"Authorization", bearer, "Host", "stores.example.com", "Via", "1.1 proxy"}, http.StatusOK},
		{withToken, []string{"Authorization", bearer, "Host", "example.com"}, http.StatusForbidden},
		{withToken, []string{"Authorization", bearer, "Origin", "https://example.com"}, http.StatusForbidden},
	} {
		assert.Equal(t, test.expected, postRequest(t.Context(), test.handler, pingRequest, test.headers...).Code, test.headers)
	}
}

func TestHTTPHandler_TokenSelectsEndpoint(t *testing.T) {
	handler := mcpserver.NewHTTPHandler(nil, newEndpoint(firstToken), newEndpoint(secondToken, echoTool))
	request := formatCall(1, "echo", `{"z":9007199254740995}`)
	assert.Contains(t, postRequest(t.Context(), handler, request, "Authorization", "Bearer "+firstToken).Body.String(), "unknown tool")
	assert.Contains(t, postRequest(t.Context(), handler, request, "Authorization", "Bearer "+secondToken).Body.String(), `{"z":9007199254740995}`)
}

func TestHTTPHandler_AcceptsFullSizeItem(t *testing.T) {
	var receivedSize int
	handler := mcpserver.NewHTTPHandler(nil, newEndpoint("", newTool("measure", func(_ context.Context, arguments json.RawMessage) tools.Result {
		receivedSize = len(arguments)
		return tools.Result{JSON: json.RawMessage(`{}`)}
	})))
	response := postRequest(t.Context(), handler, formatCall(1, "measure", `{"text":"`+strings.Repeat("x", itemstore.MaxDataSize)+`"}`))
	require.Equal(t, http.StatusOK, response.Code)
	assert.Greater(t, receivedSize, itemstore.MaxDataSize)
}

func TestHTTPHandler_CancelsWaitingClaim(t *testing.T) {
	for name, cancelClaim := range map[string]func(http.Handler, context.CancelFunc){
		"disconnect": func(_ http.Handler, disconnect context.CancelFunc) { disconnect() },
		"notification": func(handler http.Handler, _ context.CancelFunc) {
			postRequest(t.Context(), handler, formatCancellation(7))
		},
	} {
		t.Run(name, func(t *testing.T) {
			claim, events := newBlockingTool("store_claim")
			handler := mcpserver.NewHTTPHandler(nil, newEndpoint("", claim))
			ctx, disconnect := context.WithCancel(t.Context())
			defer disconnect()
			go postRequest(ctx, handler, formatCall(7, "store_claim", `{}`))
			<-events
			postRequest(t.Context(), handler, formatCancellation(8))
			require.Empty(t, events, "another request ID cancelled the claim")
			cancelClaim(handler, disconnect)
			<-events
		})
	}
}

func TestParseTokens_Valid(t *testing.T) {
	credentials, err := mcpserver.ParseTokens("# agents\r\nwriter " + firstToken + "\r\n\r\n team/editor\t" + secondToken)
	require.NoError(t, err)
	assert.Equal(t, []mcpserver.Credential{{Agent: "writer", Token: firstToken}, {Agent: "team/editor", Token: secondToken}}, credentials)
}

func TestParseTokens_InvalidFileIsNotQuoted(t *testing.T) {
	for text, expected := range map[string]string{
		"# empty":                                "no line",
		firstToken:                               "line 1: expected NAME TOKEN",
		firstToken + " writer":                   "at least 16",
		"a " + firstToken + "\nb " + firstToken:  "line 2 repeats",
		"a " + firstToken + "\na " + secondToken: "line 2 repeats",
	} {
		_, err := mcpserver.ParseTokens(text)
		require.ErrorIs(t, err, fs.ErrInvalid)
		assert.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), firstToken)
	}
}
