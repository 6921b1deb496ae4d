package itemutil_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/internal/itemutil"
)

func TestSplitStatuses_KeepsWholeText(t *testing.T) {
	for text, expected := range map[string][]string{
		"": {""}, "new": {"new"}, "[wip]": {"[wip]"}, "[]": {"[]"}, ",": {","},
		"a, b": {"a, b", "a", "b"}, `["a,b","c"]`: {`["a,b","c"]`, "a,b", "c"},
	} {
		assert.Equal(t, expected, itemutil.SplitStatuses(text))
	}
}

func TestEncodeOperand_NumbersAndStrings(t *testing.T) {
	for text, expected := range map[string]string{
		"0.8": "0.8", ".8": "0.8", "-.8": "-0.8", "+05.": "5", "1e3": "1e3", "9007199254740995": "9007199254740995",
		".": `"."`, "e3": `"e3"`, "2026-03-01": `"2026-03-01"`, `"5"`: `"5"`, `"a`: `"\"a"`,
	} {
		assert.Equal(t, expected, string(itemutil.EncodeOperand(text)), text)
	}
}
