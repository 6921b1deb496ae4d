package web

import (
	"encoding/json"
	"encoding/json/jsontext"
	"strings"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

const (
	maxFields = 300
	// One field gets at most 1/fieldBudgetDivisor of the budget, so that later fields are shown too.
	fieldBudgetDivisor = 4
	maxIndentDepth     = 20
)

// A JSONBudget limits how much of a JSON value a page shows.
type JSONBudget struct{ Tokens, TextSize int }

// truncateToBudget charges one token, and returns as much of text as the budget allows.
func (b *JSONBudget) truncateToBudget(text string) (shown string, isTruncated bool) {
	shown = Truncate(max(b.TextSize, 0), text)
	b.Tokens--
	b.TextSize -= len(shown)
	return shown, shown != text
}

// A JSONView is the data of the "json" template: a value as plain text or as indented JSON.
type JSONView struct {
	Text        string
	Tokens      []JSONToken
	IsTruncated bool
}

// A JSONToken is one token, with the white space and punctuation before it.
type JSONToken struct{ Prefix, Class, Text string }

// An ObjectView is the data of the "object" template: a list of top-level fields.
type ObjectView struct {
	Fields      []FieldView
	IsTruncated bool
}

// A FieldView is one member of an [ObjectView].
type FieldView struct {
	Key   string
	Value JSONView
}

// FormatObject formats a JSON object within budget.
func FormatObject(object []byte, budget JSONBudget) (ObjectView, error) {
	var view ObjectView
	maxFieldBudget := JSONBudget{budget.Tokens / fieldBudgetDivisor, budget.TextSize / fieldBudgetDivisor}
	_, err := rawjson.ScanObject(object, func(member rawjson.Member) {
		if len(view.Fields) == maxFields || budget.Tokens <= 0 || budget.TextSize <= 0 {
			view.IsTruncated = true
			return
		}
		granted := JSONBudget{min(budget.Tokens, maxFieldBudget.Tokens), min(budget.TextSize, maxFieldBudget.TextSize)}
		remaining := granted
		field := FieldView{Key: FormatLine(MaxLineLength, string(member.Name())), Value: FormatJSON(member.Value, &remaining)}
		budget.Tokens -= granted.Tokens - remaining.Tokens
		budget.TextSize -= granted.TextSize - remaining.TextSize
		view.Fields = append(view.Fields, field)
		view.IsTruncated = view.IsTruncated || field.Value.IsTruncated
	})
	return view, err
}

// FormatJSON formats a valid JSON value, and charges it to budget.
func FormatJSON(value []byte, budget *JSONBudget) JSONView {
	var view JSONView
	// A string reads best with its line breaks. One that is blank, or that looks
	// like another JSON type, keeps its quotes.
	if value[0] == '"' {
		text := string(rawjson.Unquote(value))
		if strings.TrimSpace(text) != "" && (len(text) > MaxLineLength || !json.Valid([]byte(text))) {
			view.Text, view.IsTruncated = budget.truncateToBudget(text)
			view.Text = EscapeBidiControls(view.Text)
			return view
		}
	}

	decoder := rawjson.NewDecoder(value)
	for !view.IsTruncated {
		depth := decoder.StackDepth()
		container, tokenIndex := decoder.StackIndex(depth)
		token, err := decoder.ReadToken()
		if err != nil {
			break // the end of value
		}
		if budget.Tokens <= 0 {
			view.IsTruncated = true
			break
		}
		isKey := container == '{' && tokenIndex%2 == 0
		formatted := JSONToken{Class: classifyToken(token.Kind(), isKey)}
		switch {
		case token.Kind() == '}' || token.Kind() == ']':
			if tokenIndex > 0 {
				formatted.Prefix = formatIndent(depth - 1)
			}
		case container == '{' && !isKey:
			formatted.Prefix = ": "
		case depth > 0 && tokenIndex > 0:
			formatted.Prefix = "," + formatIndent(depth)
		case depth > 0:
			formatted.Prefix = formatIndent(depth)
		}
		formatted.Text, view.IsTruncated = budget.truncateToBudget(token.String())
		if token.Kind() == '"' {
			formatted.Text = string(terminal.AppendEscapedJSON(nil, rawjson.AppendQuoted(nil, formatted.Text)))
		}
		view.Tokens = append(view.Tokens, formatted)
	}
	return view
}

// classifyToken returns the CSS class of a token, or "" for punctuation.
func classifyToken(kind jsontext.Kind, isKey bool) string {
	switch {
	case kind == '"' && isKey:
		return "key"
	case kind == '"':
		return "string"
	case kind == '0':
		return "number"
	case kind == 't' || kind == 'f' || kind == 'n':
		return "literal"
	}
	return ""
}

func formatIndent(depth int) string { return "\n" + strings.Repeat("  ", min(depth, maxIndentDepth)) }
