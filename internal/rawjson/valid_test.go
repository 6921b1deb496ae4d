package rawjson_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

func FuzzVisitMembers(f *testing.F) {
	for _, seed := range []string{
		``, `{}`, `{"a":1}`, `{"a":"x","a":null,"":[]}`, ` { "a" : -1.5e3 ,` + "\r\n\t" + `"b" : { "c" : [ true , "}" ] } } `,
		`{"q\"":"\\","r\\":"\\\"]","s":[[{"t":"\\\\"}],2],"u":false}`, `{"a":"unterminated`, `{"a`, `{"a":`, `{"a":[1,`, `{"a":}`, `{"a":"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var actual, expected []rawjson.Member
		rawjson.VisitMembers(text, func(member rawjson.Member) { actual = append(actual, member) })
		_, err := rawjson.ScanObject(text, func(member rawjson.Member) { expected = append(expected, member) })
		if err == nil {
			require.Equal(t, expected, actual)
		}
	})
}
