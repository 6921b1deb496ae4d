package main

import (
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/chatformat"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/transcript"
)

// maxChatBlockLines is the most lines printed of a tool call, a tool result,
// reasoning or injected context. A message's own text is printed in full.
const maxChatBlockLines = 8

// newChatPrinter returns a sink that writes entries as a conversation, with terminal
// controls escaped. It omits session metadata, and writes other entries as JSON.
func newChatPrinter(w io.Writer) entrySink {
	printJSON := newJSONLinesPrinter(w)
	previousRole := ""
	return func(entries []json.RawMessage) error {
		for i, entry := range entries {
			message, isMessage := transcript.Parse(entry)
			var err error
			switch {
			case isMessage:
				_, err = io.WriteString(w, formatChatMessage(message, &previousRole))
			case !transcript.IsMetadata(entry):
				err = printJSON(entries[i : i+1])
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// formatChatMessage starts with a heading if the role differs from previousRole,
// which it updates. Only a heading starts in the first column.
func formatChatMessage(message transcript.Message, previousRole *string) string {
	text := chatformat.FormatText(message, maxChatBlockLines)
	if text == "" {
		return ""
	}
	text = terminal.EscapeLines(strings.ReplaceAll(text, "\t", "    "))
	isOnlyResults := message.Text == "" && len(message.ToolCalls) == 0 && len(message.ToolResults) > 0
	if *previousRole != "" && (isOnlyResults || message.Role == *previousRole && message.Role != transcript.RoleUser) {
		return text
	}
	heading := terminal.EscapeText(chatformat.FormatHeading(message, time.Local)) + "\n"
	if *previousRole != "" {
		heading = "\n" + heading
	}
	*previousRole = message.Role
	return heading + text
}
