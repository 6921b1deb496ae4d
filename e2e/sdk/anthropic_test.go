package sdk

import (
	"encoding/json"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/stretchr/testify/require"
)

const (
	anthropicMessage = `{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-4-5","stop_reason":"tool_use",
		"stop_sequence":null,"usage":{"input_tokens":12,"output_tokens":7},"content":[
		{"type":"thinking","thinking":"Look it up.","signature":"EqQB"},
		{"type":"redacted_thinking","data":"EmwK"},
		{"type":"text","text":"One moment.","citations":[{"type":"char_location","cited_text":"Oslo","document_index":0,
		"document_title":"Cities","start_char_index":0,"end_char_index":4}]},
		{"type":"tool_use","id":"toolu_1","name":"weather","input":{"city":"Oslo","days":2},"caller":{"type":"direct"}}]}`

	anthropicSearch = `{"id":"msg_2","type":"message","role":"assistant","model":"claude-sonnet-4-5","stop_reason":"end_turn","content":[
		{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{"query":"Oslo"}},
		{"type":"web_search_tool_result","tool_use_id":"srvtoolu_1","content":[
		{"type":"web_search_result","title":"Oslo","url":"https://example.com/oslo","encrypted_content":"Eqgf","page_age":"1 day"}]}]}`
)

func TestAnthropic_RoundTrip(t *testing.T) {
	reply, search := unmarshalJSON[anthropic.Message](t, anthropicMessage), unmarshalJSON[anthropic.Message](t, anthropicSearch)
	cached := anthropic.NewTextBlock("A long preamble.")
	cached.OfText.CacheControl = anthropic.NewCacheControlEphemeralParam()
	messages := map[string]anthropic.MessageParam{
		"text":   anthropic.NewUserMessage(anthropic.NewTextBlock("Weather? <now> & \u2028")),
		"cached": anthropic.NewUserMessage(cached),
		"images": anthropic.NewUserMessage(
			anthropic.NewImageBlockBase64("image/png", "iVBORw0K"),
			anthropic.NewImageBlock(anthropic.URLImageSourceParam{URL: "https://example.com/oslo.png"})),
		"documents": anthropic.NewUserMessage(
			anthropic.NewDocumentBlock(anthropic.Base64PDFSourceParam{Data: "JVBERi0x"}),
			anthropic.NewDocumentBlock(anthropic.PlainTextSourceParam{Data: "Oslo"})),
		"thinking":     anthropic.NewAssistantMessage(anthropic.NewThinkingBlock("EqQB", "Hm."), anthropic.NewRedactedThinkingBlock("EmwK")),
		"tool call":    anthropic.NewAssistantMessage(anthropic.NewToolUseBlock("toolu_1", map[string]any{"city": "Oslo"}, "weather")),
		"no arguments": anthropic.NewAssistantMessage(anthropic.NewToolUseBlock("toolu_1", struct{}{}, "now")),
		"tool result":  anthropic.NewUserMessage(anthropic.NewToolResultBlock("toolu_1", "3 °C", false)),
		"reply":        reply.ToParam(),
		"web search":   search.ToParam(),
	}
	params := anthropic.MessageNewParams{
		Model: "claude-sonnet-4-5", MaxTokens: 1024, System: []anthropic.TextBlockParam{{Text: "Be brief."}},
		Thinking: anthropic.ThinkingConfigParamOfEnabled(1024),
		Tools: []anthropic.ToolUnionParam{
			{OfTool: &anthropic.ToolParam{Name: "weather", InputSchema: anthropic.ToolInputSchemaParam{Properties: schema["properties"]}}},
		},
	}
	for name, message := range messages {
		checkRoundTrip(t, name, message)
		params.Messages = append(params.Messages, message)
	}
	checkRoundTrip(t, "params", params)
	params.Tools = []anthropic.ToolUnionParam{{OfWebSearchTool20250305: &anthropic.WebSearchTool20250305Param{}}}
	checkRoundTrip(t, "params with a server tool", params)
	checkRejected(t, "integer that the SDK rounds", anthropic.NewAssistantMessage(anthropic.NewToolUseBlock("toolu_1", json.RawMessage(`{"id":9007199254740995}`), "get")))

	checkExactRoundTrip(t, "message", reply)
	checkExactRoundTrip(t, "search", search)

	reply.Content[2].Text = "Edited."
	checkRejected(t, "edited message", reply)
}

func TestAnthropic_StreamRoundTrip(t *testing.T) {
	var message anthropic.Message
	for _, text := range []string{
		`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":"claude-sonnet-4-5",
			"content":[],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":12,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Is 3 < 5?"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"EqQB"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"One moment."}}`,
		`{"type":"content_block_stop","index":1}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"toolu_1","name":"weather","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"city\": "}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"\"<Oslo>\"}"}}`,
		`{"type":"content_block_stop","index":2}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"usage":{"output_tokens":7}}`,
		`{"type":"message_stop"}`,
	} {
		event := unmarshalJSON[anthropic.MessageStreamEventUnion](t, text)
		checkExactRoundTrip(t, "event", event)
		require.NoError(t, message.Accumulate(event))
	}
	checkRoundTrip(t, "accumulated", message)
	actual, err := appendAndRead(t, message)
	require.NoError(t, err)
	require.Equal(t, marshalJSON(t, message.ToParam()), marshalJSON(t, actual.ToParam()))
}
