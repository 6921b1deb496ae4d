package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// pathEntryPrefix starts an entry of PATH that names a mock run. It is in /dev (NUL on
// Windows), where no user can make it. Under /dev/null itself, a search for a
// missing program would end in "not a directory", on which Node throws.
var pathEntryPrefix = filepath.Join(strings.TrimSuffix(os.DevNull, "null"), EnvMock+"=")

// MockEnv returns the "key=value" settings that put a child process in the mock
// run, or nil outside one. Besides [EnvMock] it names the run in PATH: MCP
// clients pass on little else, and a server that missed the name would write to
// the real store.
func (p *Project) MockEnv() []string {
	if p.mockRun == nil {
		return nil
	}
	path := append(filepath.SplitList(os.Getenv("PATH")), pathEntryPrefix+p.mockRun.name)
	return []string{EnvMock + "=" + p.mockRun.name, "PATH=" + strings.Join(path, string(os.PathListSeparator))}
}

// getInheritedRunName returns the mock run that the environment names, if any.
func getInheritedRunName() string {
	if name := strings.TrimSpace(os.Getenv(EnvMock)); name != "" {
		return name
	}
	for _, entry := range slices.Backward(filepath.SplitList(os.Getenv("PATH"))) {
		if name, ok := strings.CutPrefix(entry, pathEntryPrefix); ok {
			return name
		}
	}
	return ""
}
