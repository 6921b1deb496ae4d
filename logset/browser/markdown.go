package browser

import (
	"bufio"
	"errors"
	"html/template"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer"
	"github.com/yuin/goldmark/v2/renderer/html"
	"github.com/yuin/goldmark/v2/util"

	"github.com/agentstorage/agentstorage/internal/web"
)

// Text past these limits is shown as plain text, since the cost of its Markdown
// would grow faster than its length.
const (
	// maxPaddingCells bounds the cells that the short rows of tables are padded with.
	maxPaddingCells = 20_000
	// maxExpansion bounds the size of the HTML, which reference links multiply.
	maxExpansion = 32
)

// getMarkdownParser returns GitHub Flavored Markdown without its two HTML parsers, so that tags stay text.
var getMarkdownParser = sync.OnceValue(func() parser.Parser {
	return parser.New(
		parser.WithDefaultParsers(false),
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100),
			util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300),
			util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500),
			util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
			util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized(parser.NewEmphasisParser(), 500),
		),
		parser.WithParagraphTransformers(util.Prioritized(parser.LinkReferenceParagraphTransformer, 100)),
		parser.WithExtensions(extension.NewGFMParser()),
	)
})

var getMarkdownRenderer = sync.OnceValue(func() html.Renderer {
	replaceWithLink := func(html.NodeRenderer) html.NodeRenderer { return html.NodeRendererFunc(renderLink) }
	return html.New(
		html.WithHardWraps(),
		html.WithExtensions(
			// The content security policy forbids the style attribute.
			extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
			extension.NewStrikethroughHTMLRenderer(),
			extension.NewTaskListItemHTMLRenderer(),
		),
		html.WithNodeRendererDecorators(map[ast.NodeKind]html.NodeRendererDecorator{
			ast.KindLink: replaceWithLink, ast.KindAutoLink: replaceWithLink, ast.KindImage: replaceWithLink,
		}),
	)
})

var webURLPattern = regexp.MustCompile(`^(?i:https?://|mailto:)`)

// renderLink renders a link, and an image as a link to it. Any destination but a web
// or mail address, such as a path on the agent's machine, becomes a tooltip.
func renderLink(w io.Writer, source []byte, node ast.Node, isEntering bool, _ renderer.Context) (ast.WalkStatus, error) {
	var destination, text string
	switch n := node.(type) {
	case *ast.Link:
		destination = n.Destination.Value(source)
	case *ast.Image:
		destination, text = n.Destination.Value(source), "Image: "
	case *ast.AutoLink:
		destination, text = n.Destination.Value(source), n.Label.Value(source)
	}
	var markup string
	switch {
	case !isEntering:
		markup = "</a>"
	case webURLPattern.MatchString(destination):
		markup = `<a href="` + template.HTMLEscapeString(destination) + `" rel="noreferrer" target="_blank">` + template.HTMLEscapeString(text)
	default:
		markup = `<a title="` + template.HTMLEscapeString(web.Truncate(web.MaxLineLength, destination)) + `">` + template.HTMLEscapeString(text)
	}
	_, err := io.WriteString(w, markup)
	return ast.WalkContinue, err
}

// renderMarkdown returns the HTML of up to maxTextLength characters of text.
func renderMarkdown(text string) (markup template.HTML, isTruncated bool) {
	if strings.TrimSpace(text) == "" {
		return "", false
	}
	shown := web.Truncate(maxTextLength, text)
	isTruncated = shown != text
	shown = web.EscapeBidiControls(shown)
	if countPaddingCells(shown) <= maxPaddingCells {
		source := []byte(shown)
		output := &limitedBuilder{maxSize: maxExpansion*len(source) + 1024}
		buffered := bufio.NewWriter(output)
		err := getMarkdownRenderer().Render(buffered, source, getMarkdownParser().Parse(source))
		if err == nil && buffered.Flush() == nil {
			return template.HTML(output.text.String()), isTruncated
		}
	}
	return template.HTML(`<p class="text">` + template.HTMLEscapeString(shown) + "</p>"), isTruncated
}

// countPaddingCells estimates, from above, the cells that the tables in text are padded with.
func countPaddingCells(text string) int {
	var columnCount, cellCount int
	for line := range strings.Lines(text) {
		switch {
		case strings.TrimSpace(line) == "":
			columnCount = 0
		case strings.Trim(line, "|-:> \t\r\n") == "": // a delimiter row
			columnCount = max(columnCount, strings.Count(line, "|"))
		}
		cellCount += max(columnCount-strings.Count(line, "|"), 0)
	}
	return cellCount
}

// A limitedBuilder collects text, and fails once it would exceed maxSize bytes.
type limitedBuilder struct {
	text    strings.Builder
	maxSize int
}

func (b *limitedBuilder) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > b.maxSize {
		return 0, errors.New("the HTML exceeds its size limit")
	}
	return b.text.Write(p)
}
