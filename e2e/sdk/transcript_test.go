package sdk

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	eino "github.com/cloudwego/eino/schema"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/transcript"
)

const weatherArguments = `{"city":"Oslo"}`

// A conversation is the same exchange in one SDK's types: a question, reasoning
// and a call, its result, and an answer.
type conversation[T any] struct {
	system   []T // empty if the SDK keeps instructions outside the history
	question T
	call     []T // the entries of one response
	result   T
	answer   T

	callID, reasoning string
}

// checkTranscript stores the conversation, parses what was stored, and selects
// a window at every budget.
func checkTranscript[T any](t *testing.T, c conversation[T]) {
	t.Helper()
	log, err := jsonl.Open[T](filepath.Join(t.TempDir(), "log.jsonl"), jsonl.NoSync())
	require.NoError(t, err)
	defer log.Close()
	values := slices.Concat(c.system, []T{c.question}, c.call, []T{c.result, c.answer})
	require.NoError(t, log.Append(t.Context(), values...))
	page, err := log.Raw().Next(t.Context(), agentstorage.Start, 0)
	require.NoError(t, err)

	var messages []transcript.Message
	for _, entry := range page.Entries {
		message, isMessage := transcript.Parse(entry)
		require.True(t, isMessage, "%s", entry)
		messages = append(messages, message)
	}
	for _, system := range messages[:len(c.system)] {
		assert.Equal(t, transcript.Message{Role: transcript.RoleSystem, Text: "Be brief."}, system)
	}
	question, result, answer := messages[len(c.system)], messages[len(messages)-2], messages[len(messages)-1]
	reasoning, call := messages[len(c.system)+1], messages[len(messages)-3]
	assert.Equal(t, []string{transcript.RoleUser, "Weather?"}, []string{question.Role, question.Text})
	assert.Len(t, question.Attachments, 1)
	assert.Equal(t, c.reasoning, reasoning.Reasoning)
	assert.Equal(t, transcript.RoleAssistant, call.Role)
	assert.Equal(t, []transcript.ToolCall{{ID: c.callID, Name: "weather", Arguments: json.RawMessage(weatherArguments)}}, call.ToolCalls)
	require.Len(t, result.ToolResults, 1)
	assert.Equal(t, []string{c.callID, "3 °C"}, []string{result.ToolResults[0].CallID, result.ToolResults[0].Text})
	assert.Equal(t, []string{transcript.RoleAssistant, "Cold."}, []string{answer.Role, answer.Text})

	validCounts := []int{len(c.call) + 3, len(c.call) + 2, 1} // of entries after the system messages
	for entryCount := 1; entryCount <= validCounts[0]; entryCount++ {
		budget := transcript.Budget{MaxTokens: len(c.system) + entryCount, CountTokens: func(json.RawMessage) int { return 1 }}
		actual, err := transcript.Window(t.Context(), log, budget)
		require.NoError(t, err)
		expectedCount := validCounts[slices.IndexFunc(validCounts, func(count int) bool { return count <= entryCount })]
		assert.JSONEq(t, marshalJSON(t, slices.Concat(c.system, values[len(values)-expectedCount:])), marshalJSON(t, actual))
	}
}

func TestTranscript_OpenAIChat(t *testing.T) {
	type message = openai.ChatCompletionMessageParamUnion
	checkTranscript(t, conversation[message]{
		system: []message{openai.SystemMessage("Be brief."), openai.DeveloperMessage("Be brief.")},
		question: openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
			openai.TextContentPart("Weather?"),
			openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: "https://example.com/oslo.png"}),
		}),
		call: []message{{OfAssistant: &openai.ChatCompletionAssistantMessageParam{ToolCalls: []openai.ChatCompletionMessageToolCallUnionParam{{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
				ID: "call_1", Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: "weather", Arguments: weatherArguments},
			},
		}}}}},
		result: openai.ToolMessage("3 °C", "call_1"),
		answer: openai.AssistantMessage("Cold."),
		callID: "call_1",
	})
}

// encodeConversation returns c as raw JSON, for types that their SDK cannot decode.
func encodeConversation[T any](t *testing.T, c conversation[T]) conversation[json.RawMessage] {
	encode := func(values ...T) (entries []json.RawMessage) {
		for _, value := range values {
			entries = append(entries, json.RawMessage(marshalJSON(t, value)))
		}
		return entries
	}
	return conversation[json.RawMessage]{
		encode(c.system...), encode(c.question)[0], encode(c.call...), encode(c.result)[0], encode(c.answer)[0], c.callID, c.reasoning,
	}
}

func TestTranscript_OpenAIResponses(t *testing.T) {
	type item = responses.ResponseInputItemUnionParam
	c := conversation[item]{
		system: []item{responses.ResponseInputItemParamOfMessage("Be brief.", responses.EasyInputMessageRoleDeveloper)},
		question: responses.ResponseInputItemParamOfMessage(responses.ResponseInputMessageContentListParam{
			responses.ResponseInputContentParamOfInputText("Weather?"),
			responses.ResponseInputContentParamOfInputImage(responses.ResponseInputImageDetailAuto),
		}, responses.EasyInputMessageRoleUser),
		call: []item{
			responses.ResponseInputItemParamOfReasoning("rs_1", []responses.ResponseReasoningItemSummaryParam{{Text: "Hm."}}),
			responses.ResponseInputItemParamOfFunctionCall(weatherArguments, "call_1", "weather"),
		},
		result: unmarshalJSON[item](t, `{"type":"function_call_output","call_id":"call_1","output":"3 °C"}`),
		answer: responses.ResponseInputItemParamOfMessage("Cold.", responses.EasyInputMessageRoleAssistant),
		callID: "call_1", reasoning: "Hm.",
	}
	checkTranscript(t, encodeConversation(t, c))

	c.call[1] = responses.ResponseInputItemParamOfCustomToolCall("call_1", weatherArguments, "weather")
	c.result = responses.ResponseInputItemParamOfCustomToolCallOutput("call_1", "3 °C")
	checkTranscript(t, encodeConversation(t, c))
}

func TestTranscript_Anthropic(t *testing.T) {
	checkTranscript(t, conversation[anthropic.MessageParam]{
		question: anthropic.NewUserMessage(anthropic.NewTextBlock("Weather?"), anthropic.NewImageBlockBase64("image/png", "iVBORw0K")),
		call: []anthropic.MessageParam{anthropic.NewAssistantMessage(
			anthropic.NewThinkingBlock("EqQB", "Hm."), anthropic.NewToolUseBlock("toolu_1", map[string]any{"city": "Oslo"}, "weather"))},
		result: anthropic.NewUserMessage(anthropic.NewToolResultBlock("toolu_1", "3 °C", false)),
		answer: anthropic.NewAssistantMessage(anthropic.NewTextBlock("Cold.")),
		callID: "toolu_1", reasoning: "Hm.",
	})

	search, isMessage := transcript.Parse(json.RawMessage(marshalJSON(t, unmarshalJSON[anthropic.Message](t, anthropicSearch).ToParam())))
	require.True(t, isMessage)
	assert.Equal(t, "web_search", search.ToolCalls[0].Name)
	assert.Equal(t, []transcript.ToolResult{{CallID: "srvtoolu_1", Text: "Oslo https://example.com/oslo"}}, search.ToolResults)
}

func TestTranscript_Gemini(t *testing.T) {
	checkTranscript(t, conversation[*genai.Content]{
		question: genai.NewContentFromParts([]*genai.Part{genai.NewPartFromText("Weather?"), genai.NewPartFromBytes([]byte{1}, "image/png")}, genai.RoleUser),
		call: []*genai.Content{genai.NewContentFromParts([]*genai.Part{
			{Text: "Hm.", Thought: true}, genai.NewPartFromFunctionCall("weather", map[string]any{"city": "Oslo"}),
		}, genai.RoleModel)},
		result:    genai.NewContentFromFunctionResponse("weather", map[string]any{"output": "3 °C"}, genai.RoleUser),
		answer:    genai.NewContentFromText("Cold.", genai.RoleModel),
		reasoning: "Hm.",
	})
}

func TestTranscript_EinoMessage(t *testing.T) {
	call := eino.AssistantMessage("", []eino.ToolCall{{ID: "call_1", Function: eino.FunctionCall{Name: "weather", Arguments: weatherArguments}}})
	call.ReasoningContent = "Hm."
	checkTranscript(t, conversation[*eino.Message]{
		system: []*eino.Message{eino.SystemMessage("Be brief.")},
		question: &eino.Message{Role: eino.User, UserInputMultiContent: []eino.MessageInputPart{
			{Type: eino.ChatMessagePartTypeText, Text: "Weather?"},
			{Type: eino.ChatMessagePartTypeImageURL, Image: &eino.MessageInputImage{}},
		}},
		call:   []*eino.Message{call},
		result: eino.ToolMessage("3 °C", "call_1"),
		answer: eino.AssistantMessage("Cold.", nil),
		callID: "call_1", reasoning: "Hm.",
	})
}

func TestTranscript_EinoAgenticMessage(t *testing.T) {
	newMessage := func(role eino.AgenticRoleType, blocks ...*eino.ContentBlock) *eino.AgenticMessage {
		return &eino.AgenticMessage{Role: role, ContentBlocks: blocks}
	}
	checkTranscript(t, conversation[*eino.AgenticMessage]{
		system: []*eino.AgenticMessage{eino.SystemAgenticMessage("Be brief.")},
		question: newMessage(eino.AgenticRoleTypeUser,
			eino.NewContentBlock(&eino.UserInputText{Text: "Weather?"}), eino.NewContentBlock(&eino.UserInputImage{URL: "https://example.com/oslo.png"})),
		call: []*eino.AgenticMessage{newMessage(eino.AgenticRoleTypeAssistant,
			eino.NewContentBlock(&eino.Reasoning{Text: "Hm."}),
			eino.NewContentBlock(&eino.FunctionToolCall{CallID: "call_1", Name: "weather", Arguments: weatherArguments}))},
		result: newMessage(eino.AgenticRoleTypeUser, eino.NewContentBlock(&eino.FunctionToolResult{
			CallID: "call_1", Name: "weather",
			Content: []*eino.FunctionToolResultContentBlock{{Type: eino.FunctionToolResultContentBlockTypeText, Text: &eino.UserInputText{Text: "3 °C"}}},
		})),
		answer: newMessage(eino.AgenticRoleTypeAssistant, eino.NewContentBlock(&eino.AssistantGenText{Text: "Cold."})),
		callID: "call_1", reasoning: "Hm.",
	})
}
