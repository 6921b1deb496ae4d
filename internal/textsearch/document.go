package textsearch

import (
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A Document passes each of its texts to visit. A ranked query sees only those
// with isRanked set; a substring search sees all.
type Document func(visit func(text []byte, isRanked bool))

// VisitJSON passes the texts of valid, compact JSON to visit, with escapes
// decoded. Strings and numbers are ranked; member names, true, false and null are not.
func VisitJSON(raw []byte, visit func(text []byte, isRanked bool)) {
	for len(raw) > 0 {
		size := 1
		switch raw[0] {
		case '{', '}', '[', ']', ',', ':', ' ', '\t', '\r', '\n':
		case '"':
			size = rawjson.MeasureString(raw)
			isName := size < len(raw) && raw[size] == ':'
			visit(rawjson.Unquote(raw[:size]), !isName)
		default:
			size = rawjson.MeasureLiteral(raw)
			isNumber := raw[0] <= '9'
			visit(raw[:size], isNumber)
		}
		raw = raw[size:]
	}
}
