package transcript

import (
	"cmp"
	"strings"
)

// addContent adds a string, or an array of typed content blocks.
func (b *messageBuilder) addContent(content value) {
	if !content.hasKind('[') {
		b.addText(content.asText())
		return
	}
	for _, element := range content.asArray() {
		if element.hasKind('{') {
			b.addBlock(element.asObject())
		} else {
			b.addText(element.asText())
		}
	}
}

// addBlock adds a content block of OpenAI, Anthropic, eino or pi.
func (b *messageBuilder) addBlock(block object) {
	blockType := block.getString("type")
	// eino's AgenticMessage nests a block's fields under its type.
	if nested := block.getObject(blockType); nested != nil {
		block = nested
	}
	switch {
	case blockType == "thinking" || blockType == "reasoning" || blockType == "redacted_thinking":
		b.addReasoning(block.getString("thinking", "text"))
	case blockType == "toolCall" || strings.HasSuffix(blockType, "tool_use") || strings.HasSuffix(blockType, "tool_call"):
		b.addToolCall(block.getString("call_id", "id"), block)
	case strings.HasSuffix(blockType, "tool_result"):
		content := block.get("content")
		b.ToolResults = append(b.ToolResults, ToolResult{
			CallID:  block.getString("tool_use_id", "call_id"),
			Name:    block.getString("name"),
			Text:    formatOutput(content),
			IsError: block.get("is_error").isTrue() || strings.HasSuffix(content.asObject().getString("type"), "_error"),
		})
	case strings.HasSuffix(blockType, "text") || blockType == "refusal" || blockType == "" && block.has("text"):
		b.addText(block.getString("text", "refusal"))
	default:
		b.Attachments = append(b.Attachments, cmp.Or(blockType, "data"))
	}
}

// formatOutput returns a tool's output as text. Media blocks become their type in brackets.
func formatOutput(output value) string {
	blocks := output.asArray()
	if len(blocks) == 0 {
		return output.asText()
	}
	lines := make([]string, len(blocks))
	for i, element := range blocks {
		block := element.asObject()
		blockType := block.getString("type")
		switch {
		case blockType == "":
			return output.asText() // an array of data, not of blocks
		case block.get("text").hasKind('{'):
			lines[i] = block.getObject("text").getString("text")
		case strings.HasSuffix(blockType, "text"):
			lines[i] = block.getString("text")
		case block.has("url") && block.has("title"):
			lines[i] = block.getString("title") + " " + block.getString("url")
		case block.has("source", "data", "image_url", "file_data", "file_id", blockType):
			lines[i] = "[" + blockType + "]"
		default:
			lines[i] = element.asText()
		}
	}
	return strings.Join(lines, "\n")
}

// The Python SDK and ADK store Gemini's fields in snake case.
var geminiPartFields = []string{
	"text", "functionCall", "function_call", "functionResponse", "function_response",
	"inlineData", "inline_data", "fileData", "file_data",
}

func (b *messageBuilder) addGeminiPart(part object) {
	if call := part.getObject("functionCall", "function_call"); call != nil {
		b.addToolCall(call.getString("id"), call)
	}
	if result := part.getObject("functionResponse", "function_response"); result != nil {
		output := result.get("response")
		fields := output.asObject()
		if len(fields) == 1 && fields.has("output", "result", "error") {
			output = fields[0].Value
		}
		b.ToolResults = append(b.ToolResults, ToolResult{
			CallID: result.getString("id"), Name: result.getString("name"), Text: output.asText(), IsError: fields.has("error"),
		})
	}
	const codeToolName = "code_execution"
	if code := part.getObject("executableCode", "executable_code"); code != nil {
		b.ToolCalls = append(b.ToolCalls, ToolCall{ID: code.getString("id"), Name: codeToolName, Arguments: code.get("code").asArguments()})
	}
	if result := part.getObject("codeExecutionResult", "code_execution_result"); result != nil {
		b.ToolResults = append(b.ToolResults, ToolResult{
			CallID: result.getString("id"), Name: codeToolName, Text: result.getString("output"),
			IsError: result.getString("outcome") != "OUTCOME_OK",
		})
	}
	if media := part.getObject("inlineData", "inline_data", "fileData", "file_data"); media != nil {
		b.Attachments = append(b.Attachments, cmp.Or(media.getString("mimeType", "mime_type"), "file"))
	}
	if part.get("thought").isTrue() {
		b.addReasoning(part.getString("text"))
	} else {
		b.addText(part.getString("text"))
	}
}

// addResponsesItem adds an item of OpenAI's Responses API that has no role.
func (b *messageBuilder) addResponsesItem(item object) bool {
	itemType := item.getString("type")
	switch {
	case itemType == "reasoning" && item.has("summary", "encrypted_content", "content"):
		b.Role = RoleAssistant
		for _, field := range []string{"summary", "content"} {
			for _, block := range item.get(field).asArray() {
				b.addReasoning(block.asObject().getString("text"))
			}
		}
	case strings.HasSuffix(itemType, "_call") && item.has("call_id", "status", "arguments", "action"):
		b.Role = RoleAssistant
		b.addToolCall(item.getString("call_id", "id"), item)
	case strings.HasSuffix(itemType, "_output") && item.has("call_id") || itemType == "local_shell_call_output":
		b.Role = RoleTool
		b.ToolResults = append(b.ToolResults, ToolResult{
			CallID: item.getString("call_id", "id"), Text: formatOutput(item.get("output", "tools")),
			IsError: item.getString("status") == "failed",
		})
	default:
		return false
	}
	return true
}
