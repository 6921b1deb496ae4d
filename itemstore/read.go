package itemstore

import (
	"cmp"
	"context"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// A Query is a page of a filter's matches, by default newest first.
type Query struct {
	Filter
	Limit  int // 0 is no limit
	Offset int
	// Sort is "createdAt", "updatedAt", "priority", "title" or "data.KEY", with a leading
	// "-" for descending order. Missing values are last, and ties are newest first.
	Sort string
	// Search keeps the items that have any of its words in their title, tags or data
	// values, ignoring case and accents. Without Sort they are ranked by BM25.
	Search string
}

// A Page is the result of List.
type Page struct {
	Items   []Item  // never nil
	Total   int     // before Limit and Offset
	Matches []Match // one for each of Items; nil without Query.Search
}

// Counts describes a filter's matches. A missing type or status has the key "".
type Counts struct {
	Total            int
	ByType, ByStatus map[string]int
	Oldest, Newest   time.Time // creation times; zero if Total is 0
}

// Get returns an item, or ErrNotFound.
func (s *Store) Get(ctx context.Context, id string) (Item, error) {
	found, err := s.getEntry(ctx, id)
	if err != nil {
		return Item{}, err
	}
	return found.copyItem(), nil
}

func (s *Store) getEntry(ctx context.Context, id string) (found *entry, err error) {
	err = s.readState(ctx, func(st *state, _ time.Time) error {
		found = st.findByIDOrKey(id)
		if found == nil {
			return newNotFoundError(id)
		}
		return nil
	})
	return found, err
}

// A compiledQuery is a validated Query.
type compiledQuery struct {
	filter        *compiledFilter
	order         sortOrder
	search        *textsearch.Query
	isRanked      bool
	limit, offset int
}

func (q *Query) compile() (compiled compiledQuery, err error) {
	if q.Limit < 0 || q.Offset < 0 {
		return compiled, base.Invalidf("the limit (%d) and the offset (%d) cannot be negative", q.Limit, q.Offset)
	}
	compiled = compiledQuery{limit: q.Limit, offset: q.Offset, isRanked: q.Search != "" && q.Sort == ""}
	compiled.order, err = parseSortOrder(cmp.Or(q.Sort, "-createdAt"))
	if err != nil {
		return compiled, err
	}
	if q.Search != "" {
		compiled.search, err = textsearch.ParseQuery(q.Search)
		if err != nil {
			return compiled, err
		}
	}
	compiled.filter, err = q.Filter.compile()
	return compiled, err
}

// List returns a page of items.
func (s *Store) List(ctx context.Context, query Query) (Page, error) {
	compiled, err := query.compile()
	if err != nil {
		return Page{}, err
	}
	var (
		page    Page
		entries []*entry
		search  *rankedSearch
	)
	err = s.readState(ctx, func(st *state, now time.Time) error {
		matches := st.findMatches(compiled.filter, now)
		if compiled.search != nil {
			search = newRankedSearch(compiled.search, matches)
		}
		page.Total = matches.countSlots()
		locations := compiled.selectPage(matches, search, page.Total)
		entries = make([]*entry, len(locations))
		for i, at := range locations {
			entries[i] = at.loadEntry()
		}
		return nil
	})
	if err != nil {
		return Page{}, err
	}
	page.Items = make([]Item, len(entries))
	for i, e := range entries {
		page.Items[i] = e.copyItem()
	}
	if search != nil {
		page.Matches = search.describeMatches(page.Items)
	}
	return page, nil
}

func (q *compiledQuery) selectPage(matches matchSet, search *rankedSearch, total int) []location {
	count := total - q.offset
	if q.limit > 0 {
		count = min(count, q.limit)
	}
	switch {
	case count <= 0:
		return nil
	case q.isRanked:
		return search.listBest(matches, q.offset, count)
	case q.order.field == sortByCreation && q.order.isDescending:
		return matches.listNewest(q.offset, count)
	}
	return matches.listSorted(&q.order, q.offset, count)
}

// Count describes the items that match.
func (s *Store) Count(ctx context.Context, filter Filter) (counts Counts, err error) {
	compiled, err := filter.compile()
	if err != nil {
		return Counts{}, err
	}
	err = s.readState(ctx, func(st *state, now time.Time) error {
		matches := st.findMatches(compiled, now)
		counts = Counts{Total: matches.countSlots(), ByType: matches.countByValue(fieldType), ByStatus: matches.countByValue(fieldStatus)}
		counts.Oldest, counts.Newest = matches.findCreationRange()
		return nil
	})
	return counts, err
}

// Position returns the Offset of an item in a List without Sort or Search, or
// ErrNotFound if filter does not match it.
func (s *Store) Position(ctx context.Context, filter Filter, id string) (offset int, err error) {
	compiled, err := filter.compile()
	if err != nil {
		return 0, err
	}
	err = s.readState(ctx, func(st *state, now time.Time) error {
		at, exists := st.locateByIDOrKey(id)
		matches := st.findMatches(compiled, now)
		for _, part := range matches {
			if exists && part.table == at.table && part.slots.Contains(at.slot) {
				offset = matches.countNewer(at.getRank())
				return nil
			}
		}
		return newNotFoundError(id)
	})
	return offset, err
}
