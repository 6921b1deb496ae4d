package logset

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

const (
	defaultPageLimit = 100
	// A listing fetches batches that grow from the first size to the second.
	firstBatchSize, maxBatchSize = 256, 4096
)

// A Query selects a page of logs for [Set.ListPage].
type Query struct {
	// Prefix selects the IDs that start with these bytes.
	Prefix string
	// NewestFirst orders by Modified, descending. The default is byte order of ID.
	NewestFirst bool
	// Limit is the most logs in the page. 0 means 100.
	Limit int
	// After is the Next token of the previous page, or empty for the first.
	After string
}

// A Page is the result of [Set.ListPage].
type Page struct {
	Logs []Info `json:"logs"`
	// Next is the token for [Query.After], or empty on the last page. It is safe
	// in a URL, and works in any process with the same Prefix and NewestFirst.
	Next string `json:"next,omitempty"`
}

// ListPage returns one page of logs, at a cost that does not grow with the logs
// outside query.Prefix. A malformed token, or one from a query with another
// prefix or order, is an fs.ErrInvalid error.
//
// With NewestFirst, a log that is written while a client pages moves to the
// first page, so the later pages do not show it.
func (s *Set[T]) ListPage(ctx context.Context, query Query) (Page, error) {
	if query.Limit < 0 {
		return Page{}, base.Invalidf("Query.Limit must be >= 0, got %d", query.Limit)
	}
	after, err := decodePageToken(query)
	if err != nil {
		return Page{}, err
	}
	limit := min(cmp.Or(query.Limit, defaultPageLimit), math.MaxInt32-1)
	// One more log shows whether another page follows.
	infos, err := s.listStored(ctx, driver.Query{Prefix: query.Prefix, NewestFirst: query.NewestFirst, After: after, Limit: limit + 1})
	if err != nil {
		return Page{}, err
	}
	page := Page{Logs: make([]Info, min(len(infos), limit))}
	for i := range page.Logs {
		page.Logs[i], err = s.decodeListedInfo(ctx, infos[i])
		if err != nil {
			return Page{}, err
		}
	}
	if len(infos) > limit {
		page.Next = encodePageToken(query, infos[limit-1])
	}
	return page, nil
}

// List yields the logs whose IDs start with prefix, in byte order of ID. It
// streams, reads no entries, and holds no lock while the loop's body runs. An
// error is the last thing that it yields.
func (s *Set[T]) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for stored, err := range s.streamStored(ctx, prefix) {
			var info Info
			if err == nil {
				info, err = s.decodeListedInfo(ctx, stored)
			}
			if !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// decodeListedInfo omits the metadata for a caller that reads the stored form, so
// that one log's undecodable metadata fails no listing.
func (s *Set[T]) decodeListedInfo(ctx context.Context, stored driver.Info) (Info, error) {
	if rawmode.Get(ctx) == rawmode.StoredForm {
		return Info{ID: stored.ID, Modified: stored.Modified}, nil
	}
	return s.decodeInfo(stored)
}

// streamStored is List without decoding the metadata.
func (s *Set[T]) streamStored(ctx context.Context, prefix string) iter.Seq2[driver.Info, error] {
	return func(yield func(driver.Info, error) bool) {
		query := driver.Query{Prefix: prefix, Limit: firstBatchSize}
		for {
			infos, err := s.listStored(ctx, query)
			if err != nil {
				yield(driver.Info{}, err)
				return
			}
			for _, info := range infos {
				if !yield(info, nil) {
					return
				}
			}
			if len(infos) < query.Limit {
				return
			}
			query.After = &infos[len(infos)-1]
			query.Limit = min(4*query.Limit, maxBatchSize)
		}
	}
}

func (s *Set[T]) listStored(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	if err := s.guard.Acquire(ctx); err != nil {
		return nil, err
	}
	defer s.guard.Release()
	return s.catalog.List(ctx, query)
}

// A page token is the base64url form of: a checksum (4 bytes), the last log's
// Modified as Unix seconds (8) and nanoseconds (4), and its ID. The checksum
// also covers the query's prefix and order.
const (
	tokenSecondsOffset     = 4
	tokenNanosecondsOffset = 12
	tokenIDOffset          = 16
)

func getTokenChecksum(query Query, token []byte) uint32 {
	queryText := strconv.AppendBool(strconv.AppendQuote(nil, query.Prefix), query.NewestFirst)
	return driver.UpdateChecksum(driver.UpdateChecksum(0, queryText), token[tokenSecondsOffset:])
}

func encodePageToken(query Query, last driver.Info) string {
	token := make([]byte, tokenSecondsOffset)
	token = binary.BigEndian.AppendUint64(token, uint64(last.Modified.Unix()))
	token = binary.BigEndian.AppendUint32(token, uint32(last.Modified.Nanosecond()))
	token = append(token, last.ID...)
	binary.BigEndian.PutUint32(token, getTokenChecksum(query, token))
	return base64.RawURLEncoding.EncodeToString(token)
}

// decodePageToken returns nil for the first page.
func decodePageToken(query Query) (*driver.Info, error) {
	if query.After == "" {
		return nil, nil
	}
	token, err := base64.RawURLEncoding.Strict().DecodeString(query.After)
	if err != nil || len(token) < tokenIDOffset || binary.BigEndian.Uint32(token) != getTokenChecksum(query, token) ||
		driver.ValidateID(string(token[tokenIDOffset:])) != nil {
		return nil, base.Invalidf("the page token %.40q is malformed, or from a query with another prefix or order; "+
			"set Query.After to the Next of the previous page", query.After)
	}
	seconds := binary.BigEndian.Uint64(token[tokenSecondsOffset:])
	nanoseconds := binary.BigEndian.Uint32(token[tokenNanosecondsOffset:])
	return &driver.Info{ID: string(token[tokenIDOffset:]), Modified: time.Unix(int64(seconds), int64(nanoseconds))}, nil
}
