package transcript

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
)

// maxEnvelopeDepth is how many envelopes may surround a message. An Entry that
// holds a Gemini response has three.
const maxEnvelopeDepth = 4

// Parse returns the message in entry. It reports false for invalid JSON, for an
// unknown format and for a session file's metadata; see [IsMetadata].
func Parse(entry json.RawMessage) (Message, bool) {
	var builder messageBuilder
	if !builder.addEntry(parseObject(entry), 0) {
		return Message{}, false
	}
	return builder.build(), true
}

// IsMetadata reports whether an entry that [Parse] rejects is a record of Claude
// Code, Codex or pi, such as a token count or a file snapshot, and not an
// unknown format. Viewers hide such entries by default.
func IsMetadata(entry json.RawMessage) bool {
	record := parseObject(entry)
	recordType := record.getString("type")
	if recordType == "" {
		return false
	}
	isClaudeCode := record.has("sessionId", "leafUuid") || strings.HasPrefix(recordType, "file-history-")
	isCodex := record.has("timestamp") && record.has("payload") && codexMetadataTypes[recordType]
	isPi := record.has("timestamp") && piMetadataTypes[recordType]
	return isClaudeCode || isCodex || isPi
}

var (
	codexMetadataTypes = map[string]bool{
		"session_meta": true, "turn_context": true, "event_msg": true, "compacted": true, "response_item": true, "world_state": true,
	}
	piMetadataTypes = map[string]bool{
		"session": true, "session_info": true, "model_change": true, "thinking_level_change": true, "label": true, "custom": true,
	}
	normalizedRoles = map[string]string{
		"developer": RoleSystem, "model": RoleAssistant, "function": RoleTool, "toolResult": RoleTool,
	}
)

// A messageBuilder collects the blocks of one message. Texts are joined once, at the end.
type messageBuilder struct {
	Message
	textBlocks, reasoningBlocks []string
}

func (b *messageBuilder) build() Message {
	b.Text = strings.Join(b.textBlocks, "\n\n")
	b.Reasoning = strings.Join(b.reasoningBlocks, "\n\n")
	return b.Message
}

func (b *messageBuilder) addText(text string) {
	if text != "" {
		b.textBlocks = append(b.textBlocks, text)
	}
}

func (b *messageBuilder) addReasoning(text string) {
	if text != "" {
		b.reasoningBlocks = append(b.reasoningBlocks, text)
	}
}

// addEntry adds a message or an envelope around one, and reports whether it found a message.
func (b *messageBuilder) addEntry(entry object, depth int) bool {
	if entry == nil || depth > maxEnvelopeDepth {
		return false
	}
	if b.Time.IsZero() {
		b.Time = parseTimestamp(entry.get("timestamp"))
	}
	if b.addRoleMessage(entry) || b.addResponsesItem(entry) || b.addPiEntry(entry) {
		return true
	}
	switch {
	case entry.getString("type") == "response_item":
		return b.addCodexItem(entry.getObject("payload"), depth)
	case entry.has("message"):
		return b.addSessionMessage(entry, depth)
	case entry.has("choices", "candidates"):
		alternatives := entry.get("choices", "candidates").asArray()
		return len(alternatives) > 0 && b.addEntry(alternatives[0].asObject(), depth+1)
	case entry.getString("object") == "response":
		for _, item := range entry.get("output").asArray() {
			b.addEntry(item.asObject(), depth+1)
		}
		return b.Role != ""
	case entry.getString("type") == "progress":
		return false // Claude Code repeats a subagent's messages under "data"
	}
	return b.addEntry(entry.getObject("data", "content", "Content"), depth+1)
}

// addRoleMessage adds an object that has a role and content, which every
// provider's message is.
func (b *messageBuilder) addRoleMessage(message object) bool {
	role := message.getString("role")
	parts := message.get("parts").asArray()
	if role == "" && len(parts) > 0 && parts[0].asObject().has(geminiPartFields...) {
		role = RoleUser // Gemini's default
	}
	if role == "" || !message.has(contentFields...) {
		return false
	}
	b.ID = message.getString("id")
	b.Role = cmp.Or(normalizedRoles[role], role)
	b.Error = message.getString("errorMessage")
	b.addReasoning(message.getString("reasoning_content", "reasoning"))

	if b.Role == RoleTool && message.has("content") {
		b.ToolResults = append(b.ToolResults, ToolResult{
			CallID:  message.getString("tool_call_id", "toolCallId"),
			Name:    message.getString("name", "tool_name", "toolName"),
			Text:    formatOutput(message.get("user_input_multi_content", "content")),
			IsError: message.get("isError", "is_error").isTrue(),
		})
		return true
	}
	// eino repeats the text of its multi-part fields in content.
	b.addContent(message.get("user_input_multi_content", "assistant_output_multi_content", "multi_content", "content_blocks", "content", "text"))
	b.addText(message.getString("refusal"))
	for _, part := range parts {
		b.addGeminiPart(part.asObject())
	}
	for _, element := range message.get("tool_calls").asArray() {
		call := element.asObject()
		b.addToolCall(call.getString("id"), call.getObject("function", "custom"))
	}
	if message.has("function_call") {
		b.addToolCall("", message.getObject("function_call"))
	}
	return true
}

var contentFields = []string{
	"content", "text", "parts", "tool_calls", "function_call", "refusal", "content_blocks",
	"multi_content", "user_input_multi_content", "assistant_output_multi_content",
}

// addToolCall adds the call whose name and arguments are members of call.
func (b *messageBuilder) addToolCall(id string, call object) {
	b.ToolCalls = append(b.ToolCalls, ToolCall{
		ID:        id,
		Name:      cmp.Or(call.getString("name"), strings.TrimSuffix(call.getString("type"), "_call")),
		Arguments: call.get("arguments", "input", "args", "action", "actions", "operation", "queries", "code").asArguments(),
	})
}

// parseTimestamp accepts RFC 3339 text, and Unix seconds or milliseconds.
func parseTimestamp(timestamp value) time.Time {
	if !timestamp.isPresent() {
		return time.Time{}
	}
	if timestamp.hasKind('"') {
		parsed, _ := time.Parse(time.RFC3339, timestamp.asString()) // zero if it has another form
		return parsed
	}
	const minMilliseconds, maxMilliseconds = 1e11, 1e14 // the years 1973 and 5138
	number, err := strconv.ParseFloat(string(timestamp), 64)
	if err != nil || number <= 0 || number >= maxMilliseconds {
		return time.Time{}
	}
	if number < minMilliseconds {
		number *= 1000
	}
	return time.UnixMilli(int64(math.Round(number))).UTC()
}
