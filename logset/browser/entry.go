package browser

import (
	"cmp"
	"html/template"
	"regexp"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/chatformat"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/transcript"
)

// The limits on what a page shows of one entry. Lengths are in characters.
const (
	maxTextLength    = 32 << 10
	maxOutputLength  = 16 << 10
	maxSummaryLength = 160
	maxToolsPerEntry = 50
	maxAttachments   = 20
)

var jsonBudget = web.JSONBudget{Tokens: 1000, TextSize: 32 << 10}

// An entryView is one entry of a conversation.
type entryView struct {
	Links entryLinks
	// Class is the role, "unknown" or "metadata".
	Class    string
	Role     string
	IsTarget bool

	Context, Reasoning *foldedText
	Text               template.HTML
	IsTruncated        bool
	Attachments        []string
	Error              string
	Tools              []*toolView
	JSON               *web.JSONView // of an entry that is not a message
}

// HasBody reports whether the entry has content that is not folded.
func (v *entryView) HasBody() bool {
	return v.Text != "" || v.Error != "" || v.Attachments != nil || v.JSON != nil || v.IsTruncated
}

type entryLinks struct {
	URL, JSONURL, TextURL string
	ISOTime, Time         string
}

// A foldedText is a collapsed block that shows its first line.
type foldedText struct {
	Label, Summary string
	Text           template.HTML
	IsTruncated    bool
	IsOpen         bool
	Links          entryLinks
}

// A toolView is a call and its result. Either is nil if it is not in the page.
type toolView struct {
	// PairKey is equal for a call and its result.
	PairKey       string
	Name, Summary string
	Call          *callView
	Result        *resultView
	IsOpen        bool
}

type callView struct {
	Object      *web.ObjectView
	Value       *web.JSONView // if the arguments are not an object
	IsTruncated bool
	Links       entryLinks
}

type resultView struct {
	Text        string
	IsError     bool
	IsTruncated bool
	Links       entryLinks
}

// An unansweredCall is a call and the entry that shows it.
type unansweredCall struct {
	tool  *toolView
	entry *entryView
}

// buildEntryViews renders entries, and moves each tool result to its call if that
// is among them. It also returns the number of metadata entries that it left out.
func buildEntryViews(link web.Link, entries []logEntry, targetIndex int, showsMetadata bool) (views []*entryView, hiddenCount int) {
	unanswered := map[string][]unansweredCall{} // by PairKey, oldest first
	for i, entry := range entries {
		isTarget := i == targetIndex
		if entry.isMetadata && !showsMetadata && !isTarget {
			hiddenCount++
			continue
		}
		view := &entryView{Links: buildEntryLinks(link, entry), IsTarget: isTarget}
		if !entry.isMessage || entry.isMetadata {
			view.setJSON(entry)
			views = append(views, view)
			continue
		}
		view.setMessage(entry.message)
		view.addTools(entry.message, unanswered)
		if view.HasBody() || view.Context != nil || view.Reasoning != nil || len(view.Tools) > 0 {
			views = append(views, view)
		}
	}
	return views, hiddenCount
}

func buildEntryLinks(link web.Link, entry logEntry) entryLinks {
	entryURL := link.With("at", string(entry.cursor))
	links := entryLinks{URL: entryURL, JSONURL: entryURL + "&format=json", TextURL: entryURL + "&format=text"}
	if t := entry.message.Time; !t.IsZero() {
		links.ISOTime, links.Time = t.UTC().Format(time.RFC3339), t.UTC().Format(time.DateTime+" UTC")
	}
	return links
}

func (v *entryView) setJSON(entry logEntry) {
	v.Class = "unknown"
	if entry.isMetadata {
		v.Class = "metadata"
	}
	formatted := web.FormatJSON(entry.raw, new(jsonBudget))
	v.JSON, v.IsTruncated = &formatted, formatted.IsTruncated
}

func (v *entryView) setMessage(message transcript.Message) {
	v.Class = "assistant"
	v.Role = web.FormatLine(web.MaxLabelLength, message.Role)
	if message.Role == transcript.RoleUser {
		v.Class = "user"
	}
	context, text := chatformat.SplitContext(message)
	contextLabel := "Context"
	if message.Role == transcript.RoleSystem {
		contextLabel = "System"
	}
	v.Context = v.buildFoldedText(contextLabel, context)
	v.Reasoning = v.buildFoldedText("Reasoning", message.Reasoning)
	v.Text, v.IsTruncated = renderMarkdown(text)
	v.Error = web.FormatLine(maxOutputLength, message.Error)
	for _, attachment := range message.Attachments[:min(len(message.Attachments), maxAttachments)] {
		v.Attachments = append(v.Attachments, web.FormatLine(web.MaxLabelLength, attachment))
	}
}

// summaryMarkupPattern matches the tags and emphasis that a one-line summary omits.
var summaryMarkupPattern = regexp.MustCompile(`</?[a-z]+[-_ ][a-z_ -]+>|\*\*`)

func (v *entryView) buildFoldedText(label, text string) *foldedText {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	plainStart := summaryMarkupPattern.ReplaceAllString(web.Truncate(2*maxSummaryLength, text), " ")
	folded := &foldedText{Label: label, Summary: formatOneLine(maxSummaryLength, plainStart), IsOpen: v.IsTarget, Links: v.Links}
	folded.Text, folded.IsTruncated = renderMarkdown(text)
	return folded
}

// getPairKey pairs by ID, or by name for a format without IDs.
func getPairKey(callID, toolName string) string {
	if callID != "" {
		return "id:" + web.Truncate(web.MaxLineLength, callID)
	}
	return "name:" + web.Truncate(web.MaxLineLength, toolName)
}

func (v *entryView) addTools(message transcript.Message, unanswered map[string][]unansweredCall) {
	v.IsTruncated = v.IsTruncated || max(len(message.ToolCalls), len(message.ToolResults)) > maxToolsPerEntry
	for _, call := range message.ToolCalls[:min(len(message.ToolCalls), maxToolsPerEntry)] {
		tool := &toolView{
			PairKey: getPairKey(call.ID, call.Name), Name: web.FormatLine(web.MaxLabelLength, call.Name),
			Summary: formatOneLine(maxSummaryLength, chatformat.SummarizeArguments(call.Arguments)),
			Call:    buildCallView(call, v.Links), IsOpen: v.IsTarget,
		}
		v.Tools = append(v.Tools, tool)
		if call.ID != "" {
			delete(unanswered, tool.PairKey) // some agents reuse IDs, and the latest call is meant
		}
		unanswered[tool.PairKey] = append(unanswered[tool.PairKey], unansweredCall{tool, v})
	}

	for _, result := range message.ToolResults[:min(len(message.ToolResults), maxToolsPerEntry)] {
		text := web.Truncate(maxOutputLength, result.Text)
		view := &resultView{
			Text: web.EscapeBidiControls(colorCodePattern.ReplaceAllString(text, "")), IsError: result.IsError,
			IsTruncated: text != result.Text, Links: v.Links,
		}
		key := getPairKey(result.CallID, result.Name)
		calls := unanswered[key]
		if len(calls) == 0 {
			v.Tools = append(v.Tools, &toolView{
				PairKey: key, Name: web.FormatLine(web.MaxLabelLength, cmp.Or(result.Name, "Result")),
				Summary: formatOneLine(maxSummaryLength, view.Text), Result: view, IsOpen: v.IsTarget,
			})
			continue
		}
		unanswered[key] = calls[1:]
		calls[0].tool.Result = view
		if v.IsTarget {
			calls[0].tool.IsOpen, calls[0].entry.IsTarget = true, true
		}
	}
}

// colorCodePattern matches the ANSI color codes in a command's output.
var colorCodePattern = regexp.MustCompile("\x1b\\[[0-9;]*m")

func buildCallView(call transcript.ToolCall, links entryLinks) *callView {
	view := &callView{Links: links}
	if call.Arguments == nil {
		return view
	}
	if object, err := web.FormatObject(call.Arguments, jsonBudget); err == nil {
		view.Object, view.IsTruncated = &object, object.IsTruncated
		return view
	}
	value := web.FormatJSON(call.Arguments, new(jsonBudget))
	view.Value, view.IsTruncated = &value, value.IsTruncated
	return view
}
