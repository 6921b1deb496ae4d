package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A searchPath is how a connection resolves the names of the tables.
type searchPath struct {
	setting string // the text of search_path
	role    string // what "$user" stands for
	// usableSchemas are those of setting that exist and that role may use, in order.
	usableSchemas []string
	// resolvedSchema has the tables, or would receive them. It is empty if no schema is usable.
	resolvedSchema string
}

// searchPathSQL selects the fields of a searchPath.
const searchPathSQL = `
	current_setting('search_path'), current_user::text, current_schemas(false)::text[],
	coalesce((
		SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = to_regclass('agentstorage_schema')), current_schema(), '')::text`

// maxIdentifierSize is the length, in bytes, to which the server truncates a name.
const maxIdentifierSize = 63

var (
	searchPathElementPattern = regexp.MustCompile(`"((?:[^"]|"")*)"|[^,\s]+`)
	asciiUpperCasePattern    = regexp.MustCompile(`[A-Z]+`)
)

// getFirstSchema returns the first schema that the setting names, whether or not
// it exists. It skips system schemas, and "$user" for a role that has no schema.
func (p searchPath) getFirstSchema() string {
	for _, match := range searchPathElementPattern.FindAllStringSubmatch(p.setting, -1) {
		name := strings.ReplaceAll(match[1], `""`, `"`)
		if isQuoted := strings.HasPrefix(match[0], `"`); !isQuoted {
			name = asciiUpperCasePattern.ReplaceAllStringFunc(match[0], strings.ToLower)
		}
		switch {
		case name == "$user" && slices.Contains(p.usableSchemas, p.role):
			return p.role
		case name != "$user" && !strings.HasPrefix(name, "pg_"):
			return strings.ToValidUTF8(name[:min(len(name), maxIdentifierSize)], "")
		}
	}
	return ""
}

// requireFirstSchema refuses a path that resolves to a later schema, whose tables may be
// another tenant's. Creating tables in the first schema instead would hide the
// logs that were stored through this path.
func (p searchPath) requireFirstSchema() error {
	firstSchema := p.getFirstSchema()
	if p.resolvedSchema == "" || p.resolvedSchema == firstSchema {
		return nil
	}
	return base.Invalidf("search_path %[1]q resolves the agentstorage tables to schema %[2]q, not to its first schema %[3]q; "+
		"to share the tables of %[2]q, put it first; for separate tables, create %[3]q, grant USAGE on it and run postgres.Schema() in it",
		p.setting, p.resolvedSchema, firstSchema)
}
