package itemstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// An Item is a piece of work, or anything else that agents keep. Its JSON form is
// AgentUse's, followed by the fields from Key on. Empty fields are omitted, so an
// Item with nil Data encodes as a summary.
type Item struct {
	ID                   string // a ULID
	CreatedAt, UpdatedAt time.Time
	Type, Status, Title  string
	CreatedBy            string
	Data                 json.RawMessage // a compact object
	ParentID             string
	Tags                 []string
	Key                  string    // see Draft.Key
	Priority             int       // a claim takes the highest first
	BlockedBy            []string  // IDs; a deleted blocker stays listed and does not block
	NotBefore            time.Time // a claim skips the item until then
	UpdatedBy            string    // the last writer's Agent; the JSON of a new item omits it
	Attempts             int       // leased claims so far
	Failures             int       // consecutive lease expiries and retries
	Lease                *Lease    // nil unless the item is leased
}

// A Lease is a claim that expires.
type Lease struct {
	Token     string // only in the result of Claim
	Holder    string // the claimant's Agent
	ExpiresAt time.Time
}

// maxMetadataSize bounds the fields of an item other than its data and history.
const maxMetadataSize = 1 << 20

// A storedItem is everything that is persisted of an item. Copies share their
// slices and pointers, which are never modified.
type storedItem struct {
	Item  // Lease is nil
	lease *storedLease
	claim *storedClaim // nil unless a claim holds the item

	history eventList
	// eventTotal counts the events added in this process. Only differences are used.
	eventTotal int

	// unknownFields is a JSON object of the imported fields that have no meaning here.
	unknownFields []byte
	// verbatimFields is a JSON object of the text fields that contain a lone
	// surrogate, which the decoded string cannot represent.
	verbatimFields []byte
}

// An entry is one immutable version of an item, with caches derived from it.
type entry struct {
	storedItem
	matchCache textsearch.MatchCache
	rendering  *rendering // owned by fileBackend
}

// packStrings copies the item's strings into one new allocation, which is faster
// to create, search and collect than many. The item must not be shared yet.
func (s *storedItem) packStrings() {
	size := 0
	s.visitStrings(func(text *string) { size += len(*text) })
	var buffer strings.Builder
	buffer.Grow(size)
	s.visitStrings(func(text *string) {
		if *text == "" {
			*text = "" // drops the pointer to the source
			return
		}
		buffer.WriteString(*text)
		*text = buffer.String()[buffer.Len()-len(*text):]
	})
}

func (s *storedItem) visitStrings(visit func(*string)) {
	for _, text := range [...]*string{&s.ID, &s.Title, &s.Type, &s.Status, &s.CreatedBy, &s.UpdatedBy, &s.ParentID, &s.Key} {
		visit(text)
	}
	for _, list := range [...][]string{s.Tags, s.BlockedBy} {
		for i := range list {
			visit(&list[i])
		}
	}
	if s.lease != nil {
		visit(&s.lease.Holder)
		visit(&s.lease.tokenHash)
		visit(&s.lease.fallback)
	}
	if s.claim != nil {
		visit(&s.claim.PreviousStatus)
		visit(&s.claim.FailStatus)
	}
}

// copySummary returns the item without its data, for the caller to own.
func (s *storedItem) copySummary() Item {
	item := s.Item
	item.Data, item.Tags, item.BlockedBy = nil, slices.Clone(s.Tags), slices.Clone(s.BlockedBy)
	if s.lease != nil {
		item.Lease = &Lease{Holder: s.lease.Holder, ExpiresAt: s.lease.ExpiresAt}
	}
	return item
}

// copyItem returns the item for the caller to own.
func (s *storedItem) copyItem() Item {
	item := s.copySummary()
	item.Data = bytes.Clone(s.Data)
	return item
}

// getMetadataSize returns the approximate bytes outside the data and the history.
func (s *storedItem) getMetadataSize() int {
	size := len(s.ID) + len(s.Type) + len(s.Status) + len(s.Title) + len(s.CreatedBy) + len(s.ParentID) + len(s.Key) +
		len(s.unknownFields) + s.getClaimSize()
	for _, list := range [...][]string{s.Tags, s.BlockedBy} {
		for _, text := range list {
			size += len(text) + len(`"",`)
		}
	}
	return size
}

func (s *storedItem) getClaimSize() (size int) {
	const leaseOverhead, claimOverhead = 90, 20
	if s.lease != nil {
		size += len(s.lease.Holder) + len(s.lease.tokenHash) + len(s.lease.fallback) + leaseOverhead
	}
	if s.claim != nil {
		size += len(s.claim.PreviousStatus) + len(s.claim.FailStatus) + claimOverhead
	}
	return size
}

// itemOverhead approximates the field names and times of an item in a record.
const itemOverhead = 160

// estimateSize returns the approximate bytes of the whole item in a record.
func (s *storedItem) estimateSize() int {
	return itemOverhead + s.getMetadataSize() + len(s.UpdatedBy) + len(s.Data) + len(s.history) + len(s.verbatimFields)
}

func (s *storedItem) checkMetadataSize() error {
	size := s.getMetadataSize()
	if size > maxMetadataSize {
		return fmt.Errorf("%w: the title, tags and other fields outside the data are %d bytes and the limit is %d",
			ErrTooLarge, size, maxMetadataSize)
	}
	return nil
}

// toValidUTF8 returns text as it reads back from JSON: each invalid byte becomes U+FFFD.
func toValidUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.Map(func(r rune) rune { return r }, text)
}

// copyValidStrings applies toValidUTF8 to a copy of list. It returns nil for an empty list.
func copyValidStrings(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	copied := make([]string, len(list))
	for i, text := range list {
		copied[i] = toValidUTF8(text)
	}
	return copied
}
