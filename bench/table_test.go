package bench

import (
	"fmt"
	"io"
	"strconv"
	"time"
)

type row struct{ title, ours, peer, theirs, result, target string }

var table []row

// A goal bounds our time as a multiple of the peer's. The zero goal only reports.
type goal struct {
	text string
	most float64
}

var (
	reported = goal{}
	level    = goal{"level", 1}
)

func faster(times float64) goal { return goal{fmt.Sprintf("%g× faster", times), 1 / times} }

func within(times float64) goal { return goal{fmt.Sprintf("within %g×", times), times} }

func (g goal) describeOutcome(ratio float64) string {
	switch {
	case g == reported:
		return ""
	case ratio <= g.most:
		return g.text + ": met"
	}
	return g.text + ": **missed**"
}

func newRatioRow(title string, ours time.Duration, peer string, theirs time.Duration, g goal) row {
	ratio := float64(ours) / float64(theirs)
	result := formatNumber(ratio) + "× slower"
	if ratio < 1 {
		result = formatNumber(1/ratio) + "× faster"
	}
	return row{title, formatDuration(ours), peer, formatDuration(theirs), result, g.describeOutcome(ratio)}
}

// compareMemory adds a row about memory.
func compareMemory(title string, ours int64, against string, theirs int64, g goal) {
	ratio := float64(ours) / float64(theirs)
	size := func(n int64) string { return formatNumber(float64(n)/(1<<20)) + " MiB" }
	table = append(table, row{title, size(ours), against, size(theirs), formatNumber(ratio) + "×", g.describeOutcome(ratio)})
}

func formatNumber(v float64) string {
	decimals := 0
	for bound := 100.0; v < bound && decimals < 2; bound /= 10 {
		decimals++
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

func formatDuration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return formatNumber(float64(d)/1e3) + " µs"
	case d < time.Second:
		return formatNumber(float64(d)/1e6) + " ms"
	}
	return formatNumber(d.Seconds()) + " s"
}

// printTable writes Markdown, naming each case once.
func printTable(w io.Writer) {
	for i, r := range table {
		if i == 0 {
			fmt.Fprint(w, "\n| Case | Ours | Against | Its figure | We are | Target |\n|---|--:|---|--:|--:|---|\n")
		} else if r.title == table[i-1].title {
			r.title, r.ours = "", ""
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n", r.title, r.ours, r.peer, r.theirs, r.result, r.target)
	}
}
