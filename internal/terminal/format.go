package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// FormatNumber returns n with commas between its thousands.
func FormatNumber[N ~int | ~int64](n N) string {
	s := strconv.FormatInt(int64(n), 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// FormatCount returns "1 item" or "1,200 items", given "item". "entry" becomes "entries".
func FormatCount[N ~int | ~int64](n N, noun string) string {
	if n != 1 {
		if stem, ok := strings.CutSuffix(noun, "ry"); ok {
			noun = stem + "rie"
		}
		noun += "s"
	}
	return FormatNumber(n) + " " + noun
}

// FormatBytes returns a size such as "512 B" or "1.5 MiB".
func FormatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// FormatAge returns how far t is from now, such as "5m ago" or "in 2h", or "" if t is zero.
func FormatAge(t, now time.Time) string {
	const day = 24 * time.Hour
	var span string
	switch d := now.Sub(t).Abs().Round(time.Second); {
	case t.IsZero():
		return ""
	case d < time.Second:
		return "now"
	case d < time.Minute:
		span = fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		span = fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		span = fmt.Sprintf("%dh", d/time.Hour)
	case d < 60*day:
		span = fmt.Sprintf("%dd", d/day)
	default:
		return t.UTC().Format(time.DateOnly)
	}
	if t.After(now) {
		return "in " + span
	}
	return span + " ago"
}
