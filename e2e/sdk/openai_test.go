package sdk

import (
	"encoding/json"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
	"github.com/stretchr/testify/require"
)

const (
	completion = `{"id":"chatcmpl-1","object":"chat.completion","created":1767225600,"model":"gpt-5.5","choices":[
		{"index":0,"finish_reason":"tool_calls","logprobs":null,"message":{"role":"assistant","content":null,"refusal":null,
		"reasoning_content":"a field that only some servers send",
		"tool_calls":[{"id":"call_1","type":"function","function":{"name":"weather","arguments":"{\"city\":\"Oslo\"}"}}]}}],
		"usage":{"prompt_tokens":12,"completion_tokens":7,"total_tokens":19}}`

	openAIResponse = `{"id":"resp_1","object":"response","created_at":1767225600,"status":"completed","model":"gpt-5.5",
		"instructions":"Be brief.","tool_choice":"auto","tools":[],"error":null,"output":[
		{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Look it up."}],"encrypted_content":"gAAAA"},
		{"type":"function_call","id":"fc_1","call_id":"call_1","name":"weather","arguments":"{\"city\":\"Oslo\"}","status":"completed"},
		{"type":"message","id":"msg_1","role":"assistant","status":"completed",
		"content":[{"type":"output_text","text":"It is <5 °C.","annotations":[]}]}]}`
)

var schema = map[string]any{"type": "object", "properties": map[string]any{"city": map[string]any{"type": "string"}}}

func TestOpenAIChat_RoundTrip(t *testing.T) {
	reply := unmarshalJSON[openai.ChatCompletion](t, completion)
	messages := map[string]openai.ChatCompletionMessageParamUnion{
		"system":    openai.SystemMessage("Be brief."),
		"developer": openai.DeveloperMessage([]openai.ChatCompletionContentPartTextParam{{Text: "Use <b> & \u2028."}}),
		"user":      openai.UserMessage("Weather?"),
		"empty":     openai.UserMessage(""),
		"media": openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
			openai.TextContentPart("What is this?"),
			openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: "data:image/png;base64,iVBORw0K", Detail: "low"}),
			openai.InputAudioContentPart(openai.ChatCompletionContentPartInputAudioInputAudioParam{Data: "UklGRg==", Format: "wav"}),
			openai.FileContentPart(openai.ChatCompletionContentPartFileFileParam{FileID: openai.String("file-1")}),
		}),
		"assistant":   openai.AssistantMessage("Cold."),
		"tool call":   reply.Choices[0].Message.ToParam(),
		"tool result": openai.ToolMessage(`{"celsius":3}`, "call_1"),
	}
	params := openai.ChatCompletionNewParams{
		Model: "gpt-5.5", Temperature: openai.Float(0), Store: openai.Bool(false), Seed: openai.Int(42),
		Tools: []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{Name: "weather", Parameters: schema}),
		},
		ToolChoice: openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("auto")},
	}
	for name, message := range messages {
		checkRoundTrip(t, name, message)
		params.Messages = append(params.Messages, message)
	}
	checkRoundTrip(t, "params", params)

	seeded := params
	seeded.Seed = openai.Int(9007199254740993)
	checkRoundTrip(t, "large seed", seeded)
	format := params
	format.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "w", Schema: schema}}
	checkRoundTrip(t, "json schema", format)
	format.ResponseFormat = openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONObject: &shared.ResponseFormatJSONObjectParam{}}
	checkRoundTrip(t, "json object", format)
	null := params
	null.TopP = param.Null[float64]()
	checkRoundTrip(t, "null", null)
	extra := openai.AssistantMessage("Cold.")
	extra.OfAssistant.SetExtraFields(map[string]any{"reasoning_content": "Hm."})
	checkRejected(t, "extra field", extra)
	extra.OfAssistant.SetExtraFields(map[string]any{"prefix": false})
	checkRejected(t, "extra field that is false", extra)
	checkRejected(t, "override", param.Override[openai.ChatCompletionMessageParamUnion](json.RawMessage(`{"role":"critic","content":"No."}`)))

	params.Tools[0].OfFunction.Function.Parameters = map[string]any{"maximum": int64(9007199254740993)}
	checkRejected(t, "integer that the SDK rounds", params)

	checkExactRoundTrip(t, "completion", reply)
	checkExactRoundTrip(t, "message", reply.Choices[0].Message)
}

func TestOpenAIChat_StreamRoundTrip(t *testing.T) {
	var stream openai.ChatCompletionAccumulator
	for _, rest := range []string{
		`"choices":[{"index":0,"delta":{"role":"assistant","content":"One "}}]`,
		`"choices":[{"index":0,"delta":{"content":"moment."}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"weather","arguments":"{"}}]}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]},"finish_reason":"tool_calls"}]`,
		`"choices":[],"usage":{"prompt_tokens":12,"completion_tokens":7,"total_tokens":19,"prompt_tokens_details":{"cached_tokens":4}}`,
	} {
		chunk := unmarshalJSON[openai.ChatCompletionChunk](t, `{"id":"chatcmpl-1","object":"chat.completion.chunk","model":"gpt-5.5",`+rest+`}`)
		checkExactRoundTrip(t, "chunk", chunk)
		require.True(t, stream.AddChunk(chunk))
	}
	checkRoundTrip(t, "accumulated", stream.ChatCompletion)
	actual, err := appendAndRead(t, stream.ChatCompletion)
	require.NoError(t, err)
	require.Equal(t, marshalJSON(t, stream.Choices[0].Message.ToParam()), marshalJSON(t, actual.Choices[0].Message.ToParam()))
}

func TestOpenAIResponses_RoundTrip(t *testing.T) {
	reply := unmarshalJSON[responses.Response](t, openAIResponse)
	reasoning, call, message := reply.Output[0].AsReasoning().ToParam(), reply.Output[1].AsFunctionCall().ToParam(), reply.Output[2].AsMessage().ToParam()
	result := responses.ResponseInputItemParamOfFunctionCallOutput(`{"celsius":3}`)
	result.OfFunctionCallOutput.CallID = openai.String("call_1")
	items := map[string]responses.ResponseInputItemUnionParam{
		"text": responses.ResponseInputItemParamOfMessage("Weather?", "user"),
		"image": responses.ResponseInputItemParamOfMessage(responses.ResponseInputMessageContentListParam{
			{OfInputText: &responses.ResponseInputTextParam{Text: "What is this?"}},
			{OfInputImage: &responses.ResponseInputImageParam{ImageURL: openai.String("data:image/png;base64,iVBORw0K"), Detail: "auto"}},
		}, "user"),
		"typed text":     {OfMessage: &responses.EasyInputMessageParam{Type: "message", Role: "user", Content: responses.EasyInputMessageContentUnionParam{OfString: openai.String("Weather?")}}},
		"reasoning":      {OfReasoning: &reasoning},
		"tool call":      {OfFunctionCall: &call},
		"tool result":    result,
		"output message": {OfOutputMessage: &message},
		"reference":      responses.ResponseInputItemParamOfItemReference("msg_1"),
	}
	params := responses.ResponseNewParams{Model: "gpt-5.5"}
	params.Input.OfString = openai.String("Weather?")
	checkRoundTrip(t, "params with text", params)
	params.Input = responses.ResponseNewParamsInputUnion{}
	for name, item := range items {
		switch name {
		case "text", "image", "reference", "output message": // the SDK tells variants apart by "type" alone
			checkRejected(t, name, item)
			raw, err := appendAndRead(t, json.RawMessage(marshalJSON(t, item)))
			require.NoError(t, err)
			require.Equal(t, marshalJSON(t, item), marshalJSON(t, param.Override[responses.ResponseInputItemUnionParam](raw)))
		default:
			checkRoundTrip(t, name, item)
		}
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, item)
	}
	checkRejected(t, "params with items", params)

	checkExactRoundTrip(t, "response", reply)
	checkExactRoundTrip(t, "reasoning item", reply.Output[0])
	checkExactRoundTrip(t, "call item", reply.Output[1])
	checkExactRoundTrip(t, "message item", reply.Output[2])
}
