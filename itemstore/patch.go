package itemstore

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A Patch changes an item. Fields at their zero value change nothing.
type Patch struct {
	Type, Status, Title, ParentID string
	// Tags, if not nil, replaces the tags.
	Tags []string
	// AddTags and RemoveTags edit the tags, so concurrent patches do not conflict.
	AddTags, RemoveTags []string
	// Data is merged by top-level key. A null is stored as null.
	Data any
	// Append encodes to an object of arrays. Their elements are appended to the data's
	// arrays of the same keys. A missing or null key becomes an array.
	Append any
	// Priority and NotBefore are as in Draft.
	Priority  int
	NotBefore time.Time
	// BlockedBy, if not nil, replaces the blockers. A cycle is ErrInvalid.
	BlockedBy []string
	// Unset removes "type", "status", "title", "parentId", "tags", "priority",
	// "blockedBy", "notBefore" or "data.KEY".
	Unset []string
	// Note is recorded in the item's history.
	Note string
	// Renew makes the lease end this long from now, also under a new Status. It needs IfLease.
	Renew time.Duration
	// Retry is the cause of a failure. It ends the claim as [Store.Retry] does, and
	// NotBefore then replaces the backoff.
	Retry string
}

// A fieldUpdate replaces a field if isSet.
type fieldUpdate[T any] struct {
	value T
	isSet bool
}

func (u fieldUpdate[T]) applyTo(field *T) {
	if u.isSet {
		*field = u.value
	}
}

// unset makes the update store the zero value. It reports whether a value was given too.
func (u *fieldUpdate[T]) unset(isZero bool) (isConflict bool) {
	u.isSet = true
	return !isZero
}

// A compiledPatch is a validated Patch that shares no memory with its caller.
type compiledPatch struct {
	itemType, status, title, parentID fieldUpdate[string]
	tags, blockedBy                   fieldUpdate[[]string]
	priority                          fieldUpdate[int]
	notBefore                         fieldUpdate[time.Time]
	addedTags                         []string
	removedTags                       map[string]bool
	data                              *dataPatch // nil if the data stays
	note                              string
	renewal                           time.Duration
	isRetry                           bool
}

func newTextUpdate(text string) fieldUpdate[string] {
	return fieldUpdate[string]{value: toValidUTF8(text), isSet: text != ""}
}

func (p *Patch) validate() error {
	switch {
	case p.Renew < 0:
		return base.Invalidf("Patch.Renew must be >= 0, got %v", p.Renew)
	case p.Priority < math.MinInt32 || p.Priority > math.MaxInt32:
		return base.Invalidf("priority must be from %d to %d, got %d", math.MinInt32, math.MaxInt32, p.Priority)
	case !isEncodableTime(p.NotBefore):
		return base.Invalidf("notBefore must be in the years 0 to %d, got %v", maxYear, p.NotBefore)
	case len(p.BlockedBy) > MaxBlockers:
		return fmt.Errorf("%w: blockedBy has %d entries and the limit is %d; group blockers under intermediate items",
			ErrTooLarge, len(p.BlockedBy), MaxBlockers)
	case len(p.Note) > MaxNoteSize:
		return fmt.Errorf("%w: the note is %d bytes and the limit is %d; put long text in the data", ErrTooLarge, len(p.Note), MaxNoteSize)
	case p.Retry != "" && (p.Status != "" || p.Renew != 0 || slices.Contains(p.Unset, "status")):
		return base.Invalidf("retry ends the claim and restores the status, so it cannot be combined with status or renew")
	}
	return nil
}

func (p *Patch) compile() (*compiledPatch, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	compiled := &compiledPatch{
		itemType:  newTextUpdate(p.Type),
		status:    newTextUpdate(p.Status),
		title:     newTextUpdate(p.Title),
		parentID:  newTextUpdate(p.ParentID),
		tags:      fieldUpdate[[]string]{copyValidStrings(p.Tags), p.Tags != nil},
		blockedBy: fieldUpdate[[]string]{slices.Clone(p.BlockedBy), p.BlockedBy != nil},
		priority:  fieldUpdate[int]{p.Priority, p.Priority != 0},
		notBefore: fieldUpdate[time.Time]{p.NotBefore.UTC(), !p.NotBefore.IsZero()},
		addedTags: copyValidStrings(p.AddTags),
		note:      toValidUTF8(p.Note),
		renewal:   p.Renew,
		isRetry:   p.Retry != "",
	}
	if compiled.isRetry {
		compiled.note = formatRetryNote(p.Retry, compiled.note)
	}
	if err := compiled.compileRemovedTags(p.RemoveTags); err != nil {
		return nil, err
	}
	unsetKeys, err := compiled.compileUnset(p.Unset)
	if err != nil {
		return nil, err
	}
	compiled.data, err = compileDataPatch(p.Data, unsetKeys, p.Append)
	return compiled, err
}

func formatRetryNote(cause, note string) string {
	if len(cause) > MaxNoteSize {
		cause = strings.ToValidUTF8(cause[:MaxNoteSize-len("…")], "") + "…"
	}
	if note != "" {
		cause += "\n" + note
	}
	return toValidUTF8(cause)
}

func (c *compiledPatch) compileRemovedTags(tags []string) error {
	if len(tags) == 0 {
		return nil
	}
	c.removedTags = make(map[string]bool, len(tags))
	for _, tag := range tags {
		c.removedTags[toValidUTF8(tag)] = true
	}
	for _, tag := range c.addedTags {
		if c.removedTags[tag] {
			return base.Invalidf("tag %.60q is in both addTags and removeTags", tag)
		}
	}
	return nil
}

func (c *compiledPatch) compileUnset(names []string) (dataKeys []string, err error) {
	for _, name := range names {
		isConflict := false
		switch name {
		case "type":
			isConflict = c.itemType.unset(c.itemType.value == "")
		case "status":
			isConflict = c.status.unset(c.status.value == "")
		case "title":
			isConflict = c.title.unset(c.title.value == "")
		case "parentId":
			isConflict = c.parentID.unset(c.parentID.value == "")
		case "tags":
			isConflict = c.tags.unset(len(c.tags.value)+len(c.addedTags) == 0)
		case "blockedBy":
			isConflict = c.blockedBy.unset(len(c.blockedBy.value) == 0)
		case "priority":
			isConflict = c.priority.unset(c.priority.value == 0)
		case "notBefore":
			isConflict = c.notBefore.unset(c.notBefore.value.IsZero())
		default:
			key, isDataKey := strings.CutPrefix(name, "data.")
			if !isDataKey {
				return nil, base.Invalidf(`cannot unset %.60q; name "type", "status", "title", "parentId", "tags", `+
					`"priority", "blockedBy", "notBefore" or "data.KEY"`, name)
			}
			dataKeys = append(dataKeys, toValidUTF8(key))
		}
		if isConflict {
			return nil, base.Invalidf("%.60q is both set and unset", name)
		}
	}
	return dataKeys, nil
}

// compileDataPatch returns nil if the arguments change nothing.
func compileDataPatch(data any, unsetKeys []string, appended any) (*dataPatch, error) {
	set, err := encodeObject("the data", data)
	if err != nil {
		return nil, err
	}
	arrays, err := encodeObject("append", appended)
	if err != nil || len(set) <= len("{}") && len(arrays) <= len("{}") && unsetKeys == nil {
		return nil, err
	}
	patch := &dataPatch{Set: set, Unset: unsetKeys, Append: arrays}
	if arrays == nil && unsetKeys == nil {
		return patch, nil
	}
	actions := map[string]string{}
	addAction := func(key, action string) {
		if previous := actions[key]; previous != "" && previous != action {
			err = base.Invalidf("%.60q is both %s and %s", "data."+key, previous, action)
		}
		actions[key] = action
	}
	rawjson.VisitMembers(set, func(member rawjson.Member) { addAction(string(member.Name()), "set") })
	for _, key := range unsetKeys {
		addAction(key, "unset")
	}
	rawjson.VisitMembers(arrays, func(member rawjson.Member) {
		addAction(string(member.Name()), "appended to")
		if member.Value[0] != '[' {
			err = base.Invalidf("append %.60q must be an array of the values to add, not %s", member.Name(), describeJSONType(member.Value))
		}
	})
	return patch, err
}

// applyMetadata applies the fields that do not depend on other items.
func (c *compiledPatch) applyMetadata(item *storedItem) {
	c.itemType.applyTo(&item.Type)
	c.status.applyTo(&item.Status)
	c.title.applyTo(&item.Title)
	c.priority.applyTo(&item.Priority)
	c.notBefore.applyTo(&item.NotBefore)
	c.tags.applyTo(&item.Tags)
	if c.addedTags != nil || c.removedTags != nil {
		item.Tags = c.editTags(item.Tags)
	}
}

func (c *compiledPatch) editTags(tags []string) (edited []string) {
	isPresent := make(map[string]bool, len(tags))
	for i, tag := range slices.Concat(tags, c.addedTags) {
		isRedundant := i >= len(tags) && isPresent[tag]
		if !isRedundant && !c.removedTags[tag] {
			edited = append(edited, tag)
		}
		isPresent[tag] = true
	}
	return edited
}
