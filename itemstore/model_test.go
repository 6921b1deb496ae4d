package itemstore_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

// A model specifies a store without indexes: a list in creation order, scanned for
// everything. It takes only IDs and tokens from the real store.
type model struct {
	now   time.Time
	items []modelItem
}

type modelItem struct {
	itemstore.Item // Data is nil
	data           object
	history        []itemstore.Event
	token          string
	// previousStatus is empty unless the item is claimed.
	previousStatus string
}

const modelMaxAttempts = 2

func (it modelItem) encodeData() string {
	text, _ := json.Marshal(it.data)
	return string(text)
}

func (m *model) findIndex(id string) int {
	return slices.IndexFunc(m.items, func(it modelItem) bool { return it.ID == id })
}

func (m *model) isBlocked(it modelItem) bool {
	return slices.ContainsFunc(it.BlockedBy, func(id string) bool {
		i := m.findIndex(id)
		return i >= 0 && m.items[i].Status != "done"
	})
}

func (m *model) isUnfinishedBlocker(it modelItem) bool {
	return it.Status != "done" && slices.ContainsFunc(m.items, func(other modelItem) bool { return slices.Contains(other.BlockedBy, it.ID) })
}

func (m *model) dependsOn(id, target string) bool {
	i := m.findIndex(id)
	return id == target || i >= 0 && slices.ContainsFunc(m.items[i].BlockedBy, func(blocker string) bool { return m.dependsOn(blocker, target) })
}

func (m *model) isReady(it modelItem) bool {
	return it.Lease == nil && !it.NotBefore.After(m.now) && !m.isBlocked(it)
}

func matchValue(actual, test any) bool {
	operators, isObject := test.(object)
	if !isObject {
		return actual != nil && fmt.Sprint(actual) == fmt.Sprint(test)
	}
	if operand, isGiven := operators["$ne"]; isGiven {
		return !matchValue(actual, operand)
	}
	if operands, isGiven := operators["$in"].([]any); isGiven {
		return slices.ContainsFunc(operands, func(operand any) bool { return matchValue(actual, operand) })
	}
	if bound, isGiven := operators["$gt"].(int); isGiven {
		number, isNumber := actual.(int)
		return isNumber && number > bound
	}
	text, isString := actual.(string)
	return isString && text <= operators["$lte"].(string)
}

func (m *model) matchFilter(it modelItem, f filter) bool {
	for key, test := range f.Where {
		if !matchValue(it.data[key], test) {
			return false
		}
	}
	isEqual := func(expected, actual string) bool { return expected == "" || expected == actual }
	isListed := func(list []string, value string) bool { return list == nil || slices.Contains(list, value) }
	return isEqual(f.Type, it.Type) && isEqual(f.Status, it.Status) && isEqual(f.ParentID, it.ParentID) &&
		isListed(f.Statuses, it.Status) && isListed(f.IDs, it.ID) && (f.Tag == "" || slices.Contains(it.Tags, f.Tag)) &&
		!it.UpdatedAt.Before(f.Since) && (f.Before.IsZero() || it.UpdatedAt.Before(f.Before)) && (!f.Ready || m.isReady(it)) &&
		(f.Q == "" || strings.Contains(strings.ToLower(it.Title+"\x00"+strings.ReplaceAll(it.encodeData(), `\n`, "\n")), strings.ToLower(f.Q)))
}

// formatSortKey returns text in the order of a sort field, or "" for a missing value.
func (it modelItem) formatSortKey(field string) string {
	switch field {
	case "priority":
		return fmt.Sprint(5 + it.Priority)
	case "title":
		return it.Title
	case "updatedAt":
		return fmt.Sprint(it.UpdatedAt.UnixNano())
	}
	switch value := it.data[strings.TrimPrefix(field, "data.")].(type) {
	case int:
		return fmt.Sprint("1", value)
	case string:
		return "2" + value
	case bool:
		return "3"
	}
	return ""
}

// findMatches returns the indexes of the matches in the order of sort, and then of creation.
func (m *model) findMatches(f filter, sort string, isNewestFirst bool) (indexes []int) {
	for i, it := range m.items {
		if m.matchFilter(it, f) {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return m.items[a].CreatedAt.Compare(m.items[b].CreatedAt) })
	if isNewestFirst {
		slices.Reverse(indexes)
	}
	if sort == "" {
		return indexes
	}
	field, isDescending := strings.CutPrefix(sort, "-")
	keys := make([]string, len(m.items))
	for _, i := range indexes {
		keys[i] = m.items[i].formatSortKey(field)
	}
	slices.SortStableFunc(indexes, func(a, b int) int {
		if isDescending || keys[a] == "" || keys[b] == "" {
			a, b = b, a
		}
		return cmp.Compare(keys[a], keys[b])
	})
	return indexes
}

// recordChange advances UpdatedAt, and records a status change or a note.
func (it *modelItem) recordChange(now time.Time, oldStatus, note string) {
	if now.After(it.UpdatedAt) {
		it.UpdatedAt = now
	} else {
		it.UpdatedAt = it.UpdatedAt.Add(time.Microsecond)
	}
	event := itemstore.Event{At: it.UpdatedAt, Note: note}
	if it.Status != oldStatus {
		event.From, event.To = oldStatus, it.Status
	}
	if it.Status != oldStatus || note != "" {
		it.history = append(slices.Clone(it.history), event)
	}
}

func (it *modelItem) failClaim() {
	it.Failures++
	it.Status = it.previousStatus
	if it.Failures >= modelMaxAttempts {
		it.Status = "failed"
	}
	it.Lease, it.token, it.previousStatus = nil, "", ""
}

func (m *model) expireLeases() {
	for i := range m.items {
		it := &m.items[i]
		if it.Lease != nil && !m.now.Before(it.Lease.ExpiresAt) {
			expiry, oldStatus := it.Lease.ExpiresAt, it.Status
			it.failClaim()
			it.recordChange(expiry, oldStatus, "lease expired")
		}
	}
}

func (m *model) createItem(id string, d draft) error {
	index := slices.IndexFunc(m.items, func(it modelItem) bool { return d.Key != "" && it.Key == d.Key })
	if index >= 0 && d.Upsert {
		return m.updateItem(m.items[index].ID, patch{
			Type: d.Type, Status: d.Status, Title: d.Title, ParentID: d.ParentID, Tags: d.Tags, Data: d.Data,
			Priority: d.Priority, BlockedBy: d.BlockedBy, NotBefore: d.NotBefore,
		}, modelConditions{})
	}
	if index >= 0 {
		return nil
	}
	if d.BlockedBy != nil && m.findIndex(d.BlockedBy[0]) < 0 {
		return itemstore.ErrInvalid
	}
	m.items = append(m.items, modelItem{
		data: d.Data.(object), ID: id, CreatedAt: m.now, UpdatedAt: m.now, Type: d.Type, Status: d.Status, Title: d.Title,
		ParentID: d.ParentID, Tags: d.Tags, Key: d.Key, Priority: d.Priority, BlockedBy: d.BlockedBy, NotBefore: d.NotBefore,
	})
	return nil
}

// modelConditions are the conditions of an update or a delete.
type modelConditions struct {
	token, status string
	isForced      bool
}

func (m *model) checkConditions(id string, conditions modelConditions) (index int, mayEndLease bool, err error) {
	index = m.findIndex(id)
	if index < 0 {
		return 0, false, itemstore.ErrNotFound
	}
	it := m.items[index]
	if conditions.token != "" && conditions.token != it.token || conditions.status != "" && conditions.status != it.Status {
		return 0, false, itemstore.ErrStale
	}
	return index, it.Lease == nil || conditions.token != "" || conditions.isForced, nil
}

func (m *model) deleteItem(id string, conditions modelConditions) error {
	index, mayEndLease, err := m.checkConditions(id, conditions)
	switch {
	case err != nil:
		return err
	case !mayEndLease:
		return itemstore.ErrLeased
	case !conditions.isForced && m.isUnfinishedBlocker(m.items[index]):
		return itemstore.ErrBlocking
	}
	m.items = slices.Delete(m.items, index, index+1)
	return nil
}

func (m *model) updateItem(id string, p patch, conditions modelConditions) error {
	index, mayEndLease, err := m.checkConditions(id, conditions)
	if err != nil {
		return err
	}
	old, it := m.items[index], m.items[index]
	if p.BlockedBy != nil && !slices.Equal(p.BlockedBy, old.BlockedBy) {
		if m.findIndex(p.BlockedBy[0]) < 0 || m.dependsOn(p.BlockedBy[0], id) {
			return itemstore.ErrInvalid
		}
		it.BlockedBy = p.BlockedBy
	}
	it.Type, it.Status, it.Priority = cmp.Or(p.Type, it.Type), cmp.Or(p.Status, it.Status), cmp.Or(p.Priority, it.Priority)
	it.Title, it.ParentID, it.NotBefore = cmp.Or(p.Title, it.Title), cmp.Or(p.ParentID, it.ParentID), cmp.Or(p.NotBefore, it.NotBefore)
	it.data = maps.Clone(it.data)
	maps.Copy(it.data, p.Data.(object))
	if appended, isGiven := p.Append.(object); isGiven {
		current, _ := it.data["list"].([]int)
		it.data["list"] = slices.Concat(current, appended["list"].([]int))
	}
	if p.Unset != nil {
		it.ParentID = ""
		delete(it.data, "k0")
	}
	if p.Tags != nil {
		it.Tags = p.Tags
	}
	if p.AddTags != nil && !slices.Contains(it.Tags, p.AddTags[0]) {
		it.Tags = slices.Concat(it.Tags, p.AddTags)
	}
	switch {
	case p.Retry != "" && it.previousStatus == "":
		return itemstore.ErrNotClaimed
	case (p.Retry != "" || it.Status != old.Status) && !mayEndLease:
		return itemstore.ErrLeased
	case p.Retry != "":
		it.failClaim()
	case it.Status != old.Status:
		it.Lease, it.token, it.previousStatus, it.Failures = nil, "", "", 0
	}
	if fmt.Sprint(it.Item) != fmt.Sprint(old.Item) || it.encodeData() != old.encodeData() || p.Retry+p.Note != "" {
		it.recordChange(m.now, old.Status, p.Retry+p.Note)
	}
	m.items[index] = it
	return nil
}

// claimItem returns nil and the counts of unready matches if there is nothing to claim.
func (m *model) claimItem(request itemstore.ClaimRequest) (claimed *modelItem, unready itemstore.NoMatchError) {
	f := request.Filter
	f.Ready = false
	for _, index := range m.findMatches(f, cmp.Or(request.Sort, "-priority"), request.Newest) {
		it := &m.items[index]
		switch {
		case it.Lease != nil:
			unready.Leased++
		case it.Status == request.Patch.Status, it.Status == "failed" && f.Status == "" && f.Statuses == nil:
		case m.isBlocked(*it):
			unready.Blocked++
		case it.NotBefore.After(m.now):
			unready.Delayed++
		default:
			if request.Lease > 0 {
				it.Lease = &itemstore.Lease{ExpiresAt: m.now.Add(request.Lease)}
				it.Attempts++
			}
			it.previousStatus, it.Status = it.Status, request.Patch.Status
			it.recordChange(m.now, it.previousStatus, "")
			return it, unready
		}
	}
	return nil, unready
}
