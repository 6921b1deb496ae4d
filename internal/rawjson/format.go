package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// HeadSize is how much of a file's start [DiagnoseFormat] needs.
const HeadSize = 64 << 10

// A Format is a kind of file. Its value completes the sentence "the file is ...".
type Format string

// The formats that a caller can expect.
const (
	FormatLines  Format = "JSON Lines"
	FormatArray  Format = "one JSON array"
	FormatObject Format = "one JSON object"
)

// The formats that are only ever found.
const (
	FormatIndented   Format = "a sequence of indented JSON values"
	FormatBareCR     Format = "text whose lines end in a carriage return alone"
	FormatUTF16      Format = "UTF-16"
	FormatCompressed Format = "compressed"
)

// A FormatError reports a file of another format than the expected one. It matches ErrCorrupt.
type FormatError struct {
	Actual  Format
	message string
}

func (e *FormatError) Error() string { return e.message }

func (*FormatError) Unwrap() error { return base.ErrCorrupt }

// decompressors maps magic numbers to the programs that read them.
var decompressors = map[string]string{"\x1f\x8b": "gzip", "\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh": "bzip2"}

// DiagnoseFormat returns a [FormatError], with a remedy, if head shows that a file
// has another format than expected. Otherwise it returns nil. head is the start of
// the file at path, or of standard input if path is empty.
//
// Call it after parsing has failed: a valid file can have two formats at once.
func DiagnoseFormat(head []byte, expected Format, path string) error {
	subject, argument := "the input", ""
	if path != "" {
		subject, argument = "the file", " "+quoteForShell(path)
	}
	newError := func(actual Format, detail string) error {
		return &FormatError{Actual: actual, message: subject + " is " + string(actual) + detail}
	}
	for magic, program := range decompressors {
		if !bytes.HasPrefix(head, []byte(magic)) {
			continue
		}
		command := program + " -dc" + argument
		if expected == FormatLines {
			command += " | agentstorage log cat -"
		}
		return newError(FormatCompressed, " with "+program+"; read it with: "+command)
	}
	// PowerShell and Notepad's "Unicode" save text with these marks.
	if bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")) {
		return newError(FormatUTF16, "; save it as UTF-8")
	}
	text := bytes.TrimLeft(TrimBOM(head), Space)
	actual := detectTextFormat(text, expected)
	contrast := ", not " + string(expected)
	switch {
	case actual == expected || actual == "":
		return nil
	case actual == FormatBareCR:
		return newError(actual, `; convert them with: tr '\r' '\n'`+strings.Replace(argument, " ", " < ", 1))
	case expected == FormatObject:
		return newError(actual, contrast)
	case actual == FormatLines:
		return newError(actual, contrast+"; open it with the jsonl backend (jsonl: before the path)")
	case actual == FormatArray && path != "":
		return newError(actual, contrast+"; open it with the jsonfile backend (json: before the path), or convert it with: jq -c '.[]'"+argument)
	}
	return newError(actual, contrast+"; convert it to JSON Lines with: jq -c '"+chooseJQFilter(text, actual)+"'"+argument)
}

// detectTextFormat returns "" for text that shows no format, such as a corrupt log.
func detectTextFormat(text []byte, expected Format) Format {
	firstLine, _, _ := bytes.Cut(text, []byte("\n"))
	firstLine = bytes.TrimRight(firstLine, Space)
	if len(text) == 0 || text[0] != '[' && text[0] != '{' {
		return ""
	}
	if bytes.Contains(firstLine, []byte("}\r{")) {
		return FormatBareCR
	}
	decoder := NewDecoder(text)
	value, err := decoder.ReadValue()
	isComplete := err == nil
	isOneLine := isComplete && len(value) == len(firstLine)
	isFollowed := isComplete && len(bytes.TrimLeft(text[len(value):], Space)) > 0
	// A log whose first line was cut after "{" goes on with another object, not a member.
	nextLines := bytes.TrimLeft(text[len(firstLine):], Space)
	isIndented := len(firstLine) == 1 && len(nextLines) > 0 && (text[0] == '[' || nextLines[0] != '{')
	switch {
	case isOneLine && isFollowed:
		return FormatLines
	case isFollowed && isIndented && expected == FormatLines:
		return FormatIndented
	case text[0] == '[' && (isIndented || !isFollowed && (isComplete || expected != FormatLines)):
		return FormatArray
	case text[0] == '{' && (isIndented || expected != FormatLines):
		return FormatObject
	}
	return ""
}

var identifierPattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// chooseJQFilter returns the filter that yields the entries of text. In an object,
// they are taken to be the first member that is an array of objects.
func chooseJQFilter(text []byte, format Format) string {
	if format == FormatArray {
		return ".[]"
	}
	decoder := NewDecoder(text)
	_, err := decoder.ReadToken()
	for err == nil && format == FormatObject {
		var name jsontext.Value
		name, err = decoder.ReadValue()
		if err != nil {
			break
		}
		member := string(Unquote(name))
		rest := bytes.TrimLeft(text[decoder.InputOffset():], Space+":")
		elements, isArray := bytes.CutPrefix(rest, []byte("["))
		if isArray && bytes.HasPrefix(bytes.TrimLeft(elements, Space), []byte("{")) && identifierPattern.MatchString(member) {
			return "." + member + "[]"
		}
		err = decoder.SkipValue()
	}
	return "."
}

var shellSafePattern = regexp.MustCompile(`^[\w./@%+,:-]+$`)

func quoteForShell(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if shellSafePattern.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
