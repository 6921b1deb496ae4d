package itemstore

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A document is the content of an items.json or an export.
type document struct {
	entries       []*entry
	unknownFields []rawjson.Member // at the top level
}

var errNotUTF8 = fmt.Errorf("%w; save the file as UTF-8", codec.ErrNotUTF8)

const elementIndent = "    "

// indentJSON indents compact JSON. Each line but the first starts with prefix.
func indentJSON(value []byte, prefix string) []byte {
	const maxIndentedDepth = 40 // indentation grows with the square of the depth
	if rawjson.ExceedsDepth(value, maxIndentedDepth) {
		return value
	}
	indented, err := rawjson.AppendIndented(make([]byte, 0, len(value)*3/2), value, prefix)
	if err != nil {
		return bytes.Clone(value) // unreachable: all stored JSON has been parsed or encoded
	}
	return indented
}

// writeDocument writes a document of elementCount indented elements.
func writeDocument(destination io.Writer, elementCount int, elements iter.Seq[[]byte], unknownFields []rawjson.Member) error {
	writer := bufio.NewWriterSize(destination, min(256, 1+elementCount)<<10)
	write := func(prefix string, text []byte) error {
		_, _ = writer.WriteString(prefix) // the writer keeps its first error
		_, err := writer.Write(text)
		return err
	}
	_ = write("{\n  \"version\": 1,\n  \"items\": [", nil)
	separator, arrayEnd := "\n"+elementIndent, "]"
	for element := range elements {
		if err := write(separator, element); err != nil {
			return err
		}
		separator, arrayEnd = ",\n"+elementIndent, "\n  ]"
	}
	_ = write(arrayEnd, nil)
	for _, member := range unknownFields {
		_ = write(",\n  ", member.Quoted)
		_ = write(": ", indentJSON(member.Value, "  "))
	}
	_ = write("\n}\n", nil)
	return writer.Flush()
}
