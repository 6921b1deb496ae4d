// Package terminal formats output for a terminal: text with control characters escaped,
// tables and progress lines.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal[S any](stream S) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Width returns the columns of the terminal that w is, or 0.
func Width(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok {
		return 0
	}
	columns, _, _ := term.GetSize(int(f.Fd())) // 0 for anything but a terminal
	return max(columns, 0)
}

// isControl reports whether a terminal interprets r instead of displaying it.
func isControl(r rune) bool {
	if r < 0x2000 {
		return r < ' ' || 0x7f <= r && r <= 0x9f || r == 0x61c
	}
	return r <= 0x2069 && (r == 0x2028 || r == 0x2029 || unicode.Is(unicode.Bidi_Control, r))
}

// EscapeText returns s as one line, with Go's escapes in place of control codes,
// bidirectional controls and bytes that are not UTF-8.
func EscapeText(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// EscapeLines is [EscapeText] for a message that may have several lines.
func EscapeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		text := strings.TrimLeft(line, "\t")
		lines[i] = strings.Repeat("  ", len(line)-len(text)) + EscapeText(text)
	}
	return strings.Join(lines, "\n")
}

// AppendEscapedJSON appends JSON text to dst, with \u escapes in place of the controls
// that JSON allows inside a string. The value stays the same.
func AppendEscapedJSON(dst, text []byte) []byte {
	done := 0
	for i := 0; i < len(text); {
		if text[i] < 0x7f {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if isControl(r) || r == utf8.RuneError && size == 1 {
			dst = fmt.Appendf(append(dst, text[done:i]...), `\u%04x`, r)
			done = i + size
		}
		i += size
	}
	return append(dst, text[done:]...)
}

// NewJSONWriter returns a writer that passes JSON text to w through [AppendEscapedJSON].
func NewJSONWriter(w io.Writer) io.Writer { return &jsonWriter{w: w} }

type jsonWriter struct {
	w           io.Writer
	partialRune []byte // the start of a character; JSON never ends in one
	buf         []byte
}

func (j *jsonWriter) Write(p []byte) (int, error) {
	text := p
	if len(j.partialRune) > 0 {
		text = append(j.partialRune, p...) //nolint:gocritic // partialRune is replaced below
	}
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < end; i++ {
		if !utf8.FullRune(text[i:]) {
			end = i
		}
	}
	j.buf = AppendEscapedJSON(j.buf[:0], text[:end])
	j.partialRune = append([]byte(nil), text[end:]...)
	if _, err := j.w.Write(j.buf); err != nil {
		return 0, err
	}
	return len(p), nil
}
