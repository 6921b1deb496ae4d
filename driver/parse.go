package driver

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

// Parse passes a location to the opener of its scheme. A path without a scheme
// is a directory of JSON Lines files or, for [KindLog], a file whose extension
// gives its format.
//
// It does no I/O. An error matches fs.ErrInvalid and quotes no password.
func Parse(location string, kind Kind) (Location, error) {
	if err := validateLocationText(location); err != nil {
		return Location{}, err
	}
	scheme, err := resolveScheme(location, kind)
	if err != nil {
		return Location{}, err
	}
	opener := findOpener(scheme)
	if opener == nil {
		return Location{}, newUnregisteredSchemeError(scheme)
	}
	parsed, err := opener(location, kind)
	if err != nil {
		return Location{}, base.Invalidf("%w", err)
	}
	parsed.Scheme = scheme
	return completeLocation(parsed, kind)
}

// completeLocation checks an opener's result, and supplies the default OpenLog.
func completeLocation(parsed Location, kind Kind) (Location, error) {
	switch {
	case parsed.Name == "":
		return Location{}, base.Invalidf("the opener of scheme %q returned no Location.Name", parsed.Scheme)
	case kind == KindLog && parsed.OpenLog != nil:
		return parsed, nil
	case parsed.OpenCatalog == nil:
		return Location{}, base.Invalidf("a location with scheme %q names a single log, not a set of logs", parsed.Scheme)
	}
	parsed.OpenLog = func(ctx context.Context, options Options) (agentstorage.RawLog, func() error, error) {
		return parsed.OpenCatalogLog(ctx, DefaultLogID, options)
	}
	return parsed, nil
}

func validateLocationText(location string) error {
	switch {
	case location == "":
		return base.Invalidf("the location is empty; give a path or a URL")
	case location != strings.TrimSpace(location):
		return base.Invalidf("the location starts or ends with white space")
	case strings.ContainsRune(location, 0):
		return base.Invalidf("the location holds a NUL byte")
	}
	return nil
}

var schemeByExtension = map[string]string{".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}

var (
	// A colon before any slash makes a URL, unless it ends a drive letter.
	leadingSchemePattern = regexp.MustCompile(`^(?:[^/\\:]{2,}|[^/\\:a-zA-Z]?):`)
	// These parts remain of a URL whose scheme is mistyped.
	urlPartPattern = regexp.MustCompile(`(?s)://|:.*@`)
)

func resolveScheme(location string, kind Kind) (string, error) {
	scheme, _, hasColon := strings.Cut(location, ":")
	scheme = strings.ToLower(scheme)
	if hasColon && (findOpener(scheme) != nil || builtInPackages[scheme] != "") {
		return scheme, nil
	}
	fileScheme := schemeByExtension[strings.ToLower(filepath.Ext(location))]
	isLogFile := kind == KindLog && fileScheme != ""
	switch {
	case resemblesURL(location) && (!isLogFile || urlPartPattern.MatchString(location)):
		return "", newUnregisteredSchemeError("")
	case isLogFile:
		return fileScheme, nil
	case kind == KindLog:
		// The query of a mistyped URL may hold a password.
		name, _, _ := strings.Cut(location, "?")
		return "", base.Invalidf("the name %q does not show the log's format; put jsonl:, json: or bolt: before it", name)
	}
	return "jsonl", nil
}

func resemblesURL(location string) bool {
	if strings.Contains(location, "://") {
		return true
	}
	slashed := filepath.ToSlash(location)
	if filepath.IsAbs(location) || strings.HasPrefix(slashed, "./") || strings.HasPrefix(slashed, "../") {
		return false
	}
	return leadingSchemePattern.MatchString(location) || urlPartPattern.MatchString(location)
}
