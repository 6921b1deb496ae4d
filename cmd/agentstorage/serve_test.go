package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testToken = "correct-horse-battery"

// A serveRun is a run of serve that listens on loopback, whatever address it requests.
type serveRun struct {
	requestedAddress string // empty if it failed before listening
	url              string
	err              error // if it did not start
	stderr           lockedBuffer
}

func startServe(t *testing.T, args ...string) *serveRun {
	t.Helper()
	s := &serveRun{}
	stdout, w := io.Pipe()
	cmd := (&app{stdout: w, stderr: &s.stderr}).serveCommand(func(network, addr string) (net.Listener, error) {
		s.requestedAddress = addr
		return net.Listen(network, "127.0.0.1:0")
	})
	cmd.SetArgs(args)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	done := make(chan error, 1)
	go func() {
		done <- cmd.ExecuteContext(t.Context())
		w.Close()
	}()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		s.err = <-done
		return s
	}
	s.url = strings.TrimSpace(line)
	t.Cleanup(func() { assert.NoError(t, <-done, "cancellation is not an error") })
	return s
}

func (s *serveRun) getPage(t *testing.T, host, token string) (int, string) {
	t.Helper()
	require.NoError(t, s.err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url, nil)
	require.NoError(t, err)
	req.Host = host
	req.Header.Set("Authorization", "Bearer "+token)
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return res.StatusCode, string(body)
}

func TestServe_FindsRootFromSubdirectory(t *testing.T) {
	t.Setenv(envToken, "")
	root := newProject(t)
	runCommand(t, "store", "create", "team/content", "-C", root, "--type", "topic").requireSuccess(t)
	sub := filepath.Join(root, "src", "deep")
	require.NoError(t, os.MkdirAll(sub, 0o700))

	s := startServe(t, "-C", sub)
	status, body := s.getPage(t, "", "")
	assert.Equal(t, "127.0.0.1:12233", s.requestedAddress)
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, body, `href="./stores/team%2Fcontent"`)
	status, _ = s.getPage(t, "stores.example.com", "")
	assert.Equal(t, http.StatusForbidden, status)
}

func TestServe_RequiresTokenOffLoopback(t *testing.T) {
	t.Setenv(envToken, "")
	root := newProject(t)
	for _, addr := range []string{":12233", "0.0.0.0:12233", "[::]:12233", "192.0.2.7:80", "stores.example.com:80"} {
		s := startServe(t, "-C", root, "--addr", addr)
		assert.ErrorContains(t, s.err, envToken, addr)
		assert.Empty(t, s.requestedAddress, addr)

		s = startServe(t, "-C", root, "--addr", addr, "--token", testToken)
		assert.Equal(t, addr, s.requestedAddress)
		status, _ := s.getPage(t, "", "")
		assert.Equal(t, http.StatusUnauthorized, status, addr)
	}
	for _, addr := range []string{"127.0.0.1:0", "127.8.0.1:80", "[::1]:80", "localhost:80"} {
		assert.Equal(t, addr, startServe(t, "-C", root, "--addr", addr).requestedAddress)
	}
}

func TestServe_TokenAllowsNamedHosts(t *testing.T) {
	t.Setenv(envToken, testToken)
	s := startServe(t, "-C", newProject(t), "--addr", "box.example.com:80", "--host", "stores.example.com")
	for host, expected := range map[string]int{
		"": http.StatusOK, "box.example.com": http.StatusOK, "stores.example.com:443": http.StatusOK,
		"other.example.com": http.StatusForbidden,
	} {
		status, _ := s.getPage(t, host, testToken)
		assert.Equal(t, expected, status, host)
	}
	assert.NotContains(t, s.url+s.stderr.String()+runCommand(t, "serve", "--help").requireSuccess(t), testToken)
}

func TestServe_InvalidFlags(t *testing.T) {
	t.Setenv(envToken, "")
	root := newProject(t)
	for _, c := range []struct{ flag, value, expected string }{
		{"--addr", "12233", "HOST:PORT"},
		{"--token", "short", "16"},
		{"--token", "", "16"},
		{"--host", "stores.example.com", "needs a token"},
		{"--mock", "1-1", "1-1"},
		{"--logs", filepath.Join(root, "typo"), "typo"},
		{"--logs", "mem:", "memory"},
		{"--key-file", "keys", "needs --logs"},
		{"-C", filepath.Join(root, "missing"), "missing"},
	} {
		s := startServe(t, "-C", root, c.flag, c.value)
		assert.ErrorContains(t, s.err, c.expected, c.flag)
		assert.Empty(t, s.requestedAddress, c.flag)
	}
}

func TestServe_PortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	runCommand(t, "serve", "-C", newProject(t), "--addr", taken.Addr().String()).requireFailure(t, exitFailure, taken.Addr().String(), "--addr")
}

func TestServe_LogsBesideStores(t *testing.T) {
	t.Setenv(envToken, testToken)
	transcripts, _ := newTranscriptDirectory(t)
	s := startServe(t, "-C", newProject(t), "--logs", transcripts)
	status, _ := s.getPage(t, "", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	_, body := s.getPage(t, "", testToken)
	assert.Contains(t, body, "Why did the backup")
	assert.Contains(t, body, `href="./stores"`)

	s.url = strings.TrimSuffix(s.url, "/logs") + "/stores"
	_, body = s.getPage(t, "", testToken)
	assert.Contains(t, body, "No stores yet")
}
