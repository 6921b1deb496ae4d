package project

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentstorage/agentstorage/internal/base"
)

// maxFrontMatterSize bounds how much of an agent file is read.
const maxFrontMatterSize = 64 << 10

const storeSettingHint = `write store: true for a private store, or store: "name" for a shared one`

// An AgentFile is what an agent file says about its store.
type AgentFile struct {
	Agent string // the file's path from the root, less its extension
	Store string // the same as Agent for a private store
}

// ReadAgentFile reads the store setting in an agent file's front matter. The
// file must be in the project, and a relative path starts at the directory
// given to [Open]. A file that names no store is [ErrNoStore].
func (p *Project) ReadAgentFile(path string) (AgentFile, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.directory, path)
	}
	text, err := readFilePrefix(path)
	if err != nil {
		return AgentFile{}, fmt.Errorf("read the agent file: %w", err)
	}
	var file AgentFile
	file.Agent, err = p.resolveAgentName(path)
	if err == nil {
		file.Store, err = parseStoreSetting(text, file.Agent)
	}
	if err != nil {
		return AgentFile{}, fmt.Errorf("agent file %s: %w", path, err)
	}
	return file, nil
}

func readFilePrefix(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFrontMatterSize))
	return string(text), err
}

// resolveAgentName gives one name to every path that reaches a file through the project.
func (p *Project) resolveAgentName(path string) (string, error) {
	directory, err := resolveDirectory(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	for _, path := range []string{filepath.Join(directory, filepath.Base(path)), path} {
		rel, err := filepath.Rel(p.root, path)
		if err == nil && filepath.IsLocal(rel) {
			return filepath.ToSlash(strings.TrimSuffix(rel, filepath.Ext(rel))), nil
		}
	}
	return "", base.Invalidf("it is outside the project at %s; open the project that it is in", p.root)
}

// parseStoreSetting returns the name of the store that an agent's file names.
func parseStoreSetting(text, agent string) (string, error) {
	front, err := extractFrontMatter(text)
	if err != nil {
		return "", err
	}
	var settings struct {
		Store yaml.Node `yaml:"store"`
	}
	if err := yaml.Unmarshal([]byte(front), &settings); err != nil {
		return "", base.Invalidf("the front matter is not YAML settings (%w); %s", err, storeSettingHint)
	}
	node := &settings.Store
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	tag, word := node.ShortTag(), strings.ToLower(node.Value)
	isUnquoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0
	switch {
	case node.IsZero(), tag == "!!null", tag == "!!bool" && word == "false":
		return "", fmt.Errorf("%w: its front matter names none; %s", ErrNoStore, storeSettingHint)
	case tag == "!!bool" && word == "true":
		return agent, validateName(agent)
	case tag != "!!str",
		// Older YAML takes these for booleans, and word processors curl quotes.
		isUnquoted && slices.Contains([]string{"yes", "no", "on", "off"}, word),
		isUnquoted && strings.ContainsAny(word, "“”„") || isUnquoted && strings.HasPrefix(word, "‘"):
		return "", base.Invalidf("line %d: the store setting is neither true nor a name in straight quotes; %s", node.Line, storeSettingHint)
	}
	return node.Value, validateName(node.Value)
}

var newlineNormalizer = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// extractFrontMatter returns the lines between the first two of "---", after enough
// empty ones to keep their numbers. Only blank lines and comments may come first.
func extractFrontMatter(text string) (string, error) {
	var front strings.Builder
	openingIndent := -1 // until the opening line is read
	for line := range strings.Lines(newlineNormalizer.Replace(text)) {
		trimmed := strings.TrimSpace(line)
		indent := strings.Index(line, trimmed)
		switch {
		case openingIndent < 0 && trimmed == "---":
			openingIndent, line = indent, "\n"
		case openingIndent < 0 && trimmed != "" && trimmed[0] != '#':
			return "", errNoFrontMatter
		case openingIndent < 0, trimmed == "":
			line = "\n"
		case (trimmed == "---" || trimmed == "...") && indent <= openingIndent:
			return front.String(), nil
		}
		front.WriteString(line)
	}
	if openingIndent < 0 {
		return "", errNoFrontMatter
	}
	return "", base.Invalidf(`no line of "---" ends the front matter within %d KiB; add one after the settings`, maxFrontMatterSize>>10)
}

var errNoFrontMatter = fmt.Errorf(`%w: it does not start with front matter; between two lines of "---" at the top, %s`, ErrNoStore, storeSettingHint)
