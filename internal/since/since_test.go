package since_test

import (
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/since"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

func Example() {
	from, _ := since.Parse("7d", now)
	fmt.Println(from)
	// Output: 2026-03-03 12:00:00 +0000 UTC
}

func TestDuration_ValidAndInvalid(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"0": 0, "0s": 0, "250ms": 250 * time.Millisecond, "30s": 30 * time.Second, "1h30m": 90 * time.Minute,
		"7d": 168 * time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "2w": 336 * time.Hour,
	} {
		actual, err := since.Duration(" " + text + "\n")
		require.NoError(t, err, text)
		assert.Equal(t, expected, actual, text)
	}
	for _, text := range []string{"", "15", "m", "-5m", "+5m", "1d-5m", "1d0", "1M", "1y", "1mo", "999999999d", "106751d24h", "soon"} {
		_, err := since.Duration(text)
		require.ErrorIs(t, err, fs.ErrInvalid, text)
		assert.ErrorContains(t, err, `"15m"`)
	}
}

func TestParse_ValidAndInvalid(t *testing.T) {
	for text, expected := range map[string]string{
		"30m":                            "2026-03-10T11:30:00Z",
		"12h":                            "2026-03-10T00:00:00Z",
		"2026-03-01":                     "2026-03-01T00:00:00Z",
		"2024-02-29":                     "2024-02-29T00:00:00Z",
		"2026-03-01T09:30:00.123456789Z": "2026-03-01T09:30:00.123456789Z",
		"2026-03-01T09:30:00+02:00":      "2026-03-01T07:30:00Z",
		"2026-03-01T09:30:00-0500":       "2026-03-01T14:30:00Z",
		"2026-03-01t09:30z":              "2026-03-01T09:30:00Z",
		"2026-03-01 09:30:00":            "2026-03-01T09:30:00Z",
	} {
		actual, err := since.Parse(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, expected, actual.Format(time.RFC3339Nano), text)
	}
	for _, text := range []string{"", "0", "7", "2026", "yesterday", "2026-02-31", "2026-02-29T00:00:00Z", "2026-13-01", "03/01/2026", "2026-03-01T25:00:00Z", "-7d"} {
		_, err := since.Parse(text, now)
		require.ErrorIs(t, err, fs.ErrInvalid, text)
		assert.Regexp(t, `"7d".*date.*ISO`, err.Error())
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"7d", "1.5w3h", "2026-02-31", "2026-03-01T09:30:00+02:00", "106751d23h", "0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := since.Duration(text); err == nil {
			require.GreaterOrEqual(t, d, time.Duration(0))
			reparsed, err := since.Duration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, reparsed)
		}
		actual, err := since.Parse(text, now)
		if err != nil {
			require.ErrorIs(t, err, fs.ErrInvalid)
			require.Less(t, len(err.Error()), 1000)
		} else if actual.Year() >= 0 && actual.Year() <= 9999 {
			reparsed, err := since.Parse(actual.Format(time.RFC3339Nano), now)
			require.NoError(t, err)
			require.True(t, actual.Equal(reparsed))
		}
	})
}

func TestParseFuture_AddsDuration(t *testing.T) {
	actual, err := since.ParseFuture("10m", now)
	require.NoError(t, err)
	assert.Equal(t, now.Add(10*time.Minute), actual)
}
