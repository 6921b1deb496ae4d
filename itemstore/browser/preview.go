package browser

import (
	"encoding/json"
	"encoding/json/jsontext"
	"strings"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	maxPreviewLength = 120
	// maxPreviewDataSize is the prefix of the data that a preview decodes.
	maxPreviewDataSize = 1 << 10
	// maxSnippetDataSize bounds the data in which a row locates a search match. That
	// costs far more than the search, and a page has many rows.
	maxSnippetDataSize = 64 << 10
	snippetContextSize = 40
)

// buildPreview returns the first fields of data, each as "key: value".
func buildPreview(data json.RawMessage) []string {
	data = data[:min(len(data), maxPreviewDataSize)]
	decoder := rawjson.NewDecoder(data)
	_, err := decoder.ReadToken()
	var fields []string
	for remaining := maxPreviewLength; err == nil && remaining > 0 && decoder.PeekKind() == '"'; {
		keyToken, keyErr := decoder.ReadToken()
		if keyErr != nil {
			break
		}
		key, valueOffset := keyToken.String(), decoder.InputOffset()
		var value jsontext.Value
		value, err = decoder.ReadValue()
		if err != nil { // the value continues past the prefix
			value = jsontext.Value(strings.TrimPrefix(string(data[valueOffset:]), ":"))
		}
		if value.Kind() == '"' {
			value, _ = jsontext.AppendUnquote(nil, value) // a truncated string is decoded as far as it goes
		}
		field := web.FormatLine(remaining, strings.ToValidUTF8(key+": "+string(value), ""))
		fields = append(fields, field)
		remaining -= len([]rune(field))
	}
	return fields
}

// findReadableHit is Item.Find, except that a hit in the data has the field's key
// and values around it, without JSON syntax. It returns the zero Hit for no match.
func findReadableHit(item itemstore.Item, text string) itemstore.Hit {
	if len(item.Data) > maxSnippetDataSize {
		item.Data = nil
	}
	hit, _ := item.Find(text, snippetContextSize)
	if hit.Field != "data" {
		return hit
	}
	isFound := false
	_, _ = rawjson.ScanObject(item.Data, func(member rawjson.Member) { // stored data is a valid object
		if isFound {
			return
		}
		var fieldHit itemstore.Hit
		fieldHit, isFound = itemstore.Item{Title: flattenJSON(member.Value)}.Find(text, snippetContextSize)
		if isFound {
			fieldHit.Field = hit.Field
			fieldHit.Before = web.Truncate(web.MaxLabelLength, string(member.Name())) + ": " + fieldHit.Before
			hit = fieldHit
		}
	})
	return hit
}

// flattenJSON returns the keys and scalars of value as "key: scalar, scalar".
func flattenJSON(value []byte) string {
	var text strings.Builder
	separator := ""
	for decoder := rawjson.NewDecoder(value); ; {
		container, tokenIndex := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if err != nil {
			return text.String()
		}
		if strings.IndexByte("{}[]", byte(token.Kind())) >= 0 {
			continue
		}
		text.WriteString(separator + token.String())
		separator = ", "
		if isKey := container == '{' && tokenIndex%2 == 0; isKey {
			separator = ": "
		}
	}
}
