package logset_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/logset"
)

func TestRedis_SetsInOneDatabaseAreIsolated(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	ids := []string{"b", "b:c", "b:logs", "c", "head", "logs"}
	setsByPrefix := map[string]*logset.Set[string]{}
	for _, prefix := range []string{"a", "a:b", "a:logs", "a*", "ab"} {
		setsByPrefix[prefix] = openSet[string](t, server.URL+"?prefix="+prefix)
		for _, id := range ids {
			appendItems(t, setsByPrefix[prefix], id, prefix+" "+id)
		}
	}
	for prefix, set := range setsByPrefix {
		require.Equal(t, ids, listIDs(t, set, ""))
		for _, id := range ids {
			assert.Equal(t, []string{prefix + " " + id}, readItems(t, set, id))
		}
		removedCount, err := set.PruneBefore(t.Context(), time.Now().Add(time.Hour))
		require.NoError(t, err)
		assert.Equal(t, len(ids), removedCount)
	}
}

func TestRedis_LogOfSetOpensAsSingleLog(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	appendItems(t, openSet[int](t, server.URL+"?prefix=chats"), "chat-42", 1, 2)
	log, err := logset.OpenLog[int](t.Context(), server.URL+"?prefix=chats:chat-42")
	require.NoError(t, err)
	defer log.Close()
	items, err := log.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, items)
}

func TestRedis_OpenErrorOmitsPassword(t *testing.T) {
	t.Parallel()
	const password = "opensesame"
	url := "redis://:" + password + "@" + redistest.StartReal(t, "--requirepass", "another").Addr
	_, authenticationErr := logset.Open[int](t.Context(), url)
	require.ErrorContains(t, authenticationErr, "WRONGPASS")
	_, parameterErr := logset.Open[int](t.Context(), url+"?prefx=p")
	require.ErrorIs(t, parameterErr, fs.ErrInvalid)
	assert.ErrorContains(t, parameterErr, "prefx")
	assert.NotContains(t, authenticationErr.Error()+parameterErr.Error(), password)
}
