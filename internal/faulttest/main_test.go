package faulttest

import (
	"log/slog"
	"testing"

	"github.com/agentstorage/agentstorage/internal/testproc"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testproc.Main(m, map[string]testproc.Role{"worker": runWorker})
}
