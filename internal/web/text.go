package web

import (
	"regexp"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// The most characters shown of a short value such as a status, and of one line.
const (
	MaxLabelLength = 80
	MaxLineLength  = 240
)

// Truncate returns the first maxLength characters of text, and an ellipsis if there are more.
func Truncate(maxLength int, text string) string {
	length := 0
	for offset := range text {
		if length >= maxLength {
			return text[:offset] + "…"
		}
		length++
	}
	return text
}

// bidiEscaper makes the embedding, override and isolate controls visible. HTML's
// own isolation is not enough, since a stray U+2069 ends it.
var bidiEscaper = strings.NewReplacer(
	"\u202a", `\u202a`, "\u202b", `\u202b`, "\u202c", `\u202c`, "\u202d", `\u202d`, "\u202e", `\u202e`,
	"\u2066", `\u2066`, "\u2067", `\u2067`, "\u2068", `\u2068`, "\u2069", `\u2069`,
)

// EscapeBidiControls returns stored text in a form that cannot reorder the text around it.
func EscapeBidiControls(text string) string {
	const firstByte = 0xe2 // of every such control in UTF-8
	if strings.IndexByte(text, firstByte) < 0 {
		return text
	}
	return bidiEscaper.Replace(text)
}

// FormatLine is [Truncate] and [EscapeBidiControls]. All stored text that shares
// a line with other text goes through it.
func FormatLine(maxLength int, text string) string {
	return EscapeBidiControls(Truncate(maxLength, text))
}

// A Fragment is a part of a text that does or does not match a search.
type Fragment struct {
	Text    string
	IsMatch bool
}

// SplitMatches splits a short text at the words that match query. It returns nil if none does.
func SplitMatches(text string, query *textsearch.Query) []Fragment {
	const maxMatches = 32
	var fragments []Fragment
	offset := 0
	for _, span := range query.FindSpans([]byte(text), maxMatches) {
		fragments = append(fragments, Fragment{Text: EscapeBidiControls(text[offset:span.Start])}, Fragment{text[span.Start:span.End], true})
		offset = span.End
	}
	if fragments == nil {
		return nil
	}
	return append(fragments, Fragment{Text: EscapeBidiControls(text[offset:])})
}

// A Timestamp is a time in the forms that pages show. It is zero for the zero time.
type Timestamp struct{ ISO, Exact, Relative string }

// FormatTime returns t relative to the request. Relative has no seconds, since
// a page is not rendered that often.
func (r *Request) FormatTime(t time.Time) Timestamp {
	if t.IsZero() {
		return Timestamp{}
	}
	timestamp := Timestamp{ISO: t.UTC().Format("2006-01-02T15:04:05.000Z"), Exact: t.UTC().Format(time.DateTime + " UTC")}
	timestamp.Relative = terminal.FormatAge(t, r.Now)
	if r.Now.Sub(t).Abs() < time.Minute {
		timestamp.Relative = "just now"
	}
	return timestamp
}

// FormatDeadline is FormatTime for a time that may be in the near future.
func (r *Request) FormatDeadline(t time.Time) Timestamp {
	timestamp := r.FormatTime(t)
	if remaining := t.Sub(r.Now); remaining > 0 && remaining < time.Minute {
		timestamp.Relative = "within a minute"
	}
	return timestamp
}

var plainWordPattern = regexp.MustCompile(`^\w[\w./-]*$`)

// quoteShellWord quotes text for a command that users paste into a shell.
func quoteShellWord(text string) string {
	if plainWordPattern.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// IsolateText keeps right-to-left text from reordering the rest of a page's title,
// where markup is not available.
func IsolateText(text string) string {
	const firstRightToLeft = 0x590
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= firstRightToLeft }) {
		return text
	}
	return "\u2068" + text + "\u2069"
}
