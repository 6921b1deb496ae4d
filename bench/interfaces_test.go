package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/browser"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// An installation is a project with one jsonl store, and the ways to reach it.
type installation struct {
	dir string
	id  string // of an item in the middle
	*tools.Set
	store   *itemstore.Store
	session *mcp.ClientSession
	site    *httptest.Server
}

func buildCommand(b *testing.B) string {
	binary := tempPath(b, "agentstorage")
	mustGet(exec.Command("go", "build", "-C", "..", "-o", binary, "./cmd/agentstorage").Output())
	return binary
}

// createProject returns the ID of an item in the middle, once the checkpoint is written.
func createProject(directory string, itemCount int) (id string) {
	p := mustGet(project.Open(directory, project.Backend("jsonl")))
	store, drafts := mustGet(p.Store(ctx, "work")), generateDrafts(itemCount)
	for i := range drafts {
		drafts[i].Priority = i % 3
	}
	id = createItems(store, drafts)[itemCount/2]
	must(p.Close())
	return id
}

func newInstallation(b *testing.B, binary string, items int) installation {
	in := installation{dir: b.TempDir()}
	in.id = createProject(in.dir, items)
	p := mustGet(project.Open(in.dir))
	in.store = mustGet(p.Store(ctx, "work"))
	mustGet(in.store.Update(ctx, in.id, itemstore.Patch{Data: map[string]bool{"kept": true}})) // for a condition to find
	in.Set = mustGet(tools.New(in.store, "work"))
	in.session = mustGet(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).
		Connect(ctx, &mcp.CommandTransport{Command: exec.Command(binary, "mcp", "--store", "work", "-C", in.dir)}, nil))
	pages := mustGet(browser.New(in.dir))
	in.site = httptest.NewServer(pages)
	b.Cleanup(func() {
		in.site.Close()
		must(pages.Close())
		must(in.session.Close())
		must(p.Close())
	})
	return in
}

// withID fills in the placeholder for an item's ID.
func (in installation) withID(text string) string { return strings.ReplaceAll(text, "@", in.id) }

// newToolRound is a round of calls of a tool. In their arguments, # is a new number
// each time, and $ the ID of an item that is there to be deleted.
func (in installation) newToolRound(call func(string, json.RawMessage), tool, pattern string) round {
	const n = 20
	var args []json.RawMessage
	return repeat(n, func() {
		call(tool, args[0])
		args = args[1:]
	}).withSetup(func() {
		spare := make([]string, n)
		if strings.Contains(pattern, `"$"`) {
			spare = createItems(in.store, generateDrafts(n))
		}
		for _, id := range spare {
			args = append(args, json.RawMessage(strings.NewReplacer("#", nextNumber(), `"$"`, strconv.Quote(id)).Replace(in.withID(pattern))))
		}
	})
}

var numbers atomic.Int64

// nextNumber keeps a write from repeating an earlier one, which would write nothing.
func nextNumber() string { return fmt.Sprint(numbers.Add(1)) }

func (in installation) callInProcess(tool string, args json.RawMessage) {
	must(in.Call(ctx, tool, args).Err)
}

func (in installation) callOverMCP(tool string, args json.RawMessage) {
	mustEqual(mustGet(in.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})).IsError, false)
}

func (in installation) page(path string) func() {
	return func() {
		response, err := http.Get(in.site.URL + in.withID(path))
		must(err)
		defer response.Body.Close()
		mustGet(io.Copy(io.Discard, response.Body))
		mustEqual(response.StatusCode, http.StatusOK)
	}
}

// question is a search as a user types it, with stop words.
const question = "how does the scheduler park a goroutine"

// BenchmarkInterfaces compares each way to reach a store at 1M items with the same at 100.
func BenchmarkInterfaces(b *testing.B) {
	binary := buildCommand(b)
	small, large := newInstallation(b, binary, 100), newInstallation(b, binary, 10*standardItemCount)
	before := measureHeap()
	p := mustGet(project.Open(large.dir))
	newListCall(mustGet(p.Store(ctx, "work")), 0, readyJobs)()
	compareMemory("heap after open and list, at 1M items", measureHeap()-before, "5 MiB", 5<<20, within(1))
	must(p.Close())

	b.Run("command", func(b *testing.B) { compareCommands(b, binary, large, small) })
	b.Run("page", func(b *testing.B) { comparePages(b, large, small) })
	b.Run("tool", func(b *testing.B) { compareTools(b, large, small) })
}

const atSmall = "at 100 items"

func compareCommands(b *testing.B, binary string, large, small installation) {
	for _, c := range []struct {
		title, line string
		goal        goal
	}{
		{"get", "store get work @", within(1.5)},
		{"list", "store list work --limit 20", within(1.5)},
		{"search, three words", "store list work --limit 20 --search " + strings.ReplaceAll(threeWords, " ", ","), within(1.5)},
		{"search, a question", "store list work --limit 20 --search " + strings.ReplaceAll(question, " ", ","), within(1.5)},
		{"claim", "store claim work --type job --update-status #", within(1.5)},
		{"ls", "store ls", reported},
		{"history", "store history work @", reported},
		{"list, ready by priority", "store list work --limit 20 --ready --sort -priority", reported},
		{"list, q", "store list work --limit 20 -q " + commonWord, reported},
		{"list, where a string", "store list work --limit 20 --where customer=c7", reported},
		{"list, a range with a sort", "store list work --limit 20 --where score>0.8 --sort -data.score", reported},
		{"update", "store update work @ --title # --note changed", reported},
		{"create", "store create work --type note --key k# --priority 2 --blocked-by @", reported},
	} {
		newCommandRound := func(in installation) round {
			return repeat(3, func() {
				args := strings.Fields(strings.ReplaceAll(in.withID(c.line), "#", nextNumber()))
				must(exec.Command(binary, append(args, "-C", in.dir)...).Run())
			})
		}
		compareRounds(b, "command at 1M items: "+c.title, newCommandRound(large), peer{atSmall, c.goal, newCommandRound(small)})
	}
}

func comparePages(b *testing.B, large, small installation) {
	for _, c := range [][2]string{
		{"stores", "/stores"},
		{"table", "/stores/work"},
		{"filtered table", "/stores/work?type=job&status=done"},
		{"table by priority", "/stores/work?sort=-priority"},
		{"q", "/stores/work?q=" + commonWord},
		{"search", "/stores/work?search=" + url.QueryEscape(question)},
		{"highlight", "/stores/work?highlight=@"},
		{"item", "/stores/work?item=@"},
	} {
		compareRounds(b, "page at 1M items: "+c[0], repeat(5, large.page(c[1])), peer{atSmall, reported, repeat(5, small.page(c[1]))})
	}
}

func compareTools(b *testing.B, large, small installation) {
	for _, c := range []struct{ title, tool, args string }{
		{"store_get, with history", "store_get", `{"id":"@","history":true}`},
		{"store_list", "store_list", `{"type":"job","limit":20}`},
		{"store_list, countOnly", "store_list", `{"countOnly":true}`},
		{"store_list, ready by priority", "store_list", `{"ready":true,"sort":"-priority","limit":20}`},
		{"store_list, q", "store_list", `{"q":"` + commonWord + `","limit":20}`},
		{"store_list, search", "store_list", `{"search":"` + question + `","limit":20}`},
		{"store_list, a range with a sort", "store_list", `{"where":{"score":{"$gt":0.8}},"sort":"-data.score","limit":20}`},
		{"store_update", "store_update", `{"id":"@","data":{"n":#},"note":"changed"}`},
		{"store_update_if", "store_update_if", `{"id":"@","if":{"where":{"kept":true}},"update":{"data":{"n":#}}}`},
		{"store_batch", "store_batch", `{"operations":[{"op":"update","id":"@","data":{"n":#}},{"op":"update","id":"@","title":"#"}]}`},
		{"store_claim", "store_claim", `{"type":"job","update":{"status":"step #"}}`},
		{"store_delete", "store_delete", `{"id":"$"}`},
		// Last, as it grows the small store.
		{"store_create", "store_create", `{"type":"note","title":"A note","priority":2,"blockedBy":["@"],"data":{"n":#}}`},
	} {
		compareRounds(b, "MCP at 1M items: "+c.title, large.newToolRound(large.callOverMCP, c.tool, c.args),
			peer{atSmall, reported, small.newToolRound(small.callOverMCP, c.tool, c.args)})
		compareRounds(b, "Go at 1M items: "+c.title, large.newToolRound(large.callInProcess, c.tool, c.args),
			peer{atSmall, reported, small.newToolRound(small.callInProcess, c.tool, c.args)})
	}
}

func BenchmarkLogCommands(b *testing.B) {
	binary := buildCommand(b)
	small, large := writeLinesFile(b, 100, kib), writeLinesFile(b, standardItemCount, kib)
	for _, verb := range []string{"tail", "cat", "verify", "repair", "copy", "append"} {
		run := func(path string) round {
			return repeat(1, func() {
				cmd := exec.Command(binary, "log", verb, path)
				switch verb {
				case "copy":
					cmd.Args = append(cmd.Args, tempPath(b, "copy.jsonl"))
				case "append":
					input := mustGet(os.Open(path))
					defer input.Close()
					cmd.Stdin, cmd.Args[3] = input, tempPath(b, "copy.jsonl")
				}
				must(cmd.Run())
			})
		}
		compareRounds(b, "command: log "+verb+", 100,000 entries", run(large), peer{"at 100 entries", reported, run(small)})
	}
}
