package itemstore

import (
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// A Filter selects the items that match all of its non-zero fields.
type Filter struct {
	Type, Status, ParentID, Tag string
	// Statuses matches any of these, and Tags all of these.
	Statuses, Tags []string
	// IDs matches any of these IDs or keys. An empty non-nil list matches nothing.
	IDs []string
	// Key, CreatedBy and Holder (of the lease) match exactly.
	Key, CreatedBy, Holder string
	// BlockedBy matches the items that list this ID or key as a blocker.
	BlockedBy string
	// Ready matches the items that are not blocked, delayed or leased.
	Ready bool
	// Where tests top-level data keys. A value is a string, number (json.Number too) or
	// boolean to equal, or an object of the operators $eq, $ne, $gt, $gte, $lt, $lte,
	// $in and $contains, such as map[string]any{"$gt": 0.8}.
	Where map[string]any
	// Q is a substring of the title, the type, a tag or the data, in any case.
	Q string
	// Since and Before bound UpdatedAt: Since <= UpdatedAt < Before.
	Since, Before time.Time
}

func (f *Filter) isEmpty() bool {
	return f.Type+f.Status+f.ParentID+f.Tag+f.Key+f.CreatedBy+f.Holder+f.BlockedBy+f.Q == "" &&
		len(f.Statuses)+len(f.Tags)+len(f.Where) == 0 && f.IDs == nil && !f.Ready && f.Since.IsZero() && f.Before.IsZero()
}

// A compiledFilter is a validated Filter.
type compiledFilter struct {
	equalities    []fieldValue
	status        string // the only status that can match, or ""
	statuses      []string
	ids           []string
	blocker       string
	isReadyOnly   bool
	predicates    []predicate
	matcher       *textsearch.Matcher
	since, before time.Time
}

type fieldValue struct {
	field indexedField
	value string
}

func (f *Filter) compile() (compiled *compiledFilter, err error) {
	compiled = &compiledFilter{
		status: toValidUTF8(f.Status), statuses: copyValidStrings(f.Statuses), ids: f.IDs, blocker: f.BlockedBy,
		isReadyOnly: f.Ready, since: f.Since, before: f.Before,
	}
	slices.Sort(compiled.statuses)
	compiled.statuses = slices.Compact(compiled.statuses)
	if f.Status == "" && len(compiled.statuses) == 1 && compiled.statuses[0] != "" {
		compiled.status, compiled.statuses = compiled.statuses[0], nil
	}
	if f.Type != "" && compiled.status != "" {
		compiled.equalities = []fieldValue{{fieldTypeAndStatus, toValidUTF8(f.Type) + valueSeparator + compiled.status}}
	} else {
		compiled.addEquality(fieldType, f.Type)
		compiled.addEquality(fieldStatus, compiled.status)
	}
	compiled.addEquality(fieldParent, f.ParentID)
	compiled.addEquality(fieldKey, f.Key)
	compiled.addEquality(fieldCreator, f.CreatedBy)
	compiled.addEquality(fieldHolder, f.Holder)
	compiled.addEquality(fieldTag, f.Tag)
	for _, tag := range f.Tags {
		compiled.equalities = append(compiled.equalities, fieldValue{fieldTag, toValidUTF8(tag)})
	}
	if f.Q != "" {
		compiled.matcher = textsearch.NewMatcher(toValidUTF8(f.Q))
	}
	compiled.predicates, err = compileWhere(f.Where)
	return compiled, err
}

func (c *compiledFilter) addEquality(field indexedField, value string) {
	if value != "" {
		c.equalities = append(c.equalities, fieldValue{field, toValidUTF8(value)})
	}
}
