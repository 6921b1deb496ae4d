package mcpserver

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentstorage/agentstorage/internal/webaccess"
)

// An Endpoint is the server for the requests that carry one bearer token.
type Endpoint struct {
	// Token is "" for an endpoint that accepts only local requests, and needs no token.
	Token  string
	Server Server
}

// NewHTTPHandler returns a Streamable HTTP handler that applies the rules of
// package webaccess and rejects cross-origin requests.
//
// It keeps no MCP sessions, as revision 2026-07-28 requires. The bearer token of
// each request selects the endpoint, and therefore the agent's name and leases.
func NewHTTPHandler(hosts webaccess.HostList, endpoints ...Endpoint) http.Handler {
	handler := &httpHandler{hosts: hosts}
	for _, endpoint := range endpoints {
		handler.agents = append(handler.agents, newAgentHandler(endpoint))
	}
	return handler
}

type httpHandler struct {
	hosts  webaccess.HostList
	agents []*agentHandler
}

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.hosts.Allows(r) {
		http.Error(w, "the Host header is not a name of this server; add it with --host", http.StatusForbidden)
		return
	}
	if !isSameOrigin(r) {
		http.Error(w, "the Origin header names another origin", http.StatusForbidden)
		return
	}
	for _, agent := range h.agents {
		if agent.isAuthorized(r) {
			agent.serveRequest(w, r)
			return
		}
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="agentstorage"`)
	http.Error(w, "the request needs an Authorization header with a bearer token of this server", http.StatusUnauthorized)
}

// isSameOrigin reports whether r has no Origin header, or one that matches its Host.
func isSameOrigin(r *http.Request) bool {
	header := r.Header.Get("Origin")
	origin, err := url.Parse(header)
	return header == "" || err == nil && strings.EqualFold(origin.Host, r.Host)
}

// An agentHandler serves one Endpoint.
type agentHandler struct {
	token        string
	sdkHandler   http.Handler
	activeClaims sync.Map // *activeRequest to the context.CancelFunc of its claim
}

// An activeRequest links a tool call to its HTTP request. The SDK passes the
// values of the request's context to the call, but not its cancellation.
type activeRequest struct {
	ctx context.Context
	id  jsonrpc.ID
}

type activeRequestKey struct{}

func getActiveRequest(ctx context.Context) *activeRequest {
	return ctx.Value(activeRequestKey{}).(*activeRequest)
}

func newAgentHandler(endpoint Endpoint) *agentHandler {
	agent := &agentHandler{token: endpoint.Token}
	server := endpoint.Server.newSDKServer(agent.bindCancel)
	agent.sdkHandler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless:                  true,
		JSONResponse:               true,
		MaxRequestBodyBytes:        MaxRequestSize,
		DisableLocalhostProtection: true, // HostList.Allows replaces it, and admits a proxy's name
		OnRequestSummary: func(ctx context.Context, summary mcp.StreamableHTTPRequestSummary) {
			getActiveRequest(ctx).id = summary.RequestID
		},
	})
	return agent
}

func (a *agentHandler) isAuthorized(r *http.Request) bool {
	if a.token == "" {
		return webaccess.IsLocalRequest(r)
	}
	return webaccess.EqualSecrets(a.token, webaccess.GetBearerToken(r))
}

func (a *agentHandler) serveRequest(w http.ResponseWriter, r *http.Request) {
	r = r.WithContext(context.WithValue(r.Context(), activeRequestKey{}, &activeRequest{ctx: r.Context()}))
	a.cancelClaims(r)
	a.sdkHandler.ServeHTTP(w, r)
}

// bindCancel cancels a call when its client disconnects, and registers a claim
// for cancelClaims.
func (a *agentHandler) bindCancel(ctx context.Context, toolName string, cancel context.CancelFunc) func() {
	request := getActiveRequest(ctx)
	if toolName == claimToolName {
		a.activeClaims.Store(request, cancel)
	}
	unbind := cancelWhenDone(request.ctx, cancel)
	return func() {
		unbind()
		a.activeClaims.Delete(request)
	}
}

// cancelClaims ends the waiting claim that a cancellation in r names. Before
// revision 2026-07-28 a client cancels in a separate request, which the stateless
// SDK handler ignores, so the claim would take an item that nobody receives.
// Clients that share an endpoint can have equal request IDs; a claim that is
// cancelled in error has changed nothing, and says to repeat the call.
func (a *agentHandler) cancelClaims(r *http.Request) {
	const maxCancellationSize = 4 << 10
	body := bufio.NewReaderSize(r.Body, maxCancellationSize)
	r.Body = io.NopCloser(body)
	prefix, _ := body.Peek(maxCancellationSize) // a shorter body is returned whole
	if string(findMember(prefix, "method")) != strconv.Quote(methodCancelled) {
		return
	}
	id := decodeID(findMember(findMember(prefix, "params"), "requestId"))
	for request, cancel := range a.activeClaims.Range {
		if id.IsValid() && request.(*activeRequest).id == id {
			cancel.(context.CancelFunc)()
		}
	}
}
