package itemstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// MaxDataSize is the limit on one item's data, in bytes of JSON.
const MaxDataSize = 8 << 20

const (
	// maxDataDepth leaves room for the levels of a record.
	maxDataDepth = base.MaxDepth - 10
	// largeDataSize is the size above which consecutive patches share one dataEditor,
	// so that each does not copy the data.
	largeDataSize = 16 << 10
)

var (
	emptyData       = json.RawMessage("{}")
	errDataTooLarge = fmt.Errorf("%w: the data is over the limit of %d bytes; keep large content in a file and store its path",
		ErrTooLarge, MaxDataSize)
	errDataTooDeep = fmt.Errorf("%w: the data is nested deeper than %d levels; flatten it", ErrTooLarge, maxDataDepth)
)

// encodeObject returns value as a compact object, or nil for a nil of any type.
// Errors refer to value as name.
func encodeObject(name string, value any) (json.RawMessage, error) {
	raw, isRaw := value.(json.RawMessage)
	if value == nil || isRaw && len(raw) == 0 {
		return nil, nil
	}
	data, err := codec.MarshalWithin(value, MaxDataSize)
	switch {
	case errors.Is(err, codec.ErrOverSize):
		return nil, errDataTooLarge
	case errors.Is(err, ErrTooLarge):
		return nil, errDataTooDeep
	case err != nil:
		return nil, base.Invalidf("%s does not encode as JSON: %w", name, err)
	case string(data) == "null":
		return nil, nil
	case data[0] == '"':
		return nil, base.Invalidf("%s must be a JSON object, not a string; pass JSON text as a json.RawMessage", name)
	case data[0] != '{':
		return nil, base.Invalidf("%s must be a JSON object, not %s", name, describeJSONType(data))
	}
	return data, checkDataLimits(data)
}

func checkDataLimits(data []byte) error {
	if len(data) > MaxDataSize {
		return errDataTooLarge
	}
	if rawjson.ExceedsDepth(data, maxDataDepth) {
		return errDataTooDeep
	}
	return nil
}

func describeJSONType(value []byte) string {
	switch value[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "a number"
}

// findMember returns the value of the last member with a name, or nil.
func findMember(object []byte, name string) (value []byte) {
	rawjson.VisitMembers(object, func(member rawjson.Member) {
		if string(member.Name()) == name {
			value = member.Value
		}
	})
	return value
}

// A dataPatch changes an item's data by top-level key. Records store it as it is.
type dataPatch struct {
	Set    json.RawMessage `json:"set"` // an object of values
	Unset  []string        `json:"unset"`
	Append json.RawMessage `json:"append"` // an object of arrays
}

func (p *dataPatch) appendJSON(dst []byte) []byte {
	return rawjson.OpenObject(dst).AddRaw("set", p.Set).AddStrings("unset", p.Unset).AddRaw("append", p.Append).Close()
}

func (p *dataPatch) estimateSize() int {
	size := len(`{"set":},`) + len(p.Set) + len(p.Append)
	for _, key := range p.Unset {
		size += len(key) + len(`"",`)
	}
	return size
}

// A dataEditor applies patches to an object in time proportional to the patches.
// Keys keep their order, and new keys go last.
type dataEditor struct {
	members []editedMember
	indexes map[string]int // of the first member with each name
	size    int            // of the members, each with a separator
	encoded []byte         // nil after a change
}

type editedMember struct {
	rawjson.Member      // Value is nil once removed
	nextDuplicate  int  // the index of another member with this name, or 0
	ownsValue      bool // Value can be extended in place
}

func (m *editedMember) getSize() int {
	if m.Value == nil {
		return 0
	}
	return len(m.Quoted) + len(m.Value) + len(":,")
}

func newDataEditor(data []byte) *dataEditor {
	editor := &dataEditor{indexes: map[string]int{}}
	rawjson.VisitMembers(data, editor.addMember)
	editor.encoded = data
	return editor
}

func (e *dataEditor) addMember(member rawjson.Member) {
	added := editedMember{Member: member}
	first, isDuplicate := e.indexes[string(member.Name())]
	if isDuplicate { // the chain runs from the last duplicate backward
		added.nextDuplicate = e.members[first].nextDuplicate
		e.members[first].nextDuplicate = len(e.members)
	} else {
		e.indexes[string(member.Name())] = len(e.members)
	}
	e.members = append(e.members, added)
	e.size += added.getSize()
}

// replaceValue sets the value of the member at index, and removes its duplicates.
func (e *dataEditor) replaceValue(index int, value []byte, ownsValue bool) {
	for next := e.members[index].nextDuplicate; next != 0; next = e.members[next].nextDuplicate {
		e.size -= e.members[next].getSize()
		e.members[next].Value = nil
	}
	member := &e.members[index]
	e.size -= member.getSize()
	member.Value, member.ownsValue, member.nextDuplicate = value, ownsValue, 0
	e.size += member.getSize()
}

// applyPatch reports whether patch changed the object. An append to a value that
// is not an array is skipped and returned as an error.
func (e *dataEditor) applyPatch(patch *dataPatch) (isChanged bool, err error) {
	rawjson.VisitMembers(patch.Set, func(member rawjson.Member) { isChanged = e.setMember(member) || isChanged })
	for _, key := range patch.Unset {
		index, exists := e.indexes[key]
		if exists {
			e.replaceValue(index, nil, false)
			delete(e.indexes, key)
			isChanged = true
		}
	}
	rawjson.VisitMembers(patch.Append, func(member rawjson.Member) {
		isAppended, appendErr := e.appendElements(member)
		isChanged = isChanged || isAppended
		if err == nil {
			err = appendErr
		}
	})
	if isChanged {
		e.encoded = nil
	}
	return isChanged, err
}

func (e *dataEditor) setMember(member rawjson.Member) (isChanged bool) {
	index, exists := e.indexes[string(member.Name())]
	if !exists {
		e.addMember(member)
		return true
	}
	isChanged = e.members[index].nextDuplicate != 0 || !bytes.Equal(e.members[index].Value, member.Value)
	e.replaceValue(index, member.Value, false)
	return isChanged
}

func (e *dataEditor) appendElements(member rawjson.Member) (isChanged bool, err error) {
	index, exists := e.indexes[string(member.Name())]
	if !exists {
		return e.setMember(member), nil
	}
	current := e.getLastDuplicate(index)
	switch {
	case string(current.Value) == "null" || string(current.Value) == "[]":
		return e.setMember(member), nil
	case current.Value[0] != '[' || member.Value[0] != '[':
		return false, base.Invalidf("cannot append to data key %.60q: it holds %s, not an array", member.Name(), describeJSONType(current.Value))
	case string(member.Value) == "[]":
		return false, nil
	}
	array := current.Value
	if !current.ownsValue {
		array = bytes.Clone(array)
	}
	array[len(array)-1] = ','
	e.replaceValue(index, append(array, member.Value[1:]...), true)
	return true, nil
}

// getLastDuplicate returns the member that determines the value of the key at index.
func (e *dataEditor) getLastDuplicate(index int) editedMember {
	return e.members[cmp.Or(e.members[index].nextDuplicate, index)]
}

// encodeKeys returns an object of only some keys.
func (e *dataEditor) encodeKeys(keys []string) []byte {
	object := rawjson.OpenObject(nil)
	for _, key := range keys {
		if index, exists := e.indexes[key]; exists {
			object = e.getLastDuplicate(index).AppendTo(object)
		}
	}
	return object.Close()
}

func (e *dataEditor) getSize() int { return max(len("{}"), len("{")+e.size) }

func (e *dataEditor) encode() []byte {
	if e.encoded == nil {
		object := rawjson.OpenObject(make([]byte, 0, e.getSize()))
		for _, member := range e.members {
			if member.Value != nil {
				object = member.AppendTo(object)
			}
		}
		e.encoded = object.Close()
	}
	return e.encoded
}
