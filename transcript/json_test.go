package transcript

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestValue_SplitsNestedJSON(t *testing.T) {
	const nested = `{ "a\"}" : "\\" ,"b":[ {"c":"]\\\""}, [ ] ,-1e3,null ],"":{},"d":true}`
	members := parseObject([]byte(`{"nested":` + nested + `}`)).getObject("nested")
	var texts []string
	for _, member := range members {
		texts = append(texts, string(member.Quoted), string(member.Value))
	}
	assert.Equal(t, []string{`"a\"}"`, `"\\"`, `"b"`, `[ {"c":"]\\\""}, [ ] ,-1e3,null ]`, `""`, `{}`, `"d"`, `true`}, texts)
	assert.Equal(t, []value{value(`{"c":"]\\\""}`), value(`[ ]`), value(`-1e3`), value(`null`)}, members.get("b").asArray())
}

func TestParse_TruncatedJSONInStringStaysText(t *testing.T) {
	call, _ := Parse([]byte(`{"type":"function_call","call_id":"a","arguments":"{\"a\":["}`))
	assert.Equal(t, `"{\"a\":["`, string(call.ToolCalls[0].Arguments))
	result, _ := Parse([]byte(`{"type":"response_item","payload":{"type":"function_call_output","call_id":"a","output":"{\"output\":\"x"}}`))
	assert.Equal(t, `{"output":"x`, result.ToolResults[0].Text)
}
