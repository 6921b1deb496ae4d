package encrypt

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

const maxKeyFileSize = 1 << 20

// ReadKeyFile returns the keyring in a text file that has one key a line, as 64
// hexadecimal digits or as base64. The first key is the current one. Blank lines
// and lines that start with # are ignored. No error quotes the file's content.
func ReadKeyFile(path string) (*Keyring, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxKeyFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	if len(content) > maxKeyFileSize {
		return nil, base.Invalidf("the key file %s is over the limit of %d bytes", path, maxKeyFileSize)
	}
	var secrets [][]byte
	for i, line := range strings.Split(string(rawjson.TrimBOM(content)), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		secret, isValid := parseKey(line)
		if !isValid {
			return nil, base.Invalidf("the key file %s, line %d: expected %d bytes as hexadecimal or base64, such as from: openssl rand -hex %d",
				path, i+1, KeySize, KeySize)
		}
		secrets = append(secrets, secret)
	}
	if len(secrets) == 0 {
		return nil, base.Invalidf("the key file %s has no key; create one with: openssl rand -hex %d", path, KeySize)
	}
	return NewKeyring(secrets[0], secrets[1:]...)
}

func parseKey(text string) (secret []byte, isValid bool) {
	decode := base64.StdEncoding.DecodeString
	if len(text) == hex.EncodedLen(KeySize) {
		decode = hex.DecodeString
	}
	secret, err := decode(text)
	return secret, err == nil && len(secret) == KeySize
}
