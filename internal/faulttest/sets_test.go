//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/logset"
)

// A wordSet shows the title of its one log, if any, before the log's words.
type wordSet struct{ *logset.Set[word] }

func openSet(directory string) (subject, error) {
	set, err := logset.Open[word](context.Background(), directory)
	return wordSet{set}, err
}

func (s wordSet) addWords(ctx context.Context, texts ...string) error {
	log, err := s.Log(logID)
	if err != nil {
		return err
	}
	return log.Append(ctx, makeWords(texts...)...)
}

func (s wordSet) readWords(ctx context.Context) (texts []string, err error) {
	log, logErr := s.Log(logID)
	info, statErr := s.Stat(ctx, logID)
	if err := errors.Join(logErr, ignoreError(statErr, fs.ErrNotExist)); err != nil {
		return nil, err
	}
	var metadata struct{ Title string }
	if len(info.Metadata) > 0 {
		err = json.Unmarshal(info.Metadata, &metadata)
	}
	if metadata.Title != "" {
		texts = []string{"title=" + metadata.Title}
	}
	words, readErr := readTexts(ctx, log)
	return append(texts, words...), errors.Join(err, readErr)
}

// restoreTitle returns the words of state, after the title that previous has, if any.
func restoreTitle(state, previous []string) []string {
	isTitle := func(text string) bool { return strings.HasPrefix(text, "title=") }
	words := slices.DeleteFunc(slices.Clone(state), isTitle)
	if len(previous) > 0 && isTitle(previous[0]) {
		return slices.Insert(words, 0, previous[0])
	}
	return words
}

func newTitleStep(title any) step {
	return func(ctx context.Context, _ string, s subject) error {
		return s.(wordSet).SetMetadata(ctx, logID, map[string]any{"Title": title})
	}
}

func removeLog(ctx context.Context, _ string, s subject) error { return s.(wordSet).Remove(ctx, logID) }

// copyIntoSet copies a set whose log has the title "new" and the words a, b and c.
func copyIntoSet(ctx context.Context, _ string, s subject) error {
	source, err := logset.Open[word](ctx, "mem:")
	if err != nil {
		return err
	}
	defer source.Close()
	if err := joinSteps(newAddStep("a b c"), newTitleStep("new"))(ctx, "", wordSet{source}); err != nil {
		return err
	}
	_, err = logset.Copy(ctx, s.(wordSet).Set, source)
	return err
}

func listSetScenarios() []scenario {
	split := strings.Fields
	prepareTitled := joinSteps(newAddStep("a"), newTitleStep("old"))
	scenarios := []scenario{
		{name: "SetMetadata of a new log", operate: newTitleStep("new"), after: split("title=new")},
		{name: "SetMetadata", prepare: prepareTitled, operate: newTitleStep("new"), before: split("title=old a"), after: split("title=new a")},
		{name: "SetMetadata to none", prepare: prepareTitled, operate: newTitleStep(nil), before: split("title=old a"), after: split("a")},
		{name: "Remove", prepare: newAddStep("a b"), operate: removeLog, before: split("a b")},
		{name: "Remove with metadata", prepare: prepareTitled, operate: removeLog, before: split("title=old a")},
		{name: "Copy of a new log", operate: copyIntoSet, after: split("title=new a b c"), intermediate: [][]string{split("a b c")}},
		{
			name: "Copy of new entries", prepare: prepareTitled, operate: copyIntoSet, before: split("title=old a"), after: split("title=new a b c"),
			intermediate: [][]string{split("title=old a b"), split("title=old a c"), split("title=old a b c")}, repair: repairLog,
		},
	}
	for i := range scenarios {
		scenarios[i].name, scenarios[i].open = "set/"+scenarios[i].name, openSet
	}
	return scenarios
}
