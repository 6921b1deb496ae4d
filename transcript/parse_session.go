package transcript

import (
	"regexp"
	"strings"
)

// addSessionMessage adds a line of Claude Code or pi, which has its message under "message".
func (b *messageBuilder) addSessionMessage(line object, depth int) bool {
	if !b.addEntry(line.getObject("message"), depth+1) {
		return false
	}
	if line.get("isMeta").isTrue() || line.get("isCompactSummary").isTrue() {
		b.IsInjected = true
	}
	if line.get("isApiErrorMessage").isTrue() {
		b.Error = strings.Join(b.textBlocks, "\n")
		b.textBlocks = nil
	}
	return true
}

// addPiEntry adds the entries of pi that have no provider's form.
func (b *messageBuilder) addPiEntry(entry object) bool {
	entryType := entry.getString("type")
	switch {
	case entry.getString("role") == "bashExecution":
		const toolName = "bash"
		exitCode := entry.get("exitCode").asText()
		b.Role = RoleUser
		b.ToolCalls = append(b.ToolCalls, ToolCall{Name: toolName, Arguments: entry.get("command").asArguments()})
		b.ToolResults = append(b.ToolResults, ToolResult{Name: toolName, Text: entry.getString("output"), IsError: exitCode != "0"})
	case entryType == "custom_message" && entry.has("content"),
		(entryType == "compaction" || entryType == "branch_summary") && entry.has("summary"):
		b.Role = RoleUser // pi sends these to the model as user messages
		b.IsInjected = true
		b.addContent(entry.get("content", "summary"))
	default:
		return false
	}
	return true
}

// codexExitCodePattern matches a nonzero status in the header of a shell tool's output.
var codexExitCodePattern = regexp.MustCompile(`(?m)^(?:Exit code: |Process exited with code )-?[1-9]`)

// addCodexItem adds a Responses item. Codex reports a command's exit code only inside its output.
func (b *messageBuilder) addCodexItem(item object, depth int) bool {
	if !b.addEntry(item, depth+1) {
		return false
	}
	for i := range b.ToolResults {
		result := &b.ToolResults[i]
		if strings.HasPrefix(result.Text, `{"output":`) {
			output := parseObject([]byte(result.Text))
			if exitCode := output.getObject("metadata").get("exit_code"); exitCode != nil {
				result.Text = output.getString("output")
				result.IsError = exitCode.asText() != "0"
			}
			continue
		}
		const maxHeaderSize = 256
		header, _, _ := strings.Cut(result.Text[:min(len(result.Text), maxHeaderSize)], "Output:")
		result.IsError = result.IsError || codexExitCodePattern.MatchString(header)
	}
	return true
}
