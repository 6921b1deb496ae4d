package conformance_test

import (
	"fmt"
	"testing"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/mem"
)

func ExampleRun() {
	// This is the body of TestConformance in a backend's package.
	_ = func(t *testing.T) {
		conformance.Run(t, func(*testing.T) conformance.Opener[agentstorage.Entry] {
			log := mem.New[agentstorage.Entry]() // fresh data for each case
			return func() (agentstorage.Storage[agentstorage.Entry], error) { return log, nil }
		}, conformance.RequireLog(), conformance.SameHandle())
	}
}

// A rule's name is that of its subtest, as in go test -run TestConformance/Durable.
func ExampleRule() {
	fmt.Println(conformance.Durable, conformance.HonestAboutDamage)
	// Output: Durable HonestAboutDamage
}
