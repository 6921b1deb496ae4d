package driver

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage/internal/base"
)

var registry = struct {
	sync.RWMutex
	openers map[string]Opener
}{openers: map[string]Opener{}}

// schemePattern requires two characters, since one is a Windows drive letter.
var schemePattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]+$`)

// Register makes locations that start with scheme and a colon available to sets,
// projects and the command. A backend calls it from an init function. It panics
// if scheme is not a lower-case URL scheme of at least two characters, if it is
// already registered, or if opener is nil.
func Register(scheme string, opener Opener) {
	if !schemePattern.MatchString(scheme) {
		panic(fmt.Sprintf("driver.Register: scheme %q must match %s", scheme, schemePattern))
	}
	if opener == nil {
		panic(fmt.Sprintf("driver.Register: the opener of scheme %q is nil", scheme))
	}
	registry.Lock()
	defer registry.Unlock()
	if registry.openers[scheme] != nil {
		panic(fmt.Sprintf("driver.Register: scheme %q is already registered", scheme))
	}
	registry.openers[scheme] = opener
}

func findOpener(scheme string) Opener {
	registry.RLock()
	defer registry.RUnlock()
	return registry.openers[scheme]
}

func formatRegisteredSchemes() string {
	registry.RLock()
	defer registry.RUnlock()
	return strings.Join(slices.Sorted(maps.Keys(registry.openers)), ", ")
}

// builtInPackages maps this module's schemes to the packages that register them.
var builtInPackages = map[string]string{
	"bolt":       "kv/boltkv",
	"json":       "jsonfile",
	"jsonl":      "jsonl",
	"mem":        "mem",
	"postgres":   "postgres",
	"postgresql": "postgres",
	"redis":      "kv/rediskv",
	"rediss":     "kv/rediskv",
	"unix":       "kv/rediskv",
}

// newUnregisteredSchemeError does not quote an unknown scheme, which may be
// part of the credentials of a mistyped URL.
func newUnregisteredSchemeError(scheme string) error {
	if packagePath, isBuiltIn := builtInPackages[scheme]; isBuiltIn {
		return base.Invalidf(`scheme %q is not registered; add: import _ "github.com/agentstorage/agentstorage/%s"`, scheme, packagePath)
	}
	return base.Invalidf("the location's scheme is not registered (registered: %s); import the package that calls driver.Register for it, "+
		"or start a path that has a colon with ./", formatRegisteredSchemes())
}
