package driver

import (
	"cmp"
	"slices"
	"strings"
)

// A Query selects and orders the logs of a [Catalog].
type Query struct {
	// Prefix selects the IDs that start with these bytes.
	Prefix string
	// NewestFirst orders by Modified, descending, and then by ID. The default
	// is byte order of ID.
	NewestFirst bool
	// After, if not nil, selects the logs that sort after its ID and Modified.
	// That log need not exist.
	After *Info
	// Limit, if positive, is the most logs to return. A shorter result means
	// that no more logs follow.
	Limit int
}

// Compare orders two logs as the query does.
func (q Query) Compare(a, b Info) int {
	if q.NewestFirst {
		return cmp.Or(b.Modified.Compare(a.Modified), strings.Compare(a.ID, b.ID))
	}
	return strings.Compare(a.ID, b.ID)
}

// SelectPage filters, sorts and limits infos in place, and returns the result.
// It serves a catalog that has no index in the query's order.
func (q Query) SelectPage(infos []Info) []Info {
	infos = slices.DeleteFunc(infos, func(info Info) bool {
		return !strings.HasPrefix(info.ID, q.Prefix) || q.After != nil && q.Compare(info, *q.After) <= 0
	})
	slices.SortFunc(infos, q.Compare)
	if q.Limit > 0 && len(infos) > q.Limit {
		return infos[:q.Limit]
	}
	return infos
}
