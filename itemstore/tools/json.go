package tools

import (
	"encoding/json"
	"strconv"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore"
)

// An object is a JSON object without its closing brace. Results are built as
// text, so that stored data keeps its key order and digits. Unlike
// rawjson.Builder it keeps zero values, and escapes names, which may be user text.
type object []byte

func newObject() object { return append(make(object, 0, 512), '{') }

func encodeItem(item itemstore.Item) object {
	text, _ := item.MarshalJSON() // a stored item always encodes
	return reopenObject(text)
}

func reopenObject(text []byte) object { return text[:len(text)-1] }

// encodeSummary encodes item without its data.
func encodeSummary(item itemstore.Item) object {
	item.Data = nil
	return encodeItem(item)
}

func (o object) addName(name string) object {
	if len(o) > 1 {
		o = append(o, ',')
	}
	return append(rawjson.AppendQuoted(o, name), ':')
}

func (o object) addRaw(name string, value []byte) object { return append(o.addName(name), value...) }

func (o object) addNull(name string) object { return append(o.addName(name), "null"...) }

func (o object) addString(name, value string) object {
	return rawjson.AppendQuoted(o.addName(name), value)
}

func (o object) addBool(name string, value bool) object {
	return strconv.AppendBool(o.addName(name), value)
}

func (o object) addInt(name string, value int) object {
	return strconv.AppendInt(o.addName(name), int64(value), 10)
}

func (o object) addStrings(name string, values []string) object {
	return appendArray(o.addName(name), values, rawjson.AppendQuoted)
}

func (o object) addObjects(name string, values []object) object {
	return appendArray(o.addName(name), values, func(text []byte, value object) []byte { return append(append(text, value...), '}') })
}

func (o object) close() json.RawMessage { return json.RawMessage(append(o, '}')) }

func appendArray[T any](text []byte, values []T, appendValue func([]byte, T) []byte) []byte {
	text = append(text, '[')
	for index, value := range values {
		if index > 0 {
			text = append(text, ',')
		}
		text = appendValue(text, value)
	}
	return append(text, ']')
}
