package itemstore_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

var seedCount = flag.Int("seeds", 1, "runs of the model test on each backend")

// A modelRun applies random operations to a model and to stores, and compares them.
type modelRun struct {
	*testing.T
	model
	random *rand.Rand
}

func (r *modelRun) pickOne[T any](choices ...T) T { return choices[r.random.IntN(len(choices))] }

// pickRarely returns one of choices, or three times in four the zero value.
func (r *modelRun) pickRarely[T any](choices ...T) (zero T) {
	if r.random.IntN(4) > 0 {
		return zero
	}
	return r.pickOne(choices...)
}

var (
	modelStatuses = []string{"ready", "running", "done", "failed"}
	modelWords    = []string{"Alpha", "beta", "ÉTÉ", "x\ny", "a long prefix 1", "a long prefix 2"}
	modelSorts    = []string{"priority", "-priority", "title", "-title", "updatedAt", "-updatedAt", "data.k1", "-data.k1"}
)

func (r *modelRun) generateKey() string { return fmt.Sprint("k", r.random.IntN(5)) }

func (r *modelRun) generateData() object {
	data := object{}
	for range r.random.IntN(4) {
		data[r.generateKey()] = r.pickOne[any](1, "1", 2, 3, true, nil, r.pickOne(modelWords...))
	}
	return data
}

func (r *modelRun) generateTags() []string {
	return r.pickOne(nil, []string{}, []string{"x"}, []string{"x", "y", "x"})
}

func (r *modelRun) pickID() string {
	if len(r.items) == 0 || r.random.IntN(200) == 0 {
		return "unknown"
	}
	return r.pickOne(r.items...).ID
}

func (r *modelRun) generateFilter() filter {
	f := filter{
		Type: r.pickRarely("job", "note"), Status: r.pickRarely(modelStatuses...), ParentID: r.pickRarely("", "p"), Tag: r.pickRarely("x", "y"),
		Q: r.pickRarely("ALPHA", "été", "\ny", "ny", `k1":`, "long prefix"), Statuses: r.pickRarely(nil, modelStatuses[:2]), Ready: r.pickRarely(true),
		Since: r.pickRarely(r.now.Add(-time.Minute), r.now), Before: r.pickRarely(time.Time{}, r.now.Add(-time.Second)), Where: object{},
	}
	for range r.pickOne(0, 0, 0, 1, 1, 2) {
		f.Where[r.generateKey()] = r.pickOne[any](1, "2", "true", "beta",
			object{"$gt": 1}, object{"$lte": "a long prefix 1"}, object{"$ne": 1}, object{"$in": []any{2, "beta"}})
	}
	if r.random.IntN(12) == 0 {
		f.IDs = []string{r.pickID(), r.pickID(), r.pickID()}
	}
	return f
}

func (r *modelRun) requireItem(expected modelItem, actual itemstore.Item) {
	r.Helper()
	require.JSONEq(r, expected.encodeData(), string(actual.Data))
	actual.Data = nil
	if len(expected.Tags) == 0 {
		expected.Tags = nil
	}
	require.Equal(r, expected.Item, actual)
}

// A modelOp is an Op and its effect on the model, given the ID in its result.
type modelOp struct {
	op    itemstore.Op
	apply func(id string) error
}

func (r *modelRun) generateCreate() modelOp {
	d := draft{
		Type: r.pickOne("job", "job", "note", ""), Status: r.pickOne(modelStatuses...), Title: r.pickOne(modelWords...), ParentID: r.pickRarely("p"),
		Tags: r.generateTags(), Data: r.generateData(), Key: r.pickRarely("", "", "k1", "k2"), Priority: r.pickRarely(-1, 1, 2),
		NotBefore: r.pickRarely(r.now, r.now.Add(time.Minute)),
	}
	d.Upsert = d.Key == "k1" && r.pickRarely(true)
	if len(r.items) > 0 {
		d.BlockedBy = r.pickRarely([]string{r.pickID()})
	}
	return modelOp{itemstore.CreateOp(d), func(id string) error { return r.createItem(id, d) }}
}

// generateChange returns an update or a delete.
func (r *modelRun) generateChange() modelOp {
	id, expected := r.pickID(), modelConditions{status: r.pickRarely("", modelStatuses[0]), isForced: r.pickRarely(true)}
	p := patch{
		Status: r.pickRarely(modelStatuses...), Type: r.pickRarely("job", "note"), Tags: r.generateTags(), AddTags: r.pickRarely([]string{"y"}),
		Data: r.generateData(), Unset: r.pickRarely([]string{"parentId", "data.k0"}), Priority: r.pickRarely(-1, 1, 2),
		BlockedBy: r.pickRarely([]string{r.pickID()}), Note: r.pickRarely("note"), Append: r.pickRarely[any](object{"list": []int{r.random.IntN(9)}}),
	}
	delete(p.Data.(object), "k0")
	claimed := r.findMatches(filter{Status: "taken"}, "", false)
	if len(claimed) > 0 && r.random.IntN(3) == 0 {
		it := r.items[r.pickOne(claimed...)]
		id, expected.token = it.ID, r.pickOne("", it.token, it.token)
		if r.random.IntN(2) == 0 {
			p.Status, p.Note, p.Retry, p.NotBefore = "", "", "failure", r.now.Add(time.Second)
		}
	}
	var conditions []itemstore.Condition
	if expected.token != "" {
		conditions = append(conditions, itemstore.IfLease(expected.token))
	}
	if expected.status != "" {
		conditions = append(conditions, itemstore.IfStatus(expected.status))
	}
	if expected.isForced {
		conditions = append(conditions, itemstore.Force())
	}
	if r.pickRarely(true) {
		return modelOp{itemstore.DeleteOp(id, conditions...), func(string) error { return r.deleteItem(id, expected) }}
	}
	return modelOp{itemstore.UpdateOp(id, p, conditions...), func(string) error { return r.updateItem(id, p, expected) }}
}

func (r *modelRun) runBatch(s *itemstore.Store, opCount int, generators ...func() modelOp) {
	modelOps, ops := make([]modelOp, opCount), make([]itemstore.Op, opCount)
	for i := range opCount {
		modelOps[i] = r.pickOne(generators...)()
		ops[i] = modelOps[i].op
	}
	results, err := s.Batch(r.Context(), ops...)
	before := slices.Clone(r.items)
	for i, op := range modelOps {
		id := "never stored"
		if err == nil {
			id = results[i].Item.ID
		}
		if expected := op.apply(id); expected != nil {
			require.ErrorIs(r, err, expected)
			r.items = before
			return
		}
	}
	require.NoError(r, err)
}

func (r *modelRun) runClaim(s *itemstore.Store) {
	request := itemstore.ClaimRequest{
		Filter: r.pickOne(r.generateFilter(), filter{Status: "ready"}), Patch: patch{Status: "taken"}, Sort: r.pickRarely(modelSorts...),
		Newest: r.pickRarely(true), Lease: r.pickOne(0, time.Second, time.Hour), MaxAttempts: modelMaxAttempts,
	}
	expected, unready := r.claimItem(request)
	actual, err := s.Claim(r.Context(), request)
	if expected == nil {
		require.Equal(r, &unready, err)
		return
	}
	require.NoError(r, err)
	if actual.Lease != nil {
		expected.token, actual.Lease.Token = actual.Lease.Token, ""
	}
	r.requireItem(*expected, actual)
}

func (r *modelRun) runUpdateMany(s *itemstore.Store) {
	f, p := r.generateFilter(), patch{Status: r.pickRarely(modelStatuses...), Priority: r.pickRarely(1), Data: r.generateData()}
	f.Tag = "y"
	var expected itemstore.UpdateCounts
	for _, index := range r.findMatches(f, "", false) {
		old := r.items[index]
		expected.Matched++
		if old.Lease != nil {
			expected.Leased++
			continue
		}
		require.NoError(r, r.updateItem(old.ID, p, modelConditions{}))
		if r.items[index].UpdatedAt.After(old.UpdatedAt) {
			expected.Updated++
		}
	}
	actual, err := s.UpdateMany(r.Context(), f, p)
	require.NoError(r, err)
	require.Equal(r, expected, actual)
}

func (r *modelRun) runPrune(s *itemstore.Store) {
	f := filter{Type: r.pickOne("job", "note"), Status: r.pickRarely(modelStatuses...)}
	kept := slices.DeleteFunc(slices.Clone(r.items), func(it modelItem) bool {
		return it.Lease == nil && r.matchFilter(it, f) && !r.isUnfinishedBlocker(it)
	})
	prunedCount, err := s.Prune(r.Context(), f, 0)
	require.NoError(r, err)
	require.Equal(r, len(r.items)-len(kept), prunedCount)
	r.items = kept
}

func (r *modelRun) checkQuery(s *itemstore.Store, query itemstore.Query) {
	matches := r.findMatches(query.Filter, query.Sort, true)
	page, err := s.List(r.Context(), query)
	require.NoError(r, err)
	require.Equal(r, len(matches), page.Total, "%+v", query)
	rows := matches[min(query.Offset, len(matches)):]
	if query.Limit > 0 {
		rows = rows[:min(query.Limit, len(rows))]
	}
	require.Len(r, page.Items, len(rows))
	for i, it := range page.Items {
		r.requireItem(r.items[rows[i]], it)
	}
	if len(rows) > 0 {
		history, err := s.History(r.Context(), page.Items[0].ID)
		require.NoError(r, err)
		require.Equal(r, append([]itemstore.Event{}, r.items[rows[0]].history...), history)
	}
	if query.Sort != "" {
		return
	}
	expected := itemstore.Counts{Total: len(matches), ByType: map[string]int{}, ByStatus: map[string]int{}}
	for _, i := range matches {
		expected.ByType[r.items[i].Type]++
		expected.ByStatus[r.items[i].Status]++
		expected.Newest, expected.Oldest = r.items[matches[0]].CreatedAt, r.items[i].CreatedAt
	}
	counts, err := s.Count(r.Context(), query.Filter)
	require.NoError(r, err)
	require.Equal(r, expected, counts)
	if len(rows) > 0 {
		offset, err := s.Position(r.Context(), query.Filter, page.Items[0].ID)
		require.NoError(r, err)
		require.Equal(r, query.Offset, offset)
	}
}

// checkSearch compares ranked results, with their scores, to those of a copy without a checkpoint.
func (r *modelRun) checkSearch(s *itemstore.Store, clock itemstore.Option) {
	copied := openMemory(r.T, clock)
	require.NoError(r, getError(copied.Import(r.Context(), strings.NewReader(exportItems(r.T, s)))))
	for range 10 {
		query := itemstore.Query{Filter: r.generateFilter(), Search: r.pickOne("alpha ete", "prefix 2 x"), Limit: 5, Offset: r.pickRarely(3)}
		expected, err := copied.List(r.Context(), query)
		require.NoError(r, err)
		actual, err := s.List(r.Context(), query)
		require.NoError(r, err)
		require.Equal(r, expected, actual)
	}
}

func (r *modelRun) runStep(stores []*itemstore.Store) {
	r.now = r.now.Add(r.pickOne(0, 0, time.Millisecond, time.Second, 10*time.Second, r.pickRarely(-time.Minute, -time.Second)))
	r.expireLeases()
	switch s, percentile := r.pickOne(stores...), r.random.IntN(100); {
	case percentile < 6 && len(r.items) < 600:
		r.runBatch(s, 80, r.generateCreate)
	case percentile < 65:
		r.runBatch(s, r.pickOne(1, 1, 2, 6), r.generateCreate, r.generateChange, r.generateChange)
	case percentile < 68:
		r.runUpdateMany(s)
	case percentile < 98:
		r.runClaim(s)
	default:
		r.runPrune(s)
	}
	query := itemstore.Query{Filter: r.generateFilter(), Limit: 3, Offset: r.pickRarely(1, 70)}
	query.Sort = r.pickOne("", r.pickOne(modelSorts...))
	r.checkQuery(r.pickOne(stores...), query)
}

func TestStore_MatchesModel(t *testing.T) {
	stepCounts := map[string]int{"mem": 600, "three methods": 60, "items.json": 80, "checkpoints": 300, "corrupt checkpoints": 150}
	for name, stepCount := range stepCounts {
		for seed := range *seedCount {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				r := &modelRun{T: t, random: rand.New(rand.NewPCG(uint64(seed), uint64(stepCount))), now: time.Unix(1.8e9, 0).UTC()}
				open, clock := backends[name](t), itemstore.Clock(func() time.Time { return r.now })
				stores := []*itemstore.Store{mustOpen(t, open, clock), mustOpen(t, open, clock)}
				for step := range stepCount {
					r.runStep(stores)
					if step%100 == 50 {
						r.checkSearch(stores[0], clock)
					}
				}
				for _, s := range append(stores, mustOpen(t, open, clock)) {
					r.checkQuery(s, itemstore.Query{})
				}
			})
		}
	}
}
