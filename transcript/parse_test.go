package transcript_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/transcript"
)

type (
	message = transcript.Message
	calls   = []transcript.ToolCall
	results = []transcript.ToolResult
)

var (
	osloArguments = json.RawMessage(`{"city":"Oslo"}`)
	weatherCall   = calls{{ID: "c1", Name: "weather", Arguments: osloArguments}}
	noon          = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

var parseCases = []struct {
	name, entry string
	expected    message
}{
	{"chat text", `{"role":"developer","content":"Be brief."}`, message{Role: "system", Text: "Be brief."}},
	{
		"chat blocks", `{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"x"}},{"type":"text","text":"b"}]}`,
		message{Role: "user", Text: "a\n\nb", Attachments: []string{"image_url"}},
	},
	{
		"chat call", `{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"weather","arguments":"{\"city\":\"Oslo\"}"}}]}`,
		message{Role: "assistant", ToolCalls: weatherCall},
	},
	{
		"chat call with truncated arguments", `{"role":"assistant","tool_calls":[{"id":"c1","function":{"name":"f","arguments":"{\"ci"}}]}`,
		message{Role: "assistant", ToolCalls: calls{{ID: "c1", Name: "f", Arguments: json.RawMessage(`"{\"ci"`)}}},
	},
	{"role and text", `{"id":"m1","role":"user","text":"Hi"}`, message{ID: "m1", Role: "user", Text: "Hi"}},
	{"chat result", `{"role":"tool","tool_call_id":"c1","content":"3 °C"}`, message{Role: "tool", ToolResults: results{{CallID: "c1", Text: "3 °C"}}}},
	{"chat completion", `{"choices":[{"message":{"role":"assistant","content":"Hi"}}]}`, message{Role: "assistant", Text: "Hi"}},
	{"responses reasoning", `{"type":"reasoning","summary":[{"type":"summary_text","text":"Hm."}]}`, message{Role: "assistant", Reasoning: "Hm."}},
	{
		"responses custom call", `{"type":"custom_tool_call","call_id":"c1","name":"patch","input":"*** Begin"}`,
		message{Role: "assistant", ToolCalls: calls{{ID: "c1", Name: "patch", Arguments: json.RawMessage(`"*** Begin"`)}}},
	},
	{
		"anthropic result", `{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","is_error":true,"content":[{"type":"text","text":"no"},{"type":"image","source":{}}]}]}`,
		message{Role: "user", ToolResults: results{{CallID: "c1", Text: "no\n[image]", IsError: true}}},
	},
	{
		"gemini call", `{"role":"model","parts":[{"text":"Hm.","thought":true},{"functionCall":{"name":"weather","args":{"city":"Oslo"}}}]}`,
		message{Role: "assistant", Reasoning: "Hm.", ToolCalls: calls{{Name: "weather", Arguments: osloArguments}}},
	},
	{
		"adk result", `{"author":"a","timestamp":1772366400.0,"content":{"role":"user","parts":[{"function_response":{"id":"c1","name":"weather","response":{"error":"no"}}}]}}`,
		message{Role: "user", Time: noon, ToolResults: results{{CallID: "c1", Name: "weather", Text: "no", IsError: true}}},
	},
	{
		"entry with a lone surrogate", `{"id":"1","type":"input","timestamp":1772366400000,"data":{"type":"function_call_output","call_id":"c1","output":"cut \ud83d"}}`,
		message{Role: "tool", Time: noon, ToolResults: results{{CallID: "c1", Text: "cut \ufffd"}}},
	},
	{
		"codex call", `{"timestamp":"2026-03-01T12:00:00Z","type":"response_item","payload":{"type":"function_call","name":"weather","call_id":"c1","arguments":"{\"city\":\"Oslo\"}"}}`,
		message{Role: "assistant", Time: noon, ToolCalls: weatherCall},
	},
	{
		"codex structured failure", `{"type":"response_item","payload":{"type":"function_call_output","call_id":"c1","output":"{\"output\":\"no\",\"metadata\":{\"exit_code\":2}}"}}`,
		message{Role: "tool", ToolResults: results{{CallID: "c1", Text: "no", IsError: true}}},
	},
	{
		"codex text failure", `{"type":"response_item","payload":{"type":"function_call_output","call_id":"c1","output":"Exit code: 1\nOutput:\nno"}}`,
		message{Role: "tool", ToolResults: results{{CallID: "c1", Text: "Exit code: 1\nOutput:\nno", IsError: true}}},
	},
	{
		"claude code call", `{"type":"assistant","sessionId":"s","message":{"id":"m1","role":"assistant","content":[{"type":"tool_use","id":"c1","name":"weather","input":{"city":"Oslo"}}]}}`,
		message{ID: "m1", Role: "assistant", ToolCalls: weatherCall},
	},
	{"claude code injected", `{"type":"user","isMeta":true,"message":{"role":"user","content":"Caveat"}}`, message{Role: "user", Text: "Caveat", IsInjected: true}},
	{
		"claude code API error", `{"type":"assistant","isApiErrorMessage":true,"message":{"role":"assistant","content":[{"type":"text","text":"Overloaded"}]}}`,
		message{Role: "assistant", Error: "Overloaded"},
	},
	{
		"pi call", `{"type":"message","message":{"role":"assistant","content":[{"type":"thinking","thinking":"Hm."},{"type":"toolCall","id":"c1","name":"weather","arguments":{"city":"Oslo"}}]}}`,
		message{Role: "assistant", Reasoning: "Hm.", ToolCalls: weatherCall},
	},
	{
		"pi result", `{"type":"message","message":{"role":"toolResult","toolCallId":"c1","toolName":"weather","isError":true,"content":[{"type":"text","text":"no"}]}}`,
		message{Role: "tool", ToolResults: results{{CallID: "c1", Name: "weather", Text: "no", IsError: true}}},
	},
	{
		"pi shell command", `{"type":"message","message":{"role":"bashExecution","command":"ls","output":"a","exitCode":0}}`,
		message{Role: "user", ToolCalls: calls{{Name: "bash", Arguments: json.RawMessage(`"ls"`)}}, ToolResults: results{{Name: "bash", Text: "a"}}},
	},
	{"pi compaction", `{"type":"compaction","summary":"So far"}`, message{Role: "user", Text: "So far", IsInjected: true}},
}

func TestParse_EveryFormat(t *testing.T) {
	for _, c := range parseCases {
		actual, isMessage := transcript.Parse(json.RawMessage(c.entry))
		assert.True(t, isMessage, c.name)
		assert.Equal(t, c.expected, actual, c.name)
	}
}

func TestParse_RejectsOtherEntries(t *testing.T) {
	for entry, isMetadata := range map[string]bool{
		``: false, `null`: false, `"text"`: false, `[1]`: false, `{"role":"user","content":"cut`: false,
		`{"role":"admin","name":"root"}`:                                                            false,
		`{"parts":[{"sku":7}]}`:                                                                     false,
		`{"id":"1","type":"state","data":{"turn":3},"timestamp":1}`:                                 false,
		`{"type":"summary","summary":"s","leafUuid":"u"}`:                                           true,
		`{"type":"file-history-snapshot","snapshot":{}}`:                                            true,
		`{"type":"progress","sessionId":"s","data":{"message":{"role":"user","content":"a"}}}`:      true,
		`{"type":"event_msg","timestamp":"t","payload":{"type":"user_message","message":"repeat"}}`: true,
		`{"type":"model_change","id":"1","timestamp":"t"}`:                                          true,
	} {
		_, isMessage := transcript.Parse(json.RawMessage(entry))
		assert.False(t, isMessage, entry)
		assert.Equal(t, isMetadata, transcript.IsMetadata(json.RawMessage(entry)), entry)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range parseCases {
		f.Add([]byte(c.entry))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		parsed, isMessage := transcript.Parse(entry)
		require.Equal(t, isMessage, parsed.Role != "")
		for _, call := range parsed.ToolCalls {
			require.True(t, call.Arguments == nil || json.Valid(call.Arguments))
		}
	})
}
