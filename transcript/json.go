package transcript

import (
	"bytes"
	"encoding/json"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A value is valid JSON text, or nil for a missing member. Each accessor returns
// the zero value for JSON of another kind, since formats disagree on types.
type value []byte

// An object is the members of a JSON object, as slices of its text.
type object []rawjson.Member

func (v value) hasKind(firstByte byte) bool { return len(v) > 0 && v[0] == firstByte }

func (v value) isPresent() bool { return len(v) > 0 && v[0] != 'n' }

func (v value) isTrue() bool { return v.hasKind('t') }

func (v value) asString() string {
	if !v.hasKind('"') {
		return ""
	}
	return string(rawjson.Unquote(v))
}

// asText returns the content of a string, or the JSON text of any other value.
func (v value) asText() string {
	if v.hasKind('"') || !v.isPresent() {
		return v.asString()
	}
	return string(v)
}

// parseObject validates text, and returns its members, or nil if it is not a JSON
// object. Nested values are then split without a second validation.
func parseObject(text []byte) object {
	text = bytes.TrimSpace(text)
	if !value(text).hasKind('{') {
		return nil
	}
	members := make(object, 0, 8)
	_, err := rawjson.ScanObject(text, func(member rawjson.Member) { members = append(members, member) })
	if err != nil {
		return nil
	}
	return members
}

func (v value) asObject() object {
	if !v.hasKind('{') {
		return nil
	}
	members := make(object, 0, 4)
	rawjson.VisitMembers(v, func(member rawjson.Member) { members = append(members, member) })
	return members
}

func (v value) asArray() []value {
	if !v.hasKind('[') {
		return nil
	}
	var elements []value
	rawjson.VisitElements(v, func(element []byte) { elements = append(elements, element) })
	return elements
}

// asArguments returns a copy of v, or of the JSON object that the string v encodes.
func (v value) asArguments() json.RawMessage {
	if !v.isPresent() {
		return nil
	}
	if v.hasKind('"') {
		encoded := value(bytes.TrimSpace(rawjson.Unquote(v)))
		if len(encoded) == 0 {
			return nil
		}
		if parseObject(encoded) != nil {
			v = encoded
		}
	}
	return bytes.Clone(v)
}

// get returns the first of the named members that is present and not null.
func (o object) get(names ...string) value {
	for _, name := range names {
		for _, member := range o {
			isMatch := string(member.Quoted[1:len(member.Quoted)-1]) == name
			if isMatch && value(member.Value).isPresent() {
				return member.Value
			}
		}
	}
	return nil
}

func (o object) getString(names ...string) string { return o.get(names...).asString() }

func (o object) getObject(names ...string) object { return o.get(names...).asObject() }

func (o object) has(names ...string) bool { return o.get(names...) != nil }
