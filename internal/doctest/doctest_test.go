package doctest

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Snippets omit their imports. They may use these, and every public package of the module.
const externalImports = `bytes context crypto/rand encoding/json errors fmt io io/fs iter log/slog net/http os os/exec path/filepath
	strconv strings sync testing time github.com/redis/go-redis/v9 go.etcd.io/bbolt`

// importAliases separates packages that have the same name.
var importAliases = map[string]string{"github.com/agentstorage/agentstorage/logset/browser": "logbrowser"}

// buildImportDeclarations returns the imports of a page's snippets.
func buildImportDeclarations(t *testing.T) string {
	t.Helper()
	const format = `{{if ne .Name "main"}}{{.ImportPath}}{{end}}{{if eq .Name "postgres"}} github.com/jackc/pgx/v5 github.com/jackc/pgx/v5/pgxpool{{end}}`
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, "../../...").Output()
	require.NoError(t, err)
	var declarations strings.Builder
	for path := range strings.FieldsSeq(externalImports + " " + string(packages)) {
		if !strings.Contains(path, "/internal/") {
			fmt.Fprintf(&declarations, "import %s %q\n", importAliases[path], path)
		}
	}
	return declarations.String()
}

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	isFile  = regexp.MustCompile(`\A(//.*\n|\n)*package `)
	code    = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	unused  = regexp.MustCompile(`^#|declared and not used|imported (as \w+ )?and not used`)
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub drops these characters of a heading from its anchor.
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// readPages returns the text of the manual, by path.
func readPages(t *testing.T) map[string]string {
	t.Helper()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md"), filepath.Join(root, "CHANGELOG.md")) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

func isDeclarationList(block string) bool {
	_, err := parser.ParseFile(token.NewFileSet(), "", "package page\n"+block, 0)
	return err == nil
}

// extractSources returns a file for each block that is one, and another for the rest
// of the page. There, a block of statements sees the variables of those above.
func extractSources(path, page, imports string) (files []string) {
	var decls, body, closers string
	for _, at := range goBlock.FindAllStringSubmatchIndex(page, -1) {
		block := page[at[2]:at[3]]
		located := fmt.Sprintf("//line %s:%d\n%s", path, 1+strings.Count(page[:at[2]], "\n"), block)
		switch {
		case isFile.MatchString(block):
			files = append(files, located)
		case isDeclarationList(block):
			decls += located
		default:
			body, closers = body+"{\n"+located, closers+"}"
		}
	}
	return append(files, "package page\n"+imports+decls+"func _(ctx context.Context) error {\n"+body+closers+"\nreturn nil\n}\n")
}

func TestManual_SnippetsCompile(t *testing.T) {
	dir := t.TempDir()
	imports := buildImportDeclarations(t)
	overlay := map[string]string{}
	args := []string{"build", "-gcflags=-e", "-overlay", filepath.Join(dir, "overlay.json")}
	for path, page := range readPages(t) {
		for _, source := range extractSources(path, page, imports) {
			name := fmt.Sprint("snippet", len(overlay))
			overlay[filepath.Join(name, "snippet.go")] = filepath.Join(dir, name)
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600))
			args = append(args, "./"+name)
		}
	}
	config, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), config, 0o600))

	// The build always fails, on the imports that a page does not use.
	out, _ := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.Regexp(t, "imported and not used", string(out))
	for line := range strings.Lines(string(out)) {
		if !unused.MatchString(line) && !strings.HasPrefix(line, "go: downloading") {
			t.Error(strings.TrimSpace(line))
		}
	}
}

func listAnchors(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		text := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(text, " ", "-"))
	}
	return anchors
}

func TestManual_LinksResolve(t *testing.T) {
	pages := readPages(t)
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target, anchor := path, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(path), err)
			} else if anchor != "" && !slices.Contains(listAnchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", filepath.Base(path), filepath.Base(target), anchor)
			}
		}
	}
}
