package project_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestAgentStore_PrivateAndShared(t *testing.T) {
	root := createRoot(t)
	for file, setting := range map[string]string{
		"myagent.agentuse": "true", "agents/writer.agentuse": "true", "other/writer.v2.md": "true",
		"manager.agentuse": `"content"`, "agents/editor.agentuse": "content",
	} {
		writeFile(t, filepath.Join(root, file), "---\nstore: "+setting+"\n---\n")
	}
	p := openProject(t, filepath.Join(root, "agents"))
	for path, expected := range map[string]project.AgentFile{
		"../myagent.agentuse":                   {Agent: "myagent", Store: "myagent"},
		"writer.agentuse":                       {Agent: "agents/writer", Store: "agents/writer"},
		"../other/writer.v2.md":                 {Agent: "other/writer.v2", Store: "other/writer.v2"},
		filepath.Join(root, "manager.agentuse"): {Agent: "manager", Store: "content"},
		"./editor.agentuse":                     {Agent: "agents/editor", Store: "content"},
	} {
		actual, err := p.ReadAgentFile(path)
		require.NoError(t, err)
		assert.Equal(t, expected, actual)
		s, err := p.AgentStore(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, expected.Agent, createItem(t, s, "x").CreatedBy)
		assert.FileExists(t, getStorePath(root, expected.Store, "items.json"))
	}
	assert.Len(t, listTitles(t, openStore(t, p, "content")), 2)

	s, err := openProject(t, root, project.Agent("me")).AgentStore(t.Context(), "myagent.agentuse")
	require.NoError(t, err)
	assert.Equal(t, "me", createItem(t, s, "y").CreatedBy)
	assert.Len(t, listTitles(t, s), 2)
}

func TestReadAgentFile_Paths(t *testing.T) {
	root, other := createRoot(t), createRoot(t)
	for _, dir := range []string{root, other} {
		writeFile(t, filepath.Join(dir, "agents", "a.agentuse"), "---\nstore: true\n---\n")
	}
	p := openProject(t, root)
	_, err := p.ReadAgentFile("typo.agentuse")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = p.ReadAgentFile(filepath.Join(other, "agents", "a.agentuse"))
	require.ErrorContains(t, err, "outside the project")

	createSymlink(t, root, filepath.Join(other, "checkout"))
	createSymlink(t, filepath.Join(other, "agents"), filepath.Join(root, "library"))
	for path, expected := range map[string]string{
		filepath.Join(other, "checkout", "agents", "a.agentuse"): "agents/a",
		"library/a.agentuse": "library/a",
	} {
		file, err := p.ReadAgentFile(path)
		require.NoError(t, err)
		assert.Equal(t, expected, file.Store)
	}
}

const clean = "---\nmodel: provider:name\nstore: \"größe\"\nsubagents:\n  - path: ./writer.agentuse\n---\n\n## Steps\n\nstore: other\n---\n"

func encodeUTF16(text string, order unicode.Endianness) string {
	text, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return text
}

var saved = map[string]string{
	"clean":             clean,
	"BOM":               "\ufeff" + clean,
	"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                strings.ReplaceAll(clean, "\n", "\r"),
	"UTF-16LE":          encodeUTF16(strings.ReplaceAll(clean, "\n", "\r\n"), unicode.LittleEndian),
	"UTF-16BE":          encodeUTF16(clean, unicode.BigEndian),
	"trailing spaces":   strings.ReplaceAll(clean, "\n", " \t\n"),
	"blank lines":       "\n \n" + strings.ReplaceAll(clean, "\n", "\n\t\n"),
	"indented":          "  " + strings.ReplaceAll(clean, "\n", "\n  "),
	"comment first":     "# manager.agentuse\n" + clean,
	"no final newline":  "---\nstore: größe\n---",
	"odd spacing":       "---\nstore  :\t  'größe'   # shared\n---\n",
	"next line":         "---\n\"store\":\n  größe\n...\n",
	"flow":              "---\n{store: größe}\n---\n",
	"alias":             "---\nname: &n größe\nstore: *n\n---\n",
	"nested store key":  "---\ntools:\n  store: other\nstore: größe\n---\n",
	"rule in a setting": "---\ndescription: |\n  a\n  ---\n  b\nstore: größe\n---\n",
	"Latin-1 body":      clean + "caf\xe9",
	"long body":         clean + strings.Repeat("Write well.\n", 20_000),
}

func readAgentText(t *testing.T, p *project.Project, text string) (project.AgentFile, error) {
	writeFile(t, filepath.Join(p.Root(), "a.agentuse"), text)
	return p.ReadAgentFile("a.agentuse")
}

func TestReadAgentFile_Encodings(t *testing.T) {
	p := openProject(t, createRoot(t))
	for name, text := range saved {
		file, err := readAgentText(t, p, text)
		assert.NoError(t, err, name)
		assert.Equal(t, "größe", file.Store, name)
	}
	for setting, expected := range map[string]string{`True`: "a", `"true"`: "true", `"2026"`: "2026", `"yes"`: "yes"} {
		file, err := readAgentText(t, p, "---\nstore: "+setting+"\n---\n")
		assert.NoError(t, err, setting)
		assert.Equal(t, expected, file.Store)
	}
}

func TestReadAgentFile_NoStore(t *testing.T) {
	p := openProject(t, createRoot(t))
	for _, text := range []string{
		"", "Just words.\n---\nstore: true\n---\n", "---\n---\n", "---\nmodel: m\n---\nstore: true\n",
		"---\nstore: false\n---\n", "---\nstore:\n---\n", "---\n# store: true\n---\n", "---\nStore: true\n---\n",
	} {
		_, err := readAgentText(t, p, text)
		require.ErrorIs(t, err, project.ErrNoStore, text)
		assert.Regexp(t, `a\.agentuse.*store: true`, err.Error())
	}
}

func TestReadAgentFile_Ambiguous(t *testing.T) {
	p := openProject(t, createRoot(t))
	for front, expected := range map[string]string{
		"store: yes":                 "line 3.*store: true",
		"store: 2026":                "line 3.*straight quotes",
		"store: “content”":           "straight quotes",
		"store: [a, b]":              "line 3",
		"store: {name: a}":           "line 3",
		"store:true":                 "not YAML.*store: true",
		"store: a\nstore: b":         "already defined",
		"store: \"a":                 "not YAML",
		"store: caf\xe9":             "UTF-8",
		"store: \"\"":                "is empty",
		"store: ../x":                `"\.\."`,
		"store: content\u00a0":       "space",
		strings.Repeat("#\n", 1<<16): "ends the front matter within 64 KiB",
	} {
		_, err := readAgentText(t, p, "\n---\n"+front+"\n---\n")
		require.ErrorIs(t, err, itemstore.ErrInvalid, expected)
		assert.Regexp(t, "(?s)"+expected, err.Error())
	}
	_, err := readAgentText(t, p, "---\nstore: true\n")
	assert.ErrorContains(t, err, `"---" ends the front matter`)
}

func FuzzFrontMatter(f *testing.F) {
	for _, text := range saved {
		f.Add(text[:min(len(text), 400)])
	}
	p := openProject(f, createRoot(f))
	f.Fuzz(func(t *testing.T, text string) {
		file, err := readAgentText(t, p, text)
		if err != nil {
			require.True(t, errors.Is(err, itemstore.ErrInvalid) || errors.Is(err, project.ErrNoStore), "%v", err)
			return
		}
		// The name is one that can be opened.
		_, err = p.Stat(t.Context(), file.Store)
		require.ErrorIs(t, err, project.ErrNoStore)
	})
}
