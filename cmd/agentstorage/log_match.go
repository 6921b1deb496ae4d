package main

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// maxTextFileSize bounds the file of --text-file.
const maxTextFileSize = 1 << 20

var matchFlagNames = []string{"text", "text-file", "pattern"}

// matchFlags select text in a log's entries. Any of them may match.
type matchFlags struct{ texts, textFiles, patterns []string }

func addMatchFlags(cmd *cobra.Command) *matchFlags {
	f := &matchFlags{}
	cmd.Flags().StringArrayVar(&f.texts, "text", nil, "match this exact `TEXT`; repeatable")
	cmd.Flags().StringArrayVar(&f.textFiles, "text-file", nil, "match each line of `FILE` (- for stdin), which keeps a secret out of the shell history")
	cmd.Flags().StringArrayVar(&f.patterns, "pattern", nil, "match this RE2 regular `EXPRESSION`; repeatable")
	return f
}

// compilePattern returns the union of the flags, or nil if none is set.
func (f *matchFlags) compilePattern(ctx context.Context, a *app) (*regexp.Regexp, error) {
	texts := slices.Clone(f.texts)
	for _, path := range f.textFiles {
		lines, err := a.readTextLines(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("--text-file: %w", err)
		}
		texts = append(texts, lines...)
	}
	var alternatives []string
	for _, text := range texts {
		alternatives = append(alternatives, regexp.QuoteMeta(text))
	}
	for _, pattern := range f.patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, usageErrorf("--pattern: %w", err)
		}
		alternatives = append(alternatives, "(?:"+pattern+")")
	}
	if len(alternatives) == 0 {
		return nil, nil
	}
	union, err := regexp.Compile(strings.Join(alternatives, "|"))
	if err != nil {
		// The error would quote the text, which may be a secret.
		return nil, usageErrorf("the text to match is too long, or is not UTF-8")
	}
	if union.MatchString("") {
		return nil, usageErrorf("--text must not be empty, and --pattern must not match the empty string")
	}
	union.Longest() // so that a secret that starts with another is replaced whole
	return union, nil
}

// readTextLines returns the lines of a file that are not blank, without surrounding white space.
func (a *app) readTextLines(ctx context.Context, path string) ([]string, error) {
	file, err := a.openTextInput(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxTextFileSize+1))
	if len(content) > maxTextFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxTextFileSize)
	}
	var lines []string
	for line := range strings.Lines(string(content)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s has no text", path))
	}
	return lines, err
}

// A scalarToken is a string, object key or number of an entry.
type scalarToken struct {
	text          []byte // unescaped
	start, end    int    // of its JSON in the entry
	isStringValue bool
}

// forEachScalar calls visit with the strings, keys and numbers of entry, in order.
func forEachScalar(entry json.RawMessage, visit func(scalarToken)) error {
	decoder := rawjson.NewDecoder(entry)
	for {
		kind := decoder.PeekKind()
		if kind != '"' && kind != '0' {
			_, err := decoder.ReadToken()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		end := int(decoder.InputOffset())
		token := scalarToken{text: value, start: end - len(value), end: end}
		if kind == '"' {
			parentKind, tokenCount := decoder.StackIndex(decoder.StackDepth())
			token.text, token.isStringValue = rawjson.Unquote(value), parentKind != '{' || tokenCount%2 == 0
		}
		visit(token)
	}
}

func containsMatch(entry json.RawMessage, pattern *regexp.Regexp) (hasMatch bool, err error) {
	err = forEachScalar(entry, func(token scalarToken) { hasMatch = hasMatch || pattern.Match(token.text) })
	return hasMatch, err
}

// redactStrings replaces the matches in the string values of entry, and keeps
// the bytes of every other token. hasOtherMatch reports a match in a key or a number.
func redactStrings(entry json.RawMessage, pattern *regexp.Regexp, replacement string) (redacted json.RawMessage, hasOtherMatch bool, err error) {
	copiedSize := 0
	err = forEachScalar(entry, func(token scalarToken) {
		if !pattern.Match(token.text) {
			return
		}
		if !token.isStringValue {
			hasOtherMatch = true
			return
		}
		redacted = append(redacted, entry[copiedSize:token.start]...)
		// AppendQuote reports invalid UTF-8, which it has replaced with U+FFFD.
		redacted, _ = jsontext.AppendQuote(redacted, pattern.ReplaceAllLiteral(token.text, []byte(replacement)))
		copiedSize = token.end
	})
	if copiedSize == 0 {
		return entry, hasOtherMatch, err
	}
	return append(redacted, entry[copiedSize:]...), hasOtherMatch, err
}
