package mcpserver

import (
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/webaccess"
)

// A Credential is an agent's name and bearer token.
type Credential struct{ Agent, Token string }

// ParseTokens parses a token file. Each line is a name and a token, separated
// by white space; blank lines and lines that start with # are ignored. No error
// quotes the file, since any word in it may be a token.
func ParseTokens(text string) ([]Credential, error) {
	var credentials []Credential
	lineNumberByWord := map[string]int{}
	for index, line := range strings.Split(text, "\n") {
		lineNumber, words := index+1, strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if len(words) != 2 {
			return nil, base.Invalidf("line %d: expected NAME TOKEN, got %d words", lineNumber, len(words))
		}
		if err := webaccess.ValidateToken(words[1]); err != nil {
			return nil, base.Invalidf("line %d: expected NAME TOKEN: %v", lineNumber, err)
		}
		for _, word := range words {
			if previous := lineNumberByWord[word]; previous != 0 {
				return nil, base.Invalidf("line %d repeats the name or the token of line %d; each agent needs its own", lineNumber, previous)
			}
			lineNumberByWord[word] = lineNumber
		}
		credentials = append(credentials, Credential{Agent: words[0], Token: words[1]})
	}
	if len(credentials) == 0 {
		return nil, base.Invalidf("the file has no line of the form NAME TOKEN")
	}
	return credentials, nil
}
