package itemstore

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// An indexedField is a field by whose exact value every table can find slots.
// Checkpoints store the indexes in this order.
type indexedField int

const (
	fieldType indexedField = iota
	fieldStatus
	fieldParent
	fieldKey
	fieldCreator
	fieldTag
	fieldBlocker
	fieldHolder
	// fieldLeased has one value, "", for the leased items.
	fieldLeased
	// fieldTypeAndStatus spares the most common filter an intersection, whose cost
	// grows with the store.
	fieldTypeAndStatus
	// fieldStatusAndPriority lets a claim go straight to the highest priority.
	fieldStatusAndPriority
	indexedFieldCount
)

// valueSeparator joins the parts of a composite value. UTF-8 never contains it.
const valueSeparator = "\xff"

// getValues returns the item's values for the field, using buffer for a single one.
// An empty type or status is a value, so that Count includes it.
func (f indexedField) getValues(item *storedItem, buffer *[1]string) []string {
	isPresent := true
	switch f {
	case fieldTag:
		return item.Tags
	case fieldBlocker:
		return item.BlockedBy
	case fieldType:
		buffer[0] = item.Type
	case fieldStatus:
		buffer[0] = item.Status
	case fieldTypeAndStatus:
		buffer[0] = item.Type + valueSeparator + item.Status
	case fieldStatusAndPriority:
		buffer[0] = item.Status + valueSeparator + strconv.Itoa(item.Priority)
	case fieldParent:
		buffer[0], isPresent = item.ParentID, item.ParentID != ""
	case fieldKey:
		buffer[0], isPresent = item.Key, item.Key != ""
	case fieldCreator:
		buffer[0], isPresent = item.CreatedBy, item.CreatedBy != ""
	default:
		buffer[0], isPresent = "", item.lease != nil
		if isPresent && f == fieldHolder {
			buffer[0] = item.lease.Holder
		}
	}
	if !isPresent {
		return nil
	}
	return buffer[:]
}

// valueSets holds the slots that have each value. No set is empty.
type valueSets map[string]*bitset.Set

func (v valueSets) addSlot(value string, slot int32) {
	set := v[value]
	if set == nil {
		set = new(bitset.Set)
		v[strings.Clone(value)] = set // the key must not keep its item alive
	}
	set.Add(slot)
}

func (v valueSets) removeSlot(value string, slot int32) {
	set := v[value]
	set.Remove(slot)
	if set.Len() == 0 {
		delete(v, value)
	}
}

// updateSlot follows a change to one slot. Either entry may be nil.
func (v valueSets) updateSlot(field indexedField, slot int32, old, next *entry) {
	var (
		oldBuffer, nextBuffer [1]string
		oldValues, nextValues []string
	)
	if old != nil {
		oldValues = field.getValues(&old.storedItem, &oldBuffer)
	}
	if next != nil {
		nextValues = field.getValues(&next.storedItem, &nextBuffer)
	}
	if slices.Equal(oldValues, nextValues) {
		return
	}
	for _, value := range oldValues {
		v.removeSlot(value, slot)
	}
	for _, value := range nextValues {
		v.addSlot(value, slot)
	}
}
