package webaccess

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

var tokenPattern = regexp.MustCompile(`^[!-~]{16,}$`)

// ValidateToken rejects a token that is short or cannot be sent in a header.
// The error does not quote the token.
func ValidateToken(token string) error {
	if !tokenPattern.MatchString(token) {
		return base.Invalidf("the token must be at least 16 printable ASCII characters, with no space")
	}
	return nil
}

// GetBearerToken returns the token in the Authorization header of r, or "".
func GetBearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

// EqualSecrets compares a and b in a time that does not depend on where they differ.
func EqualSecrets(a, b string) bool {
	hashA, hashB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}
