package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/since"
)

const (
	stringSchema  = `"type":"string"`
	integerSchema = `"type":"integer"`
	// Without additionalProperties, Gemini sends an empty object.
	objectSchema = `"type":"object","additionalProperties":true`
)

// The types of arguments. Each decoder coerces the forms that models send by
// mistake, where only one meaning is possible.
var (
	stringType     = valueType[string]{stringSchema, (*decoder).decodeString}
	causeType      = valueType[string]{stringSchema, (*decoder).decodeCause}
	stringListType = valueType[[]string]{`"type":"array","items":{"type":"string"}`, (*decoder).decodeStringList}
	booleanType    = valueType[bool]{`"type":"boolean"`, (*decoder).decodeBoolean}
	integerType    = valueType[int]{integerSchema, (*decoder).decodeInteger}
	countType      = valueType[int]{integerSchema, (*decoder).decodeCount}
	durationType   = valueType[time.Duration]{stringSchema, (*decoder).decodeDuration}
	timestampType  = valueType[time.Time]{stringSchema, (*decoder).decodeTimestamp}
	pastTimeType   = newRelativeTimeType(since.Parse)
	futureTimeType = newRelativeTimeType(since.ParseFuture)
	objectType     = valueType[json.RawMessage]{objectSchema, (*decoder).decodeObject}
	whereType      = valueType[map[string]any]{objectSchema, (*decoder).decodeWhere}
	appendType     = valueType[json.RawMessage]{objectSchema, (*decoder).decodeAppend}
	statusesType   = valueType[[]string]{stringSchema, (*decoder).decodeStatuses}
	tagType        = valueType[[]string]{stringSchema, (*decoder).decodeStringOrList}
	orderType      = valueType[string]{stringSchema + `,"enum":["oldest","newest"]`, (*decoder).decodeOrder}
	operationType  = valueType[string]{stringSchema, (*decoder).decodeOperationName}
)

func (*decoder) decodeString(raw json.RawMessage, path string) (string, error) {
	text, isScalar := getScalarText(raw)
	if !isScalar {
		return "", newTypeError(path, "one string", raw)
	}
	return text, nil
}

// decodeCause takes false and 0 as not given. As text they would request a retry.
func (d *decoder) decodeCause(raw json.RawMessage, path string) (string, error) {
	if keyword := getKeyword(raw); keyword == "false" || keyword == "0" {
		return "", nil
	}
	return d.decodeString(raw, path)
}

func (*decoder) decodeBoolean(raw json.RawMessage, path string) (bool, error) {
	value, err := strconv.ParseBool(getKeyword(raw))
	if err != nil {
		return false, newTypeError(path, "true or false", raw)
	}
	return value, nil
}

func (*decoder) decodeInteger(raw json.RawMessage, path string) (int, error) {
	number, err := strconv.ParseFloat(getKeyword(raw), 64)
	if err != nil || number != math.Trunc(number) || math.Abs(number) > math.MaxInt32 {
		return 0, newTypeError(path, fmt.Sprintf("a whole number from %d to %d", -math.MaxInt32, math.MaxInt32), raw)
	}
	return int(number), nil
}

func (*decoder) decodeCount(raw json.RawMessage, path string) (int, error) {
	number, err := strconv.ParseFloat(getKeyword(raw), 64)
	if err != nil || number < 0 || number != math.Trunc(number) {
		return 0, newTypeError(path, "a whole number, 0 or more", raw)
	}
	return int(min(number, math.MaxInt32)), nil
}

func (*decoder) decodeDuration(raw json.RawMessage, path string) (time.Duration, error) {
	text, _ := getScalarText(raw)
	duration, err := since.Duration(text)
	if err != nil {
		return 0, newTypeError(path, `a duration with a unit, such as "30s", "15m" or "2h"`, raw)
	}
	return duration, nil
}

func (*decoder) decodeTimestamp(raw json.RawMessage, path string) (time.Time, error) {
	text, _ := getScalarText(raw)
	timestamp, err := time.Parse(time.RFC3339, strings.TrimSpace(text))
	if err != nil || timestamp.IsZero() {
		return time.Time{}, newTypeError(path, `the item's updatedAt as you read it, such as "2026-03-01T09:30:00.000Z"`, raw)
	}
	return timestamp, nil
}

func newRelativeTimeType(parse func(text string, now time.Time) (time.Time, error)) valueType[time.Time] {
	return valueType[time.Time]{stringSchema, func(d *decoder, raw json.RawMessage, path string) (time.Time, error) {
		text, err := d.decodeString(raw, path)
		if err != nil {
			return time.Time{}, err
		}
		parsed, err := parse(text, d.now)
		if err != nil {
			return time.Time{}, invalidCallf("%q is invalid: %v.", path, err)
		}
		return parsed, nil
	}}
}

func (*decoder) decodeOrder(raw json.RawMessage, path string) (string, error) {
	return matchEnum(getKeyword(raw), []string{"oldest", "newest"}, raw, path)
}

// decodeOperationName also accepts the name of the operation's tool.
func (d *decoder) decodeOperationName(raw json.RawMessage, path string) (string, error) {
	return matchEnum(strings.TrimPrefix(getKeyword(raw), "store_"), d.operationNames, raw, path)
}

func matchEnum(keyword string, choices []string, raw json.RawMessage, path string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(separatorRemover.Replace(keyword), choice) {
			return choice, nil
		}
	}
	return "", newTypeError(path, "one of "+strings.Join(choices, ", "), raw)
}

// decodeStringList accepts a single word as a list of one. With a comma, it
// could be one element or several.
func (*decoder) decodeStringList(raw json.RawMessage, path string) ([]string, error) {
	if text, isScalar := getScalarText(raw); isScalar && !strings.ContainsAny(text, ",[") {
		return []string{text}, nil
	}
	list, err := decodeContainer(raw, path, '[', `a list of strings such as ["a","b"]`)
	if err != nil {
		return nil, err
	}
	values := []string{}
	for element := range iterateElements(list) {
		text, _ := getScalarText(element)
		if text == "" {
			return nil, newTypeError(fmt.Sprintf("%s[%d]", path, len(values)), "a string that is not empty", element)
		}
		values = append(values, text)
	}
	return values, nil
}

// decodeStringOrList accepts a list where the schema has a string.
func (d *decoder) decodeStringOrList(raw json.RawMessage, path string) ([]string, error) {
	unwrapped, _ := unwrapString(raw) // nil for a string that only resembles JSON
	if raw[0] == '[' || bytes.HasPrefix(unwrapped, []byte(`["`)) {
		return d.decodeStringList(raw, path)
	}
	text, err := d.decodeString(raw, path)
	return []string{text}, err
}

func (d *decoder) decodeStatuses(raw json.RawMessage, path string) ([]string, error) {
	if text, isScalar := getScalarText(raw); isScalar {
		return itemutil.SplitStatuses(text), nil
	}
	return d.decodeStringList(raw, path)
}

func (*decoder) decodeObject(raw json.RawMessage, path string) (json.RawMessage, error) {
	return decodeContainer(raw, path, '{', `an object such as {"key":"value"}`)
}

// decodeAppend accepts a value that is not a list as a list of one.
func (*decoder) decodeAppend(raw json.RawMessage, path string) (json.RawMessage, error) {
	raw, err := decodeContainer(raw, path, '{', `an object of lists such as {"notes":["text"]}`)
	if err != nil || string(raw) == "{}" {
		return nil, err
	}
	lists := newObject()
	for name, value := range iterateMembers(raw) {
		if value[0] != '[' {
			value = fmt.Appendf(nil, "[%s]", value)
		}
		lists = lists.addRaw(string(name), value)
	}
	return lists.close(), nil
}

// decodeWhere returns json.RawMessage values, or nil for an empty object. The
// store validates the operators.
func (d *decoder) decodeWhere(raw json.RawMessage, path string) (map[string]any, error) {
	raw, err := d.decodeObject(raw, path)
	if err != nil || string(raw) == "{}" {
		return nil, err
	}
	where := map[string]any{}
	for name, value := range iterateMembers(raw) {
		key := string(name)
		if value[0] == 'n' || value[0] == '[' {
			return nil, newTypeError(fmt.Sprintf("%s.%.80s", path, key),
				`a string, number or boolean, or an operator such as {"$gt":5} or {"$in":["a","b"]}`, value)
		}
		if previous, isDuplicate := where[key].(json.RawMessage); isDuplicate && !bytes.Equal(previous, value) {
			return nil, newDuplicateError(path + "." + key)
		}
		where[key] = value
	}
	return where, nil
}
