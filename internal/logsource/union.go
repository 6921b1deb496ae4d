package logsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// A Union is several sources. With more than one, each log's ID starts with its
// source's name and a slash.
type Union struct {
	names   []string
	sources []Source
}

// Add adds a source, which Close then closes. A name that is in use gets a number.
func (u *Union) Add(name string, source Source) {
	name = strings.ReplaceAll(name, "/", "-")
	uniqueName := name
	for number := 2; slices.Contains(u.names, uniqueName); number++ {
		uniqueName = fmt.Sprintf("%s-%d", name, number)
	}
	u.names = append(u.names, uniqueName)
	u.sources = append(u.sources, source)
}

// Names returns the names of the sources.
func (u *Union) Names() []string { return u.names }

func (u *Union) resolveID(id string) (source Source, innerID string, err error) {
	if len(u.sources) == 1 {
		return u.sources[0], id, nil
	}
	name, innerID, _ := strings.Cut(id, "/")
	index := slices.Index(u.names, name)
	if index < 0 || innerID == "" {
		return nil, "", newNotExistError(id)
	}
	return u.sources[index], innerID, nil
}

func (u *Union) openLog(id string) (agentstorage.RawLog, error) {
	source, innerID, err := u.resolveID(id)
	if err != nil {
		return nil, err
	}
	return source.openLog(innerID)
}

func (u *Union) statLog(ctx context.Context, id string) (driver.Info, error) {
	source, innerID, err := u.resolveID(id)
	if err != nil {
		return driver.Info{}, err
	}
	return source.statLog(ctx, innerID)
}

func (u *Union) listLogs(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	if len(u.sources) == 1 {
		return u.sources[0].listLogs(ctx, query)
	}
	var logs []driver.Info
	for i, source := range u.sources {
		found, err := listUnderPrefix(ctx, source, u.names[i]+"/", query)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", u.names[i], err)
		}
		logs = append(logs, found...)
	}
	return query.SelectPage(logs), nil
}

// Close closes every source.
func (u *Union) Close() error {
	var errs []error
	for _, source := range u.sources {
		errs = append(errs, source.Close())
	}
	return errors.Join(errs...)
}

// listUnderPrefix runs query on a source whose IDs all appear after idPrefix.
func listUnderPrefix(ctx context.Context, source Source, idPrefix string, query driver.Query) ([]driver.Info, error) {
	innerPrefix, isNarrower := strings.CutPrefix(query.Prefix, idPrefix)
	if !isNarrower {
		if !strings.HasPrefix(idPrefix, query.Prefix) {
			return nil, nil
		}
		innerPrefix = ""
	}
	query.Prefix = innerPrefix
	if query.After != nil {
		innerID, isInside := strings.CutPrefix(query.After.ID, idPrefix)
		switch {
		case isInside:
		case query.After.ID < idPrefix:
			innerID = "" // sorts before every ID
		default:
			innerID = string(unicode.MaxRune)
		}
		query.After = &driver.Info{ID: innerID, Modified: query.After.Modified}
	}

	logs, err := source.listLogs(ctx, query)
	for i := range logs {
		logs[i].ID = idPrefix + logs[i].ID
	}
	return slices.DeleteFunc(logs, func(log driver.Info) bool { return driver.ValidateID(log.ID) != nil }), err
}
