package browser

import (
	"bufio"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// waitTimeout bounds each wait. It is long, for a loaded machine.
const waitTimeout = time.Minute

var (
	binaryDirectory string
	job             = itemstore.Draft{Type: "job", Status: "ready", Title: "Tide pools"}
)

func TestMain(m *testing.M) {
	var err error
	binaryDirectory, err = os.MkdirTemp("", "agentstorage-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDirectory)
	for _, name := range []string{project.EnvBackend, project.EnvMock, "AGENTSTORAGE_TOKEN"} {
		os.Unsetenv(name)
	}
	m.Run()
}

var buildBinaries = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binaryDirectory, "./cmd/agentstorage", "./examples/quickstart")
	cmd.Dir = filepath.Join("..", "..")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
})

// A fixture is a project and a Chromium process.
type fixture struct {
	*testing.T
	root     string
	chromium context.Context
}

func newFixture(t *testing.T, flags ...chromedp.ExecAllocatorOption) *fixture {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("AGENTSTORAGE_TEST_BROWSER") != "required" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err)
	require.NoError(t, buildBinaries())
	f := &fixture{T: t, root: filepath.Join(t.TempDir(), "newsroom")}
	require.NoError(t, os.MkdirAll(filepath.Join(f.root, ".agentuse"), 0o700))

	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), append(opts, flags...)...)
	t.Cleanup(cancel)
	f.chromium, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(f.chromium))
	return f
}

func (f *fixture) newProcess(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.Context(), filepath.Join(binaryDirectory, program), args...)
	cmd.Dir, cmd.Stderr = f.root, f.Output()
	return cmd
}

// runCommand runs agentstorage as another process, and returns its stdout.
func (f *fixture) runCommand(args ...string) []byte {
	f.Helper()
	output, err := f.newProcess("agentstorage", args...).Output()
	require.NoError(f, err, "%s", output)
	return output
}

// startServer runs serve, and returns its origin and a function that stops it early.
func (f *fixture) startServer(args ...string) (origin string, stop func()) {
	f.Helper()
	cmd := f.newProcess("agentstorage", append([]string{"serve", "--addr", "127.0.0.1:0"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	require.NoError(f, err)
	require.NoError(f, cmd.Start())
	stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	f.Cleanup(stop)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(f, err)
	firstPage, err := url.Parse(strings.TrimSpace(line))
	require.NoError(f, err)
	return "http://" + firstPage.Host, stop
}

// createItems adds count copies of draft to a store, and returns the last one's ID.
func (f *fixture) createItems(storeName string, count int, draft itemstore.Draft) string {
	f.Helper()
	p, err := project.Open(f.root)
	require.NoError(f, err)
	defer p.Close()
	store, err := p.Store(f.Context(), storeName)
	require.NoError(f, err)
	ops := make([]itemstore.Op, count)
	for i := range ops {
		ops[i] = itemstore.CreateOp(draft)
	}
	results, err := store.Batch(f.Context(), ops...)
	require.NoError(f, err)
	return results[count-1].Item.ID
}

// appendLines appends to the log data/chat.jsonl as another program does.
func (f *fixture) appendLines(lines ...string) {
	f.Helper()
	require.NoError(f, os.MkdirAll(filepath.Join(f.root, "data"), 0o700))
	file, err := os.OpenFile(filepath.Join(f.root, "data", "chat.jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(f, err)
	defer file.Close()
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	require.NoError(f, err)
}

// A tab fails its test if the page throws or violates its content security policy.
type tab struct {
	*testing.T
	ctx context.Context
}

// openTab opens a window, which stays visible beside the others.
func (f *fixture) openTab(url string) tab {
	f.Helper()
	ctx, cancel := chromedp.NewContext(f.chromium, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			assert.False(f, message.IsException() || message.Source == "security", "%v", message)
		}
	})
	f.Cleanup(func() {
		cancel()
		listener.Wait()
	})
	t := tab{f.T, ctx}
	t.runActions(chromedp.Navigate(url))
	return t
}

func (t tab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, waitTimeout)
	defer cancel()
	require.NoError(t, chromedp.Do(ctx, actions...))
}

// scriptPrelude defines $ and $$ for the scripts of a test.
const scriptPrelude = `const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];`

func (t tab) runScript(script string) {
	t.Helper()
	t.runActions(chromedp.Evaluate[chromedp.Void]("{" + scriptPrelude + script + "; undefined }"))
}

// pressKeys types as a keyboard does. chromedp.KeyEvent sends each character apart
// from its key, and so types it even if the page has canceled the key's event.
func (t tab) pressKeys(keys string) {
	t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(t.ctx, input.DispatchKeyEvent, event)
			require.NoError(t, err)
		}
	}
}

func (t tab) evaluateCondition(expression string) (bool, error) {
	return chromedp.Run(t.ctx, chromedp.Evaluate[bool]("{"+scriptPrelude+"Boolean("+expression+") }"))
}

// requireTrue requires an expression to be true now.
func (t tab) requireTrue(expression string) {
	t.Helper()
	isTrue, err := t.evaluateCondition(expression)
	require.NoError(t, err)
	require.True(t, isTrue, expression)
}

// waitUntil waits, across navigations, for a loaded page in which an expression is true.
func (t tab) waitUntil(expression string) {
	t.Helper()
	require.Eventually(t, func() bool {
		isTrue, _ := t.evaluateCondition(`document.readyState === "complete" && ` + expression) // fails while a page loads
		return isTrue
	}, waitTimeout, 50*time.Millisecond, expression)
}

func (t tab) waitForText(text string) {
	t.Helper()
	t.waitUntil(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}
