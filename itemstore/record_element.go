package itemstore

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// An element is an item as the "items" array of a document has it.

// shadowedFieldsName is the member that holds the unknown fields whose names an item's
// own fields have taken.
const shadowedFieldsName = "shadowedFields"

// isKnownField reports whether a member of an element is a field of the item. Earlier
// releases kept the names after "lease" as unknown fields, so a value that this release
// could not have written stays one.
func isKnownField(member rawjson.Member) bool {
	switch string(member.Name()) {
	case "id", "createdAt", "updatedAt", "type", "status", "title", "createdBy", "data", "parentId", "tags", "key", "attempts", "lease":
		return true
	case "priority":
		return decodeStrictly(member.Value, new(int32))
	case "failures":
		return decodeStrictly(member.Value, new(uint16))
	case "updatedBy":
		return decodeStrictly(member.Value, new(string))
	case "claim":
		return decodeStrictly(member.Value, new(storedClaim))
	case "blockedBy":
		var ids []string
		return decodeStrictly(member.Value, &ids) && len(ids) <= MaxBlockers && !slices.Contains(ids, "")
	case "notBefore":
		var text string
		isString := decodeStrictly(member.Value, &text)
		_, err := parseTime("", text)
		return isString && err == nil
	case "history":
		var events []Event
		return decodeStrictly(member.Value, &events) && len(events) <= MaxHistoryEvents &&
			!slices.ContainsFunc(events, func(event Event) bool { return event.At.IsZero() })
	}
	return false
}

func decodeStrictly(value []byte, target any) bool {
	return value[0] != 'n' && jsonv2.Unmarshal(value, target, jsonv2.RejectUnknownMembers(true)) == nil
}

// hasLoneSurrogate reports whether valid JSON has an escape that is not a Unicode character.
func hasLoneSurrogate(value []byte) bool {
	return bytes.Contains(value, []byte(`\u`)) && !jsontext.Value(value).IsValid(jsontext.AllowDuplicateNames(true))
}

// appendMember adds member to an object that is open, or nil.
func appendMember(object []byte, member rawjson.Member) []byte {
	if object == nil {
		object = []byte("{")
	}
	return member.AppendTo(object)
}

// closeObject ends an object from appendMember.
func closeObject(object []byte) []byte {
	if object == nil {
		return nil
	}
	return append(object, '}')
}

// parseElement also returns the element's compact text, unless that has a null or lacks
// the data, for which AgentUse rejects a file.
func parseElement(element []byte) (e *entry, source []byte, err error) {
	switch {
	case element[0] != '{':
		return nil, nil, fmt.Errorf("an item is %s, not an object", describeJSONType(element))
	case !utf8.Valid(element):
		return nil, nil, errNotUTF8
	case rawjson.ExceedsDepth(element, maxDataDepth+1):
		return nil, nil, errDataTooDeep
	}
	source, err = rawjson.AppendCompact(make([]byte, 0, len(element)), element)
	if err != nil {
		return nil, nil, err
	}
	e = new(entry)
	known, hasNull := e.splitFields(source)
	var decoded itemJSON
	if err := codec.For[itemJSON]().Decode(known, &decoded, math.MaxInt); err != nil {
		return nil, nil, explainTypeError[itemJSON](known, err)
	}
	if err := decoded.convert(&e.storedItem); err != nil {
		return nil, nil, err
	}
	if e.Data == nil {
		e.Data, source = emptyData, nil
	}
	if hasNull {
		source = nil
	}
	return e, source, nil
}

// splitFields stores the unknown and verbatim fields of a compact element, and returns
// the known ones. The decoder would otherwise take an unknown "Title" for the title.
func (s *storedItem) splitFields(element []byte) (known []byte, hasNull bool) {
	var unknown, verbatim []byte
	known = append(make([]byte, 0, len(element)), '{')
	rawjson.VisitMembers(element, func(member rawjson.Member) {
		name := string(member.Name())
		if name == "priority" { // Python writes a float 2 as 2.0
			if whole, isFloat := bytes.CutSuffix(member.Value, []byte(".0")); isFloat && decodeStrictly(whole, new(int32)) {
				member.Value = whole
			}
		}
		switch {
		case isKnownField(member):
			known = member.AppendTo(known)
			hasNull = hasNull || member.Value[0] == 'n'
			if name != "data" && name != "lease" && hasLoneSurrogate(member.Value) {
				verbatim = appendMember(verbatim, member)
			}
		case name == shadowedFieldsName && member.Value[0] == '{':
			rawjson.VisitMembers(member.Value, func(shadowed rawjson.Member) { unknown = appendMember(unknown, shadowed) })
		default:
			unknown = appendMember(unknown, member)
		}
	})
	s.unknownFields, s.verbatimFields = closeObject(unknown), closeObject(verbatim)
	return closeObject(known), hasNull
}

// dropChangedVerbatimFields forgets the source text of the fields that have changed.
func (s *storedItem) dropChangedVerbatimFields() {
	if s.verbatimFields == nil {
		return
	}
	description := s.addDescription(rawjson.OpenObject(nil), nil).Close()
	var kept []byte
	rawjson.VisitMembers(s.verbatimFields, func(member rawjson.Member) {
		current := findMember(description, string(member.Name()))
		if current == nil || current[0] != member.Value[0] {
			return
		}
		member.Value = restoreSourceText(current, member.Value)
		if hasLoneSurrogate(member.Value) {
			kept = appendMember(kept, member)
		}
	})
	s.verbatimFields = closeObject(kept)
}

// restoreSourceText gives a JSON string, or each string of an array, its text in source
// if that decodes to the same value.
func restoreSourceText(current, source []byte) []byte {
	if current[0] != '[' {
		if bytes.Equal(rawjson.Unquote(current), rawjson.Unquote(source)) {
			return source
		}
		return current
	}
	sourceTexts := map[string][]byte{}
	_, _ = rawjson.ScanArray(source, func(text json.RawMessage, _ int) {
		if text[0] == '"' {
			sourceTexts[string(rawjson.Unquote(text))] = text
		}
	})
	var restored [][]byte
	_, _ = rawjson.ScanArray(current, func(text json.RawMessage, _ int) {
		if sourceText := sourceTexts[string(rawjson.Unquote(text))]; sourceText != nil {
			text = sourceText
		}
		restored = append(restored, text)
	})
	return slices.Concat([]byte("["), bytes.Join(restored, []byte(",")), []byte("]"))
}

// encodeElement returns the item as a compact element, with or without the fields of
// addPrivateFields.
func (s *storedItem) encodeElement(includesPrivateFields bool) []byte {
	object := s.addSchedule(s.addDescription(rawjson.OpenObject(make([]byte, 0, s.estimateSize())), s.Data))
	if includesPrivateFields {
		object = s.addPrivateFields(object)
	}
	if s.unknownFields == nil && s.verbatimFields == nil {
		return object.Close()
	}
	var merged, shadowed []byte
	ownNames := map[string]bool{}
	rawjson.VisitMembers(object.Close(), func(member rawjson.Member) {
		name := string(member.Name())
		ownNames[name] = true
		if verbatim := findMember(s.verbatimFields, name); verbatim != nil {
			member.Value = verbatim
		}
		merged = appendMember(merged, member)
	})
	rawjson.VisitMembers(s.unknownFields, func(member rawjson.Member) {
		if ownNames[string(member.Name())] {
			shadowed = appendMember(shadowed, member)
		} else {
			merged = member.AppendTo(merged)
		}
	})
	return rawjson.Builder(merged).AddRaw(shadowedFieldsName, closeObject(shadowed)).Close()
}

// encodeExtensionFields returns, as a JSON object, every field that a write by AgentUse
// drops or that items.json does not hold. It returns nil if the item has none.
func (s *storedItem) encodeExtensionFields() json.RawMessage {
	object := rawjson.OpenObject(nil).AddString("key", s.Key).AddInt("priority", s.Priority).AddStrings("blockedBy", s.BlockedBy)
	object = s.addPrivateFields(s.addSchedule(object))
	if len(object) == len("{") {
		return nil
	}
	return object.Close()
}

// restoreExtensionFields sets the private fields (updatedBy, claim, history) from the
// result of encodeExtensionFields, and with includesPublicFields the others too. The
// caller decides whether the lease and the claim still apply.
func (s *storedItem) restoreExtensionFields(encoded []byte, includesPublicFields bool) error {
	decoded := itemJSON{ID: s.ID, CreatedAt: FormatTime(s.CreatedAt), UpdatedAt: FormatTime(s.UpdatedAt), CreatedBy: s.CreatedBy}
	var restored storedItem
	if err := json.Unmarshal(encoded, &decoded); err != nil {
		return wrapCorrupt(err)
	}
	if err := decoded.convert(&restored); err != nil {
		return wrapCorrupt(err)
	}
	s.UpdatedBy, s.claim, s.history = restored.UpdatedBy, restored.claim, restored.history
	if includesPublicFields {
		s.Key, s.Priority, s.BlockedBy, s.NotBefore = restored.Key, restored.Priority, restored.BlockedBy, restored.NotBefore
		s.Attempts, s.Failures, s.lease = restored.Attempts, restored.Failures, restored.lease
	}
	return nil
}
