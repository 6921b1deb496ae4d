package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io/fs"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage/internal/terminal"
)

//go:embed static
var sharedFiles embed.FS

// A Section is the pages under one top-level path. Its files are in a directory
// named static. Every page has the shared styles and scripts followed by the
// section's own, and can use the templates in parts.html and PATH_parts.html.
type Section struct {
	path      string
	indexText string
	files     fs.FS
	getAssets func() assets

	problemTemplate *Template[Problem]
	signInTemplate  *Template[signInView]
}

// assets are the inline style and script, and the policy that allows only them.
type assets struct {
	style          template.CSS
	script         template.JS
	securityPolicy string
}

// NewSection returns the section at path. indexText is the text of a link to its
// first page. Files are read on first use, so a program that serves no page pays nothing.
func NewSection(path, indexText string, files fs.FS) *Section {
	s := &Section{path: path, indexText: indexText, files: files}
	s.getAssets = sync.OnceValue(s.loadAssets)
	s.problemTemplate = newTemplate[Problem](s, sharedFiles, "problem.html")
	s.signInTemplate = newTemplate[signInView](s, sharedFiles, "signin.html")
	return s
}

func (s *Section) loadAssets() assets {
	style := concatenateFiles("static/*.css", sharedFiles, s.files)
	script := concatenateFiles("static/*.js", sharedFiles, s.files)
	return assets{
		style:  template.CSS(style),
		script: template.JS(script),
		securityPolicy: "default-src 'none'; style-src " + formatHashSource(style) + "; script-src " + formatHashSource(script) +
			"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
}

// concatenateFiles joins the files that match pattern, in order of name within each file system.
func concatenateFiles(pattern string, fileSystems ...fs.FS) string {
	var text strings.Builder
	for _, files := range fileSystems {
		names, _ := fs.Glob(files, pattern) // fails only for a malformed pattern
		for _, name := range names {
			content, err := fs.ReadFile(files, name)
			if err != nil {
				panic(err) // the files are embedded
			}
			text.Write(content)
		}
	}
	// Browsers hash the text with LF line endings, even if the checkout has CRLF.
	return strings.ReplaceAll(text.String(), "\r\n", "\n")
}

func formatHashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// A Template is a page whose "main" template takes a View.
type Template[View any] struct {
	getParsed func() *template.Template
}

// NewTemplate returns the page in a file of section.
func NewTemplate[View any](section *Section, fileName string) *Template[View] {
	return newTemplate[View](section, section.files, fileName)
}

func newTemplate[View any](section *Section, files fs.FS, fileName string) *Template[View] {
	return &Template[View]{getParsed: sync.OnceValue(func() *template.Template {
		parsed := template.New("layout.html").Funcs(template.FuncMap{
			"style":        func() template.CSS { return section.getAssets().style },
			"script":       func() template.JS { return section.getAssets().script },
			"formatLine":   FormatLine,
			"formatNumber": terminal.FormatNumber[int],
			"formatCount":  terminal.FormatCount[int],
			"quoteShell":   quoteShellWord,
		})
		template.Must(parsed.ParseFS(sharedFiles, "static/layout.html", "static/parts.html"))
		template.Must(parsed.ParseFS(section.files, "static/"+section.path+"_parts.html"))
		return template.Must(parsed.ParseFS(files, "static/"+fileName))
	})}
}
