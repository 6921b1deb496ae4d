package rawjson_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

func TestDiagnoseFormat_NamesFormatAndRemedy(t *testing.T) {
	const lines, array, object = rawjson.FormatLines, rawjson.FormatArray, rawjson.FormatObject
	for _, test := range []struct {
		head     string
		expected rawjson.Format
		message  string
	}{
		{"\x1f\x8b\x08", lines, "gzip -dc x | agentstorage log cat -"},
		{"\xfd7zXZ\x00", object, "compressed with xz"},
		{"\xff\xfe{\x00", array, "UTF-16"},
		{"{}\r{}\r", lines, `tr '\r' '\n' < x`},
		{"\ufeff[\r\n  1,", lines, "jq -c '.[]' x"},
		{"[1,2]", lines, "jsonfile"},
		{"{\n\"tags\": [1],\n\"turns\": [\n{\"cut", lines, "jq -c '.turns[]' x"},
		{"{\n\"a'; rm\": [{}]\n}", lines, "jq -c '.' x"},
		{"{\n\"a\": [{}]\n}\n{\n}", lines, "indented JSON values, not JSON Lines; convert it to JSON Lines with: jq -c '.' x"},
		{"{\"a\":1}\n{\"a\":2}\n", array, "jsonl backend"},
		{"{\"a\":1}\n{\"a\":2}\n", object, "is JSON Lines, not one JSON object"},
		{`{"turns":[{}]}`, array, "jq -c '.turns[]' x"},
		{"[1,", object, "is one JSON array"},
	} {
		err := rawjson.DiagnoseFormat([]byte(test.head), test.expected, "x")
		assert.ErrorIs(t, err, base.ErrCorrupt, test.head)
		assert.ErrorContains(t, err, test.message)
	}
}

func TestDiagnoseFormat_AcceptsCorruptFileOfExpectedFormat(t *testing.T) {
	for expected, heads := range map[rawjson.Format][]string{
		rawjson.FormatLines:  {"", "oops\n{}", "{\"n\":\n{}\n", "{}{}\n", "[1]\noops\n", "{\n{\"n\":1}\n{\"n\":2}\n"},
		rawjson.FormatArray:  {"[\n 1,", "[1] x"},
		rawjson.FormatObject: {"{\n \"a\":", `{"a":1} x`},
	} {
		for _, head := range heads {
			assert.NoError(t, rawjson.DiagnoseFormat([]byte(head), expected, "x"), head)
		}
	}
}

func TestDiagnoseFormat_QuotesPath(t *testing.T) {
	assert.ErrorContains(t, rawjson.DiagnoseFormat([]byte("BZh9"), rawjson.FormatArray, "-it's $x"), `bzip2 -dc './-it'\''s $x'`)
	assert.ErrorContains(t, rawjson.DiagnoseFormat([]byte("[1]"), rawjson.FormatLines, ""), "the input is one JSON array")
}
