package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func TestMCP_ListsToolsWithHints(t *testing.T) {
	t.Parallel()
	listed, err := startAgent(t, newProject(t), "--store", "s").ListTools(t.Context(), nil)
	require.NoError(t, err)
	var names []string
	for _, tool := range listed.Tools {
		names = append(names, tool.Name)
		isReadOnly := tool.Name == "store_get" || tool.Name == "store_list"
		assert.NotEmpty(t, tool.Description)
		assert.Contains(t, tool.InputSchema, "properties")
		assert.Equal(t, isReadOnly, tool.Annotations.ReadOnlyHint, tool.Name)
		assert.Equal(t, new(!isReadOnly), tool.Annotations.DestructiveHint, tool.Name)
		assert.Equal(t, new(false), tool.Annotations.OpenWorldHint, tool.Name)
	}
	assert.ElementsMatch(t, tools.Names(), names)
	encoded, err := json.Marshal(listed.Tools)
	require.NoError(t, err)
	assert.Less(t, len(encoded), 12_000)
}

func TestMCP_CallsTools(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	a := startAgent(t, dir, "--store", "team/jobs", "--agent", "writer", "--browser", "127.0.0.1:12233", "--output-cap", "2048")

	empty, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "store_list"})
	require.NoError(t, err)
	assert.Subset(t, empty.StructuredContent, map[string]any{"success": true, "store": "team/jobs", "total": json.Number("0")})
	assert.NoFileExists(t, getStoreFilePath(dir, "team/jobs", "items.json"))

	created := a.requireCall("store_create", `{"type":"job","status":"ready","title":"One","tags":["a"],"data":"{\"k\":1}"}`)
	assert.Equal(t, "writer", created.Item.CreatedBy)
	assert.Equal(t, "http://127.0.0.1:12233/stores/team%2Fjobs?highlight="+created.ID, created.URL)

	a.requireCall("store_update", `{"id":%q,"title":"","tags":null,"data":{"text":"\u2028\u0085\u0000\ud83d"}}`, created.ID)
	actual := a.requireCall("store_list", `{"limit":"7","includeData":"true"}`).Items[0]
	assert.Equal(t, "One", actual.Title)
	assert.Equal(t, []string{"a"}, actual.Tags)
	assert.Equal(t, `{"k":1,"text":"\u2028\u0085\u0000\ud83d"}`, string(actual.Data))

	assert.Contains(t, a.requireRefusal("store_list", `{"statsu":"ready"}`).Error, "statsu")
	assert.False(t, a.requireRefusal("store_update_if", `{"id":%q,"if":{"status":"done"},"update":{"title":"x"}}`, created.ID).Matched)
	a.requireCall("store_batch", `{"operations":[{"op":"create","type":"big","data":{"text":%q}},{"op":"delete","id":%q}]}`, strings.Repeat("x", 3000), created.ID)
	a.requireRefusal("store_get", `{"id":%q}`, created.ID)
	assert.Contains(t, a.requireRefusal("store_list", `{"includeData":true}`).Error, "2048")

	require.NoError(t, a.Close(), "the server's exit")
}

// The SDK's client would round the structured content, so this one reads the bytes.
func TestMCP_StdoutIsProtocolWithExactNumbers(t *testing.T) {
	t.Parallel()
	server := newProcess(t, newProject(t), "mcp", "--store", "s", "--mock")
	stdin, err := server.StdinPipe()
	require.NoError(t, err)
	stdout := bufio.NewReader(startProcess(t, server))
	ask := func(method, params string) string {
		_, err := fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\r\n", method, params)
		require.NoError(t, err)
		line, err := stdout.ReadString('\n')
		require.NoError(t, err)
		require.Regexp(t, `^\{"jsonrpc":"2.0","id":1,"result":`, line)
		return line
	}
	const data = `{"z":9007199254740995,"a":1.50}`
	ask("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	ask("tools/call", `{"name":"store_create","arguments":{"type":"n","data":`+data+`}}`)
	line := ask("tools/call", `{"name":"store_list","arguments":{"where":{"z":9007199254740995},"includeData":true}}`)
	assert.Contains(t, line, `"data":`+data)
	assert.Contains(t, line, strings.ReplaceAll(`"data":`+data, `"`, `\"`))
	assert.Contains(t, line, `"mock":true`)

	require.NoError(t, stdin.Close())
	rest, err := io.ReadAll(stdout)
	require.NoError(t, err)
	assert.Empty(t, rest)
	require.NoError(t, server.Wait())
}

func TestMCP_AgentFileSelectsProject(t *testing.T) {
	t.Parallel()
	dir, elsewhere := newProject(t), newProject(t)
	file := writeTestFile(t, filepath.Join(dir, "agents", "writer.agentuse"), "---\nstore: true\n---\nWrite.\n")
	created := startAgent(t, elsewhere, "--agent-file", file).requireCall("store_create", `{"type":"memory"}`)
	assert.Equal(t, "agents/writer", created.Store)
	assert.Equal(t, "agents/writer", created.Item.CreatedBy)
	assert.FileExists(t, getStoreFilePath(dir, "agents/writer", "items.json"))

	renamed := startAgent(t, elsewhere, "-C", dir, "--agent-file", "agents/writer.agentuse", "--agent", "ghost")
	assert.Equal(t, "ghost", renamed.requireCall("store_create", `{"type":"memory"}`).Item.CreatedBy)
	assert.Equal(t, 2, renamed.requireCall("store_list", `{}`).Total)
}

func TestMCP_InvalidFlags(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	file := writeTestFile(t, filepath.Join(dir, "plain.agentuse"), "---\nmodel: m\n---\n")
	for expected, args := range map[string][]string{
		"either --store or": {"--store", "s", "--agent-file", file},
		"give either":       {},
		"store: true":       {"--agent-file", file},
		"../s":              {"--store", "../s"},
		`"15"`:              {"--store", "s", "--lease", "15"},
		"1024":              {"--store", "s", "--output-cap", "5"},
		"store_search":      {"--store", "s", "--tools", "store_get,store_search"},
		"no tool":           {"--store", "s", "--tools", "store_create", "--read-only"},
		"HOST:PORT":         {"--store", "s", "--http", "8080"},
		"not a loopback":    {"--store", "s", "--http", ":0"},
		"--host needs":      {"--store", "s", "--http", "127.0.0.1:0", "--host", "stores.example.com"},
		"need --http":       {"--store", "s", "--tokens", file},
		"line 1":            {"--store", "s", "--http", "127.0.0.1:0", "--tokens", file},
		"--agent cannot":    {"--store", "s", "--http", "127.0.0.1:0", "--tokens", file, "--agent", "a"},
		"mock run":          {"--store", "s", "--mock="},
	} {
		o := runCommand(t, append([]string{"mcp", "-C", dir}, args...)...)
		assert.NotZero(t, o.exitCode, expected)
		assert.Contains(t, o.stderr, expected)
		assert.Empty(t, o.stdout)
	}
}

func TestCall_ArgumentsAndFailures(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	assert.Zero(t, decodeJSON[toolResult](t, runCommand(t, "call", "-C", dir, "s", "store_list").requireSuccess(t)).Total)
	// As Windows PowerShell sends it.
	utf16 := "\xff\xfe" + strings.Join(strings.Split(`{"type":"n","data":{"n":9007199254740995}}`+"\r\n", ""), "\x00") + "\x00"
	id := decodeJSON[toolResult](t, runWithStdin(t, utf16, "call", "-C", dir, "s", "store_create").requireSuccess(t)).ID
	assert.Contains(t, runCommand(t, "call", "-C", dir, "s", "store_get", `{"id":"`+id+`"}`).requireSuccess(t), `{"n":9007199254740995}`)

	for expected, args := range map[string][]string{"store_list": {"list"}, "JSON": {"store_list", "{"}, "store_list.": {"store_get", `{"id":"x"}`}} {
		o := runCommand(t, append([]string{"call", "-C", dir, "s"}, args...)...)
		o.requireFailure(t, exitFailure, expected)
		assert.Contains(t, decodeJSON[toolResult](t, o.stdout).Error, expected)
	}
}

func BenchmarkMCP_Get(b *testing.B) {
	a := startAgent(b, newProject(b), "--store", "s")
	id := a.requireCall("store_create", `{"type":"job","data":{"text":%q}}`, strings.Repeat("x", 600)).ID
	for b.Loop() {
		a.requireCall("store_get", `{"id":%q}`, id)
	}
}
