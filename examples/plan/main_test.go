package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore/project"
)

func TestRunProject_FinishesInDependencyOrder(t *testing.T) {
	t.Setenv(project.EnvMock, "")
	var builder strings.Builder
	resultSize, err := runProject(t.Context(), &builder, "")
	require.NoError(t, err)
	output := builder.String()
	assert.Contains(t, output, "40 of 40 tasks are done")
	assert.Less(t, resultSize, int64(60_000))

	for _, task := range buildPlan() {
		key := task["key"].(string)
		require.Equal(t, 1, strings.Count(output, " finished "+key+"\n"), key)
		for _, blocker := range task["blockedBy"].([]string) {
			assert.Less(t, strings.Index(output, " finished "+blocker+"\n"), strings.Index(output, " started "+key), "%s started before %s", key, blocker)
		}
	}
	assert.Equal(t, 2, strings.Count(output, " failed "+flakyTask))
	assert.Equal(t, 2, strings.Count(output, "timed out"))
	assert.Contains(t, output, "worker-1 started design-auth and was killed")
}
