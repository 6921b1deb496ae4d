package itemstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// MaxBlockers is the limit on the length of one item's BlockedBy.
const MaxBlockers = 1000

// Readiness tells why a claim would skip an item, and how many items depend on it.
type Readiness struct {
	// Ready is true if the item is not leased, delayed or blocked.
	Ready, Leased, Delayed bool
	// Blockers are the unfinished blockers, without their Data.
	Blockers []Item
	// Dependents counts the items that Filter.BlockedBy finds for this one.
	Dependents int
}

// Explain returns an item's readiness, or ErrNotFound.
func (s *Store) Explain(ctx context.Context, id string) (Readiness, error) {
	var readiness Readiness
	err := s.readState(ctx, func(st *state, now time.Time) error {
		found := st.findByIDOrKey(id)
		if found == nil {
			return newNotFoundError(id)
		}
		readiness = Readiness{Leased: found.lease != nil, Delayed: found.NotBefore.After(now), Dependents: st.countDependents(found.ID)}
		for _, blockerID := range found.BlockedBy {
			if st.isUnfinished(blockerID) {
				readiness.Blockers = append(readiness.Blockers, st.findByID(blockerID).copySummary())
			}
		}
		readiness.Ready = !readiness.Leased && !readiness.Delayed && readiness.Blockers == nil
		return nil
	})
	return readiness, err
}

func (st *state) isDone(status string) bool { return slices.Contains(st.doneStatuses, status) }

// isUnfinished reports whether an item exists and is not done.
func (st *state) isUnfinished(id string) bool {
	at, exists := st.locateByID(id)
	return exists && !st.isDone(at.viewNode().status)
}

// updateBlocked recomputes whether the item at a location is blocked.
func (st *state) updateBlocked(at location, blockerIDs []string) {
	if slices.ContainsFunc(blockerIDs, st.isUnfinished) {
		at.table.getBlockedSlots().Add(at.slot)
	} else {
		at.table.getBlockedSlots().Remove(at.slot)
	}
}

// updateDependents follows a change in the result of isUnfinished(id).
func (st *state) updateDependents(id string) {
	for _, at := range st.findDependents(id) {
		st.updateBlocked(at, at.viewNode().blockedBy)
	}
}

func (st *state) findDependents(id string) (dependents []location) {
	for _, t := range st.tables {
		for slot := range t.findEqual(fieldBlocker, id).All() {
			dependents = append(dependents, location{t, slot})
		}
	}
	return dependents
}

func (st *state) countDependents(id string) (count int) {
	for _, t := range st.tables {
		count += t.findEqual(fieldBlocker, id).Len()
	}
	return count
}

func (st *state) isUnfinishedBlocker(item *storedItem) bool {
	return !st.isDone(item.Status) && st.countDependents(item.ID) > 0
}

// resolveBlockers converts IDs and keys to distinct IDs. It accepts an unknown ID
// only from currentIDs, where a deleted blocker stays.
func (st *state) resolveBlockers(references, currentIDs []string) (ids []string, err error) {
	for _, reference := range references {
		id := reference
		at, exists := st.locateByIDOrKey(reference)
		if exists {
			id = strings.Clone(at.viewNode().id)
		} else if !slices.Contains(currentIDs, reference) {
			return nil, base.Invalidf("blockedBy: no item has the ID or key %.200q; create the blocker first, or earlier in the same batch", reference)
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// A graphSearch is one direction of a bidirectional breadth-first search.
type graphSearch struct {
	parents map[string]string // the ID from which each visited ID was reached, or ""
	queue   []string
	cost    int
}

func (s *graphSearch) tracePath(id string) (path []string) {
	for ; id != ""; id = s.parents[id] {
		path = append(path, id)
	}
	return path
}

// checkAcyclic returns an error if making blockerIDs block id would close a cycle.
// It searches forward from the blockers and backward from id at equal cost, and stops
// when either side ends. So building a chain of n items in any order is O(n log n).
func (st *state) checkAcyclic(id string, blockerIDs []string) error {
	forward := &graphSearch{parents: map[string]string{}, queue: slices.Clone(blockerIDs)}
	backward := &graphSearch{parents: map[string]string{id: ""}, queue: []string{id}}
	for _, blockerID := range blockerIDs {
		forward.parents[blockerID] = ""
	}
	if slices.Contains(blockerIDs, id) {
		return st.newCycleError([]string{id, id})
	}
	for len(forward.queue) > 0 && len(backward.queue) > 0 {
		search, opposite := forward, backward
		var neighbors []string
		if backward.cost+st.countDependents(backward.queue[0]) <= forward.cost {
			search, opposite = backward, forward
			for _, at := range st.findDependents(backward.queue[0]) {
				neighbors = append(neighbors, at.viewNode().id)
			}
		} else if at, exists := st.locateByID(forward.queue[0]); exists {
			neighbors = at.viewNode().blockedBy
		}
		current := search.queue[0]
		search.queue = search.queue[1:]
		search.cost += 1 + len(neighbors)
		for _, neighbor := range neighbors {
			if _, isVisited := search.parents[neighbor]; isVisited {
				continue
			}
			search.parents[neighbor] = current
			search.queue = append(search.queue, neighbor)
			if _, isMet := opposite.parents[neighbor]; isMet {
				path := append(forward.tracePath(neighbor), id)
				slices.Reverse(path)
				return st.newCycleError(append(path, backward.tracePath(neighbor)[1:]...))
			}
		}
	}
	return nil
}

// newCycleError names each item of path by its key if it has one, and abridges a long path.
func (st *state) newCycleError(path []string) error {
	const shownAtEachEnd = 10
	var names []string
	for i, id := range path {
		switch {
		case i < shownAtEachEnd || i >= len(path)-shownAtEachEnd:
			found := st.findByID(id)
			if found != nil && found.Key != "" {
				id = found.Key
			}
			names = append(names, fmt.Sprintf("%.60q", id))
		case i == shownAtEachEnd:
			names = append(names, fmt.Sprintf("(%d more)", len(path)-2*shownAtEachEnd))
		}
	}
	return base.Invalidf("blockedBy would create a cycle, where each item waits for the next: %s; remove one of these dependencies",
		strings.Join(names, " -> "))
}
