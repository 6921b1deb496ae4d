package itemstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// Export writes every item, with its history, in the items.json format.
func (s *Store) Export(ctx context.Context, destination io.Writer) error {
	var items *snapshot
	defer func() { items.release() }()
	err := s.readState(ctx, func(st *state, _ time.Time) error {
		items.release()
		items = st.takeSnapshot()
		// Output cannot be taken back, so a corrupt checkpoint must show now.
		st.verifyCheckpointItems()
		return nil
	})
	if err != nil {
		return err
	}
	err = items.copied.catchCheckpointFault(func() error {
		locations := items.copied.listInCreationOrder()
		return writeDocument(destination, len(locations), func(yield func([]byte) bool) {
			for _, at := range locations {
				if !yield(indentJSON(at.viewItem().encodeElement(true), elementIndent)) {
					return
				}
			}
		}, nil)
	})
	if errors.Is(err, errCheckpointFault) {
		return fmt.Errorf("export: the checkpoint was modified during the export; export again: %w", err)
	}
	return err
}

// An ImportReport describes a successful import.
type ImportReport struct {
	Added   int
	Skipped int // identical to an item in the store
	// UnknownFields has up to 100 sorted names of item fields that are kept and exported,
	// but that no query or result includes.
	UnknownFields []string
}

// Import adds the items of an items.json, all or none, and returns how many were new.
// An item that is already there is skipped, or is ErrExists if it differs.
func (s *Store) Import(ctx context.Context, source io.Reader) (int, error) {
	report, err := s.ImportWithReport(ctx, source)
	return report.Added, err
}

// ImportWithReport is Import with a fuller result.
func (s *Store) ImportWithReport(ctx context.Context, source io.Reader) (ImportReport, error) {
	imported, line, err := parseDocument(source, "nothing was imported, so repair the file or export it again", parseImportedElement)
	if err != nil {
		return ImportReport{}, fmt.Errorf("import, line %d: %w", max(line, 1), err)
	}
	report := ImportReport{UnknownFields: listUnknownFields(imported.entries)}
	request := &commitRequest{mayCreate: len(imported.entries) > 0, execute: func(tx *transaction) error {
		report.Added = 0
		for _, e := range imported.entries {
			isAdded, err := tx.importItem(e)
			if err != nil {
				return err
			}
			if isAdded {
				report.Added++
			}
		}
		return nil
	}}
	for _, e := range imported.entries {
		request.weight += e.estimateSize()
	}
	if err := s.write(ctx, request); err != nil {
		return ImportReport{}, err
	}
	report.Skipped = len(imported.entries) - report.Added
	return report, nil
}

func parseImportedElement(element []byte) (*entry, error) {
	e, _, err := parseElement(element)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(checkDataLimits(e.Data), e.checkMetadataSize())
	if err == nil && len(e.history)+len(e.UpdatedBy) > MaxDataSize {
		err = fmt.Errorf("%w: the history is over the limit of %d bytes", ErrTooLarge, MaxDataSize)
	}
	if err != nil {
		return nil, fmt.Errorf("item %.60q: %w", e.ID, err)
	}
	return e, nil
}

func listUnknownFields(entries []*entry) []string {
	const maxNames = 100
	names := map[string]bool{}
	for _, e := range entries {
		rawjson.VisitMembers(e.unknownFields, func(member rawjson.Member) {
			if len(names) < maxNames {
				names[string(member.Name())] = true
			}
		})
	}
	return slices.Sorted(maps.Keys(names))
}

// importItem accepts blockers that are not in the store, since a deleted one stays listed.
func (tx *transaction) importItem(e *entry) (isAdded bool, err error) {
	if old := tx.findByID(e.ID); old != nil {
		if !isSameElement(old, e) {
			return false, fmt.Errorf("%w with the id %.60q", ErrExists, e.ID)
		}
		return false, nil
	}
	if _, isKeyTaken := tx.locateByKey(e.Key); isKeyTaken {
		return false, fmt.Errorf("%w with the key %.60q", ErrExists, e.Key)
	}
	if len(e.BlockedBy) > 0 {
		if err := tx.checkAcyclic(e.ID, e.BlockedBy); err != nil {
			return false, err
		}
	}
	tx.insertItem(e)
	return true, nil
}

func isSameElement(stored, imported *entry) bool {
	if stored.unknownFields != nil {
		// An earlier release may have stored a field as unknown that is known now.
		reparsed, _, err := parseElement(stored.encodeElement(true))
		if err == nil {
			stored = reparsed
		}
	}
	return bytes.Equal(stored.encodeElement(true), imported.encodeElement(true))
}
