package tools

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/itemstore"
)

// largeDataSize is the size of data above which a write returns a warning.
const largeDataSize = 8 << 10

func (s *Set) createItem(ctx context.Context, a *arguments, result object) (object, error) {
	draft, err := a.buildDraft()
	if err != nil {
		return nil, err
	}
	c, err := s.newUpsertChange(ctx, a)
	if err != nil {
		return nil, err
	}
	if c.held.token != "" {
		return s.commitChange(ctx, c, result)
	}
	item, existed, err := s.store.CreateOrGet(ctx, draft)
	if err != nil {
		return nil, err
	}
	return s.addCreatedItem(result, item, existed), nil
}

func (a *arguments) buildDraft() (itemstore.Draft, error) {
	draft := itemutil.NewDraft(a.buildPatch(), a.key, a.upsert)
	if draft.Type != "" || draft.Title != "" || draft.Status != "" {
		return draft, nil
	}
	for key := range iterateMembers(a.data) {
		switch string(key) {
		case "type", "title", "status", "data":
			return draft, invalidCallf(`The item seems to be wrapped twice: it has no type, title or status, but its data has a %q key. `+
				`Give those beside data, as in {"type":"task","title":"...","status":"pending","data":{"url":"..."}}.`, key)
		}
	}
	return draft, nil
}

func (s *Set) addCreatedItem(result object, item itemstore.Item, existed bool) object {
	var warnings []string
	if existed {
		result = result.addBool("existed", true)
	} else if item.Type == "" {
		warnings = append(warnings, "The item has no type, so no filter by type will find it. Set one with store_update.")
	}
	return s.addWrittenSummary(result, item, warnings...)
}

// addWrittenSummary adds item without its data. If that is over the output cap, it
// adds only the ID, the times and the lease, since the write has been committed.
func (s *Set) addWrittenSummary(result object, item itemstore.Item, warnings ...string) object {
	withSummary := s.addWrittenItem(slices.Clone(result), item, encodeSummary(item), warnings...)
	if s.fitsOutputCap(withSummary) {
		return withSummary
	}
	minimal := itemstore.Item{ID: item.ID, CreatedAt: item.CreatedAt, UpdatedAt: item.UpdatedAt, Lease: item.Lease}
	return s.addWrittenItem(result, minimal, encodeSummary(minimal),
		`The item's title, tags and other fields are over the output limit, so they are omitted. Keep long text in "data".`)
}

// addWrittenItem adds the members that the result of every create, update and claim has.
func (s *Set) addWrittenItem(result object, item itemstore.Item, encoded object, warnings ...string) object {
	if len(item.Data) > largeDataSize {
		warnings = append(warnings, fmt.Sprintf("The item's data is %d bytes, over the 8 KiB that is cheap to read back. "+
			"Keep long content in a file and store its path, or split it over several items.", len(item.Data)))
	}
	result = result.addString("id", item.ID).addRaw("item", encoded.close())
	result = s.addBrowserURL(result, item.ID)
	if warnings != nil {
		result = result.addString("warning", strings.Join(warnings, " "))
	}
	return result
}

func (s *Set) addBrowserURL(result object, id string) object {
	if s.browserURL == "" {
		return result
	}
	return result.addString("url", s.browserURL+"/stores/"+url.PathEscape(s.storeName)+"?highlight="+url.QueryEscape(id))
}

func (s *Set) updateItem(ctx context.Context, a *arguments, result object) (object, error) {
	c, err := s.newChange(ctx, a, false)
	if err != nil {
		return nil, err
	}
	return s.commitChange(ctx, c, result)
}

func (s *Set) deleteItem(ctx context.Context, a *arguments, result object) (object, error) {
	c, err := s.newChange(ctx, a, true)
	if err != nil {
		return nil, err
	}
	return s.commitChange(ctx, c, result)
}

func (s *Set) updateItemIf(ctx context.Context, a *arguments, result object) (object, error) {
	c, err := s.newChange(ctx, a, false)
	switch isRenewal := a.patch.Renew > 0; {
	case err != nil:
		return nil, err
	case isRenewal && c.getToken() == "":
		return nil, invalidCallf(`"renew" needs a lease on the item. Claim it with a lease first, or give that claim's token as "if.lease".`)
	case !isRenewal && a.conditions.isEmpty():
		return nil, invalidCallf(`"if" is missing or empty. Add at least one of %s in it, or use store_update.`, joinNames(conditionsOfUpdate.fields))
	case !isRenewal && !a.hasUpdate:
		return nil, invalidCallf(`"update" is missing. Add the change to make, such as {"status":"done"}.`)
	}
	result, err = s.commitChange(ctx, c, result.addBool("matched", true))
	if isMismatch(err) {
		toCallError(err).addDetails = func(result object) object { return result.addString("id", a.id).addBool("matched", false) }
	}
	return result, err
}
