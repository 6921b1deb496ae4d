// Package conformance checks that a backend keeps the contract of
// [agentstorage.Storage] and, where it has that extension, [agentstorage.Log].
// A backend's author writes one test:
//
//	conformance.Run(t, func(t *testing.T) conformance.Opener[agentstorage.Entry] {
//		path := filepath.Join(t.TempDir(), "log.jsonl")
//		return func() (agentstorage.Storage[agentstorage.Entry], error) {
//			return jsonl.Open[agentstorage.Entry](path)
//		}
//	})
//
// The suite sees a backend from outside and within one process. Power cuts,
// killed processes and full disks are left to the backend's own tests.
package conformance

import (
	"errors"
	"slices"
	"testing"

	"github.com/agentstorage/agentstorage"
)

// An Opener returns a new handle on the same data each time it is called.
// The suite closes the handles that are io.Closers.
type Opener[T any] func() (agentstorage.Storage[T], error)

type (
	entry   = agentstorage.Entry
	storage = agentstorage.Storage[entry]
)

// A topic is one of the rules, or a part of the API.
type topic struct {
	name  string
	rule  Rule // 0 for a part of the API
	cases []testCase
}

type testCase struct {
	name string
	run  func(*fixture)
}

func (cfg *config) getTopics() []topic {
	if cfg.discards {
		return []topic{{"Discards", 0, discardCases}}
	}
	rule := func(r Rule, cases []testCase) topic { return topic{r.String(), r, cases} }
	return []topic{
		{"Basics", 0, basicCases},
		rule(Durable, durableCases),
		rule(AllOrNothing, atomicCases),
		rule(Shared, sharedCases),
		rule(Fresh, freshCases),
		rule(Owned, ownedCases),
		rule(CheapToRepeat, allocationCases),
		rule(Faithful, faithfulCases),
		rule(HonestAboutDamage, corruptionCases),
		rule(Bounded, boundedCases),
		{"Helpers", 0, slices.Concat(withThreeMethodVariants(helperCases), lifecycleCases)},
		{"Cursors", 0, cursorCases},
		{"RawLog", 0, rawCases},
		{"Conversations", 0, conversationCases},
		{"Extensions", 0, extensionCases},
		{"Model", 0, modelCases},
	}
}

// Run checks a backend in subtests of t, and logs what it could not check.
//
// Each call of fresh must set up a new, empty log, even when it is given the
// same t twice. Some cases count the process's allocations, so Run is fastest
// and most precise when no other test runs in parallel with it.
func Run(t *testing.T, fresh func(t *testing.T) Opener[agentstorage.Entry], opts ...Option) {
	t.Helper()
	cfg, err := newConfig(opts)
	if err != nil {
		t.Fatal(err)
	}
	if cfg.discards {
		t.Log("unchecked: every rule, since the backend discards its entries")
	}
	for _, topic := range cfg.getTopics() {
		if slices.Contains(cfg.waived, topic.rule) {
			t.Logf("unchecked: %s, which the backend does not promise", topic.name)
			continue
		}
		var skippedCases []string
		t.Run(topic.name, func(t *testing.T) {
			for _, tc := range topic.cases {
				t.Run(tc.name, func(t *testing.T) {
					err := runCase(t, cfg, fresh, tc)
					if reason, ok := errors.AsType[skipReason](err); ok {
						skippedCases = append(skippedCases, tc.name+": "+string(reason))
						t.Skip(reason)
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
		})
		for _, skippedCase := range skippedCases {
			t.Logf("unchecked: %s/%s", topic.name, skippedCase)
		}
	}
}
