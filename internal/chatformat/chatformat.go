// Package chatformat is the presentation of messages that the conversation viewer
// and the command share.
package chatformat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/transcript"
)

// contextTagPattern matches the start tag of a block that a coding agent injects,
// such as <system-reminder> or <environment_context>. No HTML element has such a name.
var contextTagPattern = regexp.MustCompile(`^<([a-z]+[-_ ][a-z_ -]+)>`)

// SplitContext separates the instructions and context that an agent put in a
// message from the text that its author wrote.
func SplitContext(message transcript.Message) (context, text string) {
	text = strings.TrimSpace(message.Text)
	isUser := message.Role == transcript.RoleUser
	if message.Role == transcript.RoleSystem || message.IsInjected || isUser && strings.HasPrefix(text, "# AGENTS.md instructions") {
		return text, ""
	}
	if !isUser {
		return "", message.Text
	}
	rest := text
	for {
		const maxTagSize = 64
		match := contextTagPattern.FindStringSubmatch(rest[:min(len(rest), maxTagSize)])
		if match == nil {
			break
		}
		_, after, isClosed := strings.Cut(rest, "</"+match[1]+">")
		if !isClosed {
			break
		}
		rest = strings.TrimSpace(after)
	}
	if len(rest) == len(text) {
		return "", message.Text
	}
	return strings.TrimSpace(text[:len(text)-len(rest)]), rest
}

// primaryArguments are the arguments that best identify a tool call, in order of preference.
var primaryArguments = []string{"command", "cmd", "pattern", "query", "file_path", "path", "url", "description"}

// SummarizeArguments returns the main argument of a tool call, or else all of them.
func SummarizeArguments(arguments json.RawMessage) string {
	summary := []byte(arguments)
	bestRank := len(primaryArguments)
	_, _ = rawjson.ScanObject(arguments, func(member rawjson.Member) { // arguments need not be an object
		if rank := slices.Index(primaryArguments, string(member.Name())); rank >= 0 && rank < bestRank {
			summary, bestRank = member.Value, rank
		}
	})
	if len(summary) > 0 && summary[0] == '"' {
		return string(rawjson.Unquote(summary))
	}
	var words []string
	if len(summary) > 0 && summary[0] == '[' && json.Unmarshal(summary, &words) == nil {
		return strings.Join(words, " ")
	}
	if string(summary) == "{}" {
		return ""
	}
	return string(summary)
}

// FormatText returns message as indented plain text, without a role heading.
// If maxLines is positive, it is the most lines of each tool call, tool result,
// reasoning and injected context. The text is not escaped.
func FormatText(message transcript.Message, maxLines int) string {
	var output strings.Builder
	context, text := SplitContext(message)
	writeBlock(&output, "[context] ", context, maxLines)
	writeBlock(&output, "[reasoning] ", message.Reasoning, maxLines)
	writeBlock(&output, "", text, 0)
	for _, attachment := range message.Attachments {
		writeBlock(&output, "", "["+attachment+"]", 0)
	}
	writeBlock(&output, "[error] ", message.Error, 0)
	for _, call := range message.ToolCalls {
		arguments := string(call.Arguments)
		if maxLines > 0 {
			arguments = SummarizeArguments(call.Arguments)
		}
		writeBlock(&output, "→ ", call.Name+" "+arguments, maxLines)
	}
	for _, result := range message.ToolResults {
		label := "← "
		if result.IsError {
			label = "← [error] "
		}
		writeBlock(&output, label, cmp.Or(strings.Trim(result.Text, "\r\n"), "(no output)"), maxLines)
	}
	return output.String()
}

// maxLineSize is the most bytes of one line in a block that is limited by maxLines.
const maxLineSize = 400

func writeBlock(output *strings.Builder, label, text string, maxLines int) {
	text = strings.TrimRight(text, rawjson.Space)
	continuation := ""
	if label != "" {
		continuation = "  "
	}
	lineCount := 0
	for line := range strings.Lines(text) {
		if maxLines > 0 && lineCount == maxLines {
			fmt.Fprintf(output, "  %s… %d of %d lines shown\n", label, maxLines, strings.Count(text, "\n")+1)
			return
		}
		line = strings.TrimRight(line, "\r\n")
		if maxLines > 0 && len(line) > maxLineSize {
			line = strings.ToValidUTF8(line[:maxLineSize], "") + "…"
		}
		if line != "" {
			output.WriteString("  " + label + line)
		}
		output.WriteByte('\n')
		label = continuation
		lineCount++
	}
}

// FormatHeading returns the line that introduces message, such as "user  2026-03-01 12:00:00".
func FormatHeading(message transcript.Message, location *time.Location) string {
	if message.Time.IsZero() {
		return message.Role
	}
	return message.Role + "  " + message.Time.In(location).Format(time.DateTime)
}
