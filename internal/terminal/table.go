package terminal

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const (
	columnGap = 2
	// minColumnWidth is the width below which a column is not truncated.
	minColumnWidth = 12
	// maxPaddedWidth limits padding in a pipe, so that one long
	// cell does not make every row long.
	maxPaddedWidth = 80
)

// A Table is rows of text in aligned columns. A column with no text is left out.
type Table struct {
	header      []string
	rows        [][]string
	truncatable []int
}

// NewTable returns a table with this header, or none.
func NewTable(header ...string) *Table { return &Table{header: header} }

// AllowTruncation names the columns that may be truncated to fit a terminal. Nothing is truncated in
// a pipe or a file.
func (t *Table) AllowTruncation(columns ...string) *Table {
	for i, name := range t.header {
		if slices.Contains(columns, name) {
			t.truncatable = append(t.truncatable, i)
		}
	}
	return t
}

// AddRow adds a row, through [EscapeText].
func (t *Table) AddRow(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = EscapeText(cell)
	}
	t.rows = append(t.rows, row)
}

// Print writes the table, or nothing if it has no rows.
func (t *Table) Print(w io.Writer) error { return t.printWidth(w, Width(w)) }

func (t *Table) printWidth(w io.Writer, terminalWidth int) error {
	if len(t.rows) == 0 {
		return nil
	}
	widths := t.computeWidths(terminalWidth)
	rows := t.rows
	if t.header != nil {
		rows = slices.Concat([][]string{t.header}, rows)
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		pad := 0
		for i, cell := range row {
			if i >= len(widths) || widths[i] == 0 {
				continue
			}
			if terminalWidth > 0 && slices.Contains(t.truncatable, i) {
				cell = truncate(cell, widths[i])
			}
			if cell != "" {
				_, _ = out.WriteString(strings.Repeat(" ", pad) + cell) // Flush reports errors
				pad = 0
			}
			pad += max(widths[i]-displayWidth(cell), 0) + columnGap
		}
		_ = out.WriteByte('\n')
	}
	return out.Flush()
}

func (t *Table) computeWidths(terminalWidth int) []int {
	var widths []int
	for _, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], displayWidth(cell))
		}
	}
	total := -columnGap
	for i := range widths {
		if widths[i] == 0 {
			continue
		}
		if i < len(t.header) {
			widths[i] = max(widths[i], displayWidth(t.header[i]))
		}
		if terminalWidth > 0 {
			widths[i] = min(widths[i], terminalWidth)
		} else {
			widths[i] = min(widths[i], maxPaddedWidth)
		}
		total += widths[i] + columnGap
	}
	for ; terminalWidth > 0 && total > terminalWidth && len(t.truncatable) > 0; total-- {
		i := slices.MaxFunc(t.truncatable, func(a, b int) int { return widths[a] - widths[b] })
		if widths[i] <= minColumnWidth {
			break
		}
		widths[i]--
	}
	return widths
}

// truncate returns s in at most n columns.
func truncate(s string, n int) string {
	if displayWidth(s) <= n {
		return s
	}
	for i, r := range s {
		if n -= runeWidth(r); n < 1 {
			return s[:i] + "…"
		}
	}
	return s
}

func displayWidth(s string) int {
	n := 0
	for _, r := range s {
		n += runeWidth(r)
	}
	return n
}

func runeWidth(r rune) int {
	if r < 0x300 {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
