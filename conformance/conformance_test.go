package conformance

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b backend) openCorruptible(*testing.T) (Opener[entry], func() error) {
	d := newBackingLog()
	return func() (storage, error) { return b(d), nil }, func() error { d.isCorrupt = true; return nil }
}

func (b backend) fresh(t *testing.T) Opener[entry] {
	open, _ := b.openCorruptible(t)
	return open
}

func (b backend) runCase(t *testing.T, name string, change func(*config)) error {
	cfg, err := newConfig([]Option{Damage(b.openCorruptible)})
	require.NoError(t, err)
	change(cfg)
	for _, topic := range cfg.getTopics() {
		for _, tc := range topic.cases {
			if topic.name+"/"+tc.name == name {
				return runCase(t, cfg, b.fresh, tc)
			}
		}
	}
	t.Fatalf("there is no case %s", name)
	return nil
}

func TestRun_CorrectBackendsPass(t *testing.T) {
	t.Run("Log", func(t *testing.T) {
		Run(t, backend(correctBackend).fresh, RequireLog(), Damage(backend(correctBackend).openCorruptible))
	})
	t.Run("OneHandle", func(t *testing.T) { Run(t, backend(correctBackend).fresh, OneHandleAtATime(), WholeLog()) })
	plain := breakStorage(func(*methods, storage, *backingLog) {})
	t.Run("ThreeMethods", func(t *testing.T) { Run(t, plain.fresh, Damage(plain.openCorruptible)) })
}

func TestRun_BrokenBackendsFail(t *testing.T) {
	for _, b := range brokenBackends {
		t.Run(b.fault, func(t *testing.T) {
			err := b.backend.runCase(t, b.caughtBy, func(cfg *config) { cfg.allocationRetryTimeout = 0 })
			require.ErrorAs(t, err, new(caseFailure))
			require.ErrorContains(t, err, b.report)
		})
	}
}

func TestRun_LockWaitIgnoringContextFails(t *testing.T) {
	ignoresContext := breakRaw(func(m *rawMethods, d *backingLog) {
		m.append = func(_ context.Context, from cursor, f decide) (cursor, error) {
			return d.Append(context.Background(), from, f)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		err := ignoresContext.runCase(t, "Bounded/WaitEndsWithTheContext", func(cfg *config) { cfg.caseTimeout = time.Second })
		require.ErrorContains(t, err, "kept its lock")
	})
}

func TestTopics_EachHasBrokenBackend(t *testing.T) {
	var covered []string
	for _, b := range brokenBackends {
		topic, _, _ := strings.Cut(b.caughtBy, "/")
		covered = append(covered, topic)
	}
	for _, topic := range new(config).getTopics() {
		assert.True(t, slices.Contains(covered, topic.name), topic.name)
	}
}

func TestOptions_CheckedAgainstBackend(t *testing.T) {
	plain := breakStorage(func(*methods, storage, *backingLog) {})
	assert.ErrorContains(t, plain.runCase(t, "Basics/StartsEmpty", RequireLog()), "is not an agentstorage.Log")
	assert.ErrorContains(t, plain.runCase(t, "Discards/StaysEmpty", Discards()), "got 2 entries, expected 0")
	for _, opts := range [][]Option{{Waive(0)}, {Damage(nil)}, {Discards(), RequireLog()}} {
		_, err := newConfig(opts)
		assert.Error(t, err)
	}
}

// TestRun_Output reads what go test prints for a backend that forgets everything.
func TestRun_Output(t *testing.T) {
	const child = "CONFORMANCE_REPORT_CHILD"
	if os.Getenv(child) != "" {
		Run(t, backend(volatileBackend).fresh, Waive(Fresh))
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestRun_Output$/^(Durable|Fresh|HonestAboutDamage)$")
	cmd.Env = append(os.Environ(), child+"=1")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "--- FAIL: TestRun_Output/Durable/Reopen")
	assert.NotContains(t, string(out), "TestRun_Output/Fresh")
	assert.Contains(t, string(out), "unchecked: Fresh")
	assert.Contains(t, string(out), "unchecked: HonestAboutDamage/IsReported: it needs the Damage option")
}
