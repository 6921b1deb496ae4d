package transcript_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

func ExampleParse() {
	message, ok := transcript.Parse(json.RawMessage(`{"role": "assistant", "content": [
		{"type": "text", "text": "One moment."},
		{"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city":"Oslo"}}]}`))
	fmt.Println(ok, message.Role, message.Text)
	fmt.Printf("%s %s\n", message.ToolCalls[0].Name, message.ToolCalls[0].Arguments)
	// Output:
	// true assistant One moment.
	// get_weather {"city":"Oslo"}
}

// This selects a prompt from a conversation, and then searches all conversations.
func Example() {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	ctx := context.Background()
	set, err := logset.Open[message](ctx, "mem:")
	if err != nil {
		log.Panic(err)
	}
	defer set.Close()
	chat, err := set.Log("user-7/ops")
	if err != nil {
		log.Panic(err)
	}
	err = chat.Append(ctx,
		message{"system", "Be brief."},
		message{"user", "When does the staging backup run?"},
		message{"assistant", "Every night at two."},
		message{"user", "Move it to three."})
	if err != nil {
		log.Panic(err)
	}

	prompt, err := transcript.Window(ctx, chat, transcript.Budget{MaxTokens: 40})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(prompt)

	matches, err := transcript.Search(ctx, set, transcript.Query{Prefix: "user-7/", Text: "staging backup"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(matches[0].LogID, matches[0].Index, matches[0].Snippet)
	// Output:
	// [{system Be brief.} {assistant Every night at two.} {user Move it to three.}]
	// user-7/ops 1 When does the staging backup run?
}
