package eino_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/contrib/eino"
	"github.com/agentstorage/agentstorage/itemstore"
)

const directoryVariable = "AGENTSTORAGE_TEST_EINO_DIRECTORY"

// A scriptedModel creates an item, completes it, and then quotes the prompt.
// It has no state, so each reply depends on the restored history.
type scriptedModel struct{}

func (scriptedModel) Generate(_ context.Context, history []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	callTool := func(name, arguments string) *schema.Message {
		return schema.AssistantMessage("", []schema.ToolCall{{ID: name, Function: schema.FunctionCall{Name: name, Arguments: arguments}}})
	}
	switch len(history) {
	case 1:
		return callTool("store_create", `{"type":"job","status":"ready","data":{"n":9007199254740995}}`), nil
	case 3:
		var created struct{ ID string }
		err := json.Unmarshal([]byte(history[2].Content), &created)
		return callTool("store_update", fmt.Sprintf(`{"id":%q,"status":"done"}`, created.ID)), err
	}
	return schema.AssistantMessage("Completed: "+history[0].Content, nil), nil
}

func (m scriptedModel) Stream(ctx context.Context, history []*schema.Message, _ ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	message, err := m.Generate(ctx, history)
	return schema.StreamReaderFromArray([]*schema.Message{message}), err
}

type agentState struct{ History []*schema.Message }

func init() { schema.RegisterName[*agentState]("agentstorage_test_state") }

// invokeGraph runs a model and tool loop that is interrupted before each tool call.
func invokeGraph(t *testing.T, directory string, input ...*schema.Message) (*schema.Message, error) {
	_, set := openItemTools(t, directory)
	toolsNode, err := compose.NewToolNode(t.Context(), &compose.ToolsNodeConfig{Tools: eino.NewTools(set)})
	require.NoError(t, err)

	graph := compose.NewGraph[[]*schema.Message, *schema.Message](
		compose.WithGenLocalState(func(context.Context) *agentState { return &agentState{} }))
	require.NoError(t, graph.AddChatModelNode("model", scriptedModel{},
		compose.WithStatePreHandler(func(_ context.Context, messages []*schema.Message, state *agentState) ([]*schema.Message, error) {
			state.History = append(state.History, messages...)
			return state.History, nil
		}),
		compose.WithStatePostHandler(func(_ context.Context, reply *schema.Message, state *agentState) (*schema.Message, error) {
			state.History = append(state.History, reply)
			return reply, nil
		})))
	require.NoError(t, graph.AddToolsNode("tools", toolsNode))
	require.NoError(t, graph.AddEdge(compose.START, "model"))
	require.NoError(t, graph.AddEdge("tools", "model"))
	require.NoError(t, graph.AddBranch("model", compose.NewGraphBranch(func(_ context.Context, reply *schema.Message) (string, error) {
		if len(reply.ToolCalls) == 0 {
			return compose.END, nil
		}
		return "tools", nil
	}, map[string]bool{"tools": true, compose.END: true})))

	runnable, err := graph.Compile(t.Context(),
		compose.WithCheckPointStore(eino.NewCheckPointStore(openSet(t, filepath.Join(directory, "checkpoints")))),
		compose.WithInterruptBeforeNodes([]string{"tools"}))
	require.NoError(t, err)
	return runnable.Invoke(t.Context(), input, compose.WithCheckPointID("user-7/run-1"))
}

func TestGraph_ResumesInNewProcess(t *testing.T) {
	if directory := os.Getenv(directoryVariable); directory != "" {
		reply, err := invokeGraph(t, directory)
		if _, isInterrupted := compose.ExtractInterruptInfo(err); isInterrupted {
			fmt.Println("interrupted")
			return
		}
		require.NoError(t, err)
		fmt.Println(reply.Content)
		return
	}

	directory := t.TempDir()
	_, err := invokeGraph(t, directory, schema.UserMessage("run the job"))
	_, isInterrupted := compose.ExtractInterruptInfo(err)
	require.True(t, isInterrupted, err)

	store, _ := openItemTools(t, directory)
	for _, expected := range []struct{ output, status string }{{"interrupted", "ready"}, {"Completed: run the job", "done"}} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), directoryVariable+"="+directory)
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), expected.output)

		page, err := store.List(t.Context(), itemstore.Query{})
		require.NoError(t, err)
		require.Len(t, page.Items, 1)
		assert.Equal(t, expected.status, page.Items[0].Status)
		assert.Equal(t, `{"n":9007199254740995}`, string(page.Items[0].Data))
	}
}
