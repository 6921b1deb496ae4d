package browser

import (
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

// leaseExpiredNote is the note of the history event that records an expiry.
const leaseExpiredNote = "lease expired"

// A scheduleView says why an item is not ready, and how its last claim ended.
type scheduleView struct {
	Lease               *leaseView
	DelayedUntil        web.Timestamp
	Blockers            []web.Label // the unfinished ones
	OmittedBlockerCount int
	FailureCount        int
}

type leaseView struct {
	Holder    string
	Expiry    web.Timestamp
	IsExpired bool
}

// IsEmpty reports whether there is nothing to show.
func (v scheduleView) IsEmpty() bool {
	return v.Lease == nil && v.DelayedUntil.ISO == "" && len(v.Blockers) == 0 && v.FailureCount == 0
}

func (r request) buildSchedule(store *itemstore.Store, table web.Link, item itemstore.Item, maxBlockers int) (scheduleView, error) {
	view := scheduleView{FailureCount: item.Failures}
	if item.NotBefore.After(r.Now) {
		view.DelayedUntil = r.FormatDeadline(item.NotBefore)
	}
	var leaseErr, blockersErr error
	view.Lease, leaseErr = r.findLease(store, item)
	if len(item.BlockedBy) > 0 {
		var readiness itemstore.Readiness
		readiness, blockersErr = store.Explain(r.Context(), item.ID)
		view.OmittedBlockerCount = max(len(readiness.Blockers)-maxBlockers, 0)
		for _, blocker := range readiness.Blockers[:min(len(readiness.Blockers), maxBlockers)] {
			view.Blockers = append(view.Blockers, buildItemLabel(table, blocker))
		}
	}
	err := errors.Join(leaseErr, blockersErr)
	if errors.Is(err, itemstore.ErrNotFound) {
		return view, nil // the item was deleted after it was listed
	}
	return view, err
}

// findLease returns the item's lease, or the expired one that ended its last claim.
func (r request) findLease(store *itemstore.Store, item itemstore.Item) (*leaseView, error) {
	if lease := item.Lease; lease != nil {
		return &leaseView{web.FormatLine(web.MaxLabelLength, lease.Holder), r.FormatDeadline(lease.ExpiresAt), !lease.ExpiresAt.After(r.Now)}, nil
	}
	if item.Failures == 0 {
		return nil, nil
	}
	events, err := store.History(r.Context(), item.ID)
	if len(events) == 0 || events[len(events)-1].Note != leaseExpiredNote {
		return nil, err
	}
	expiry := events[len(events)-1]
	return &leaseView{web.FormatLine(web.MaxLabelLength, expiry.By), r.FormatTime(expiry.At), true}, nil
}

// An eventView is one entry of an item's timeline.
type eventView struct {
	At                 web.Timestamp
	By, From, To, Note string
	ColorClass         string
}

// buildTimeline returns an item's history, newest first.
func (r request) buildTimeline(store *itemstore.Store, id string) ([]eventView, error) {
	events, err := store.History(r.Context(), id)
	var timeline []eventView
	for _, event := range slices.Backward(events) {
		timeline = append(timeline, eventView{
			At: r.FormatTime(event.At), By: web.FormatLine(web.MaxLabelLength, event.By),
			From: web.FormatLine(web.MaxLabelLength, event.From), To: web.FormatLine(web.MaxLabelLength, event.To),
			Note: web.EscapeBidiControls(event.Note), ColorClass: getColorClass(event.To),
		})
	}
	return timeline, err
}
