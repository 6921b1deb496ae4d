package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/since"
)

// errEmptyValue keeps an unset shell variable from widening a filter or dropping
// a condition.
var errEmptyValue = errors.New("the value is empty")

// errNotUTF8 keeps text in another encoding from being stored, or searched for,
// with U+FFFD in place of its characters.
var errNotUTF8 = errors.New("the text is not UTF-8; convert it")

// A textValue is a flag that has one value, which is not empty.
type textValue string

func (v *textValue) Set(text string) error {
	switch {
	case text == "":
		return errEmptyValue
	case !utf8.ValidString(text):
		return errNotUTF8
	case *v != "" && string(*v) != text:
		return errors.New("the flag takes only one value")
	}
	*v = textValue(text)
	return nil
}

func (v *textValue) String() string { return string(*v) }
func (*textValue) Type() string     { return "text" }

// A listValue is a repeatable flag of comma-separated values, none of them empty.
type listValue []string

func (v *listValue) Set(text string) error {
	for element := range strings.SplitSeq(text, ",") {
		var value textValue
		if err := value.Set(strings.TrimSpace(element)); err != nil {
			return err
		}
		*v = append(*v, string(value))
	}
	return nil
}

func (v *listValue) String() string { return strings.Join(*v, ",") }
func (*listValue) Type() string     { return "list" }

// A durationValue is a flag such as 15m or 7d.
type durationValue struct{ time.Duration }

func (v *durationValue) Set(text string) (err error) {
	v.Duration, err = since.Duration(text)
	return err
}

func (v *durationValue) String() string {
	if v.Duration == 0 {
		return ""
	}
	return v.Duration.String()
}

func (*durationValue) Type() string { return "duration" }

// A timeValue is a flag that takes a timestamp, or a duration that parse
// subtracts from or adds to the current time.
type timeValue struct {
	target *time.Time
	parse  func(text string, now time.Time) (time.Time, error)
}

func (v timeValue) Set(text string) (err error) {
	*v.target, err = v.parse(text, time.Now())
	if err == nil && v.target.IsZero() {
		return errors.New("the zero time is not allowed") // the store reads it as not given
	}
	return err
}

func (timeValue) String() string { return "" }
func (timeValue) Type() string   { return "time" }

// A whereValue is a repeatable flag that fills an itemstore.Filter.Where. It takes
// KEY=VALUE, a comparison such as KEY>=VALUE, or a JSON object.
type whereValue map[string]any

// whereOperators is the JSON object of the comparisons on one key.
type whereOperators map[string]json.RawMessage

func (v *whereValue) Set(text string) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	if *v == nil {
		*v = whereValue{}
	}
	if strings.HasPrefix(text, "{") {
		return v.addObject(text)
	}
	for index := range text {
		if text[index] == '=' {
			return v.addValue(text[:index], text[index+1:])
		}
		if operator, operand, isComparison := itemutil.CutOperator(text[index:]); isComparison {
			return v.addComparison(strings.TrimSpace(text[:index]), operator, operand)
		}
	}
	return errors.New("expected KEY=VALUE, or a comparison with one of != > >= < <=")
}

func (v *whereValue) addObject(text string) error {
	var valueByKey map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &valueByKey) != nil || len(valueByKey) == 0 {
		return errors.New("expected a JSON object with at least one key")
	}
	for key, value := range valueByKey {
		if err := v.addValue(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (v *whereValue) addValue(key string, value any) error {
	if _, isDuplicate := (*v)[key]; isDuplicate {
		return fmt.Errorf("the key %q is given twice", key)
	}
	(*v)[key] = value
	return nil
}

// addComparison combines different operators on one key, which gives a range.
func (v *whereValue) addComparison(key, operator, operand string) error {
	if operand == "" {
		return errEmptyValue
	}
	operators, hasComparison := (*v)[key].(whereOperators)
	if !hasComparison || operators[operator] != nil {
		return v.addValue(key, whereOperators{operator: itemutil.EncodeOperand(operand)})
	}
	operators[operator] = itemutil.EncodeOperand(operand)
	return nil
}

func (*whereValue) String() string { return "" }
func (*whereValue) Type() string   { return "condition" }
