// Package transcript reads the message formats that agents store: OpenAI Chat
// Completions and Responses, Anthropic, Gemini and ADK, eino, Apeira and
// [agentstorage.Entry], and the session files of Claude Code, Codex and pi.
//
// [Parse] converts one entry, [Window] selects the history that fits a model's
// context, and [Search] ranks the messages of a set. The package works on JSON
// and imports no SDK.
package transcript

import (
	"encoding/json"
	"time"
)

// The normalized roles. Gemini's "model" is [RoleAssistant], "developer" is
// [RoleSystem], and "function" and pi's "toolResult" are [RoleTool].
const (
	RoleSystem    = "system"
	RoleUser      = "user"
	RoleAssistant = "assistant"
	RoleTool      = "tool"
)

// A Message is the content of one entry, in the same form for every format.
type Message struct {
	// ID is the provider's message ID, if any. The consecutive entries of one
	// Claude Code message share it.
	ID string
	// Role is one of the Role constants, or an unknown role as it is stored.
	// Anthropic and Gemini put tool results in a message with RoleUser.
	Role string
	// Text and Reasoning join their content blocks with a blank line.
	Text      string
	Reasoning string

	ToolCalls   []ToolCall
	ToolResults []ToolResult

	// Attachments has the type of each block that is not text, such as "image".
	Attachments []string
	// Error is the reason that the model's request failed, if the entry has one.
	Error string
	// Time is the entry's timestamp, or zero.
	Time time.Time
	// IsInjected reports text that the agent added and the user did not type,
	// where the format marks it.
	IsInjected bool
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	// ID is empty if the format pairs calls and results by name and order.
	ID   string
	Name string
	// Arguments is valid JSON, or nil. JSON that a provider encodes as a string is
	// decoded; any other text stays a JSON string.
	Arguments json.RawMessage
}

// A ToolResult is the output of a [ToolCall].
type ToolResult struct {
	CallID string
	// Name is the tool's name, in the formats that repeat it.
	Name string
	// Text is the output. A structured output is its JSON text.
	Text    string
	IsError bool
}
