package project

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/base"
)

const (
	maxNameSize = 512
	maxPartSize = 255 // what file systems allow in one name
)

var drivePattern = regexp.MustCompile(`^[A-Za-z]:`)

// validateName refuses a name that could leave the store directory or collide with another store's files.
func validateName(name string) error {
	reason := describeNameError(name)
	if reason != "" {
		return base.Invalidf(`the store name %.80q %s; use a name like "content" or "team/content"`, name, reason)
	}
	return nil
}

func describeNameError(name string) string {
	switch {
	case name == "":
		return "is empty"
	case len(name) > maxNameSize:
		return "is longer than 512 bytes"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "has a character that is not text"
	case strings.ContainsFunc(name, isInvisible):
		return "has an invisible character, as pasted text can"
	case strings.Contains(name, `\`):
		return "has a backslash"
	case name[0] == '/' || drivePattern.MatchString(name):
		return "is an absolute path"
	}
	for i, part := range strings.Split(name, "/") {
		// Some file systems ignore case, and dots at the end.
		folded := strings.ToLower(strings.TrimRight(part, ". "))
		switch {
		case folded == "":
			return `has a part that is empty or only dots, such as ".."`
		case len(part) > maxPartSize:
			return "has a part longer than 255 bytes"
		case part != strings.TrimSpace(part):
			return "has a part that starts or ends with a space"
		case i == 0 && folded == lockDirectoryName, i > 0 && isReservedFileName(folded):
			return "would collide with a store's own files"
		}
	}
	if !filepath.IsLocal(filepath.FromSlash(name)) {
		return "is not a file name on this system"
	}
	return ""
}

// isInvisible reports whether r would make a second store that looks like the
// first. The joiners are part of how some languages are spelt.
func isInvisible(r rune) bool {
	return unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

// isReservedFileName reports whether a store's directory may need a file with this name.
func isReservedFileName(name string) bool {
	for _, reserved := range append([]string{lockFileName}, storeFileNames...) {
		if name == reserved || strings.HasPrefix(name, reserved+".") {
			return true
		}
	}
	return false
}
