// Package since parses the durations and times that people and models type.
package since

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

const day = 24 * time.Hour

// daysPattern matches the prefix of a duration that time.ParseDuration has no
// unit for. Units are case-sensitive, since "1M" may mean a month.
var daysPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])`)

// Duration parses a non-negative duration such as "30s", "1h30m", "7d" or "2w".
// A day is 24 hours. A number without a unit is invalid, except for "0".
func Duration(text string) (time.Duration, error) {
	duration, isValid := parseDuration(strings.TrimSpace(text))
	if !isValid {
		return 0, base.Invalidf(`%.60q is not a duration with a unit, such as "30s", "15m", "12h" or "7d"`, text)
	}
	return duration, nil
}

func parseDuration(text string) (total time.Duration, isValid bool) {
	if text == "0" {
		return 0, true
	}
	if match := daysPattern.FindStringSubmatch(text); match != nil {
		dayCount, _ := strconv.ParseFloat(match[1], 64) // +Inf on overflow
		if match[2] == "w" {
			dayCount *= 7
		}
		if dayCount*float64(day) >= math.MaxInt64 {
			return 0, false
		}
		total, text = time.Duration(dayCount*float64(day)), text[len(match[0]):]
		if text == "" {
			return total, true
		}
	}
	remainder, err := time.ParseDuration(text)
	if err != nil || text == "0" || text[0] == '-' || text[0] == '+' || total+remainder < total {
		return 0, false
	}
	return total + remainder, true
}

// timestampLayouts are the accepted ISO 8601 forms. Each also takes a fraction of a second.
var timestampLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

// Parse parses a [Duration] before now, a date, or an ISO 8601 timestamp.
// A date or timestamp without a zone is in UTC.
func Parse(text string, now time.Time) (time.Time, error) { return parseTime(text, now, -1) }

// ParseFuture is [Parse], except that a duration is after now.
func ParseFuture(text string, now time.Time) (time.Time, error) { return parseTime(text, now, 1) }

func parseTime(text string, now time.Time, sign time.Duration) (time.Time, error) {
	trimmed := strings.TrimSpace(text)
	if duration, isValid := parseDuration(trimmed); isValid && trimmed != "0" {
		return now.Add(sign * duration), nil
	}
	timestamp := strings.Replace(strings.ToUpper(trimmed), " ", "T", 1)
	for _, layout := range timestampLayouts {
		if parsed, err := time.Parse(layout, timestamp); err == nil {
			return parsed.UTC(), nil
		}
	}
	return time.Time{}, base.Invalidf(
		`%.60q is not a duration ("30m", "12h", "7d"), a real date ("2026-03-01") or an ISO timestamp ("2026-03-01T09:30:00Z")`, text)
}
