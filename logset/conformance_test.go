package logset_test

import (
	"testing"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/mem"
)

// An owningLog closes its set when the suite closes it.
type owningLog struct {
	agentstorage.Log[entry]
	set *logset.Set[entry]
}

func (l owningLog) Close() error { return l.set.Close() }

const conformanceID = "User-7/{chat}:42"

func newOpener(open func() (*logset.Set[entry], error)) conformance.Opener[entry] {
	return func() (agentstorage.Storage[entry], error) {
		set, err := open()
		if err != nil {
			return nil, err
		}
		log, err := set.Log(conformanceID)
		return owningLog{log, set}, err
	}
}

// The suite counts allocations, so these do not run in parallel.
func TestLog_Conformance(t *testing.T) {
	opts := []conformance.Option{conformance.RequireLog(), conformance.RequireExtensions()}
	for name, setOpts := range map[string][]logset.Option{"mem": nil, "encrypted": {withKeys(t, encrypt.GenerateKey())}} {
		t.Run(name, func(t *testing.T) {
			conformance.Run(t, func(*testing.T) conformance.Opener[entry] {
				catalog := mem.NewCatalog()
				return newOpener(func() (*logset.Set[entry], error) { return logset.New[entry](catalog, setOpts...) })
			}, opts...)
		})
	}
	for _, backend := range persistentBackends {
		t.Run(backend.name, func(t *testing.T) {
			newLocation := backend.start(t)
			conformance.Run(t, func(t *testing.T) conformance.Opener[entry] {
				url := newLocation(t).url
				return newOpener(func() (*logset.Set[entry], error) { return logset.Open[entry](t.Context(), url) })
			}, opts...)
		})
	}
}
