package redistest_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestServerFreezesThawsAndRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client()
	require.NoError(t, client.Set(t.Context(), "k", "v", 0).Err())

	server.Freeze()
	hasty := client.WithTimeout(20 * time.Millisecond)
	require.Eventually(t, func() bool { return hasty.Ping(t.Context()).Err() != nil }, time.Minute, time.Millisecond)
	server.Thaw()
	require.Equal(t, "v", client.Get(t.Context(), "k").Val())

	server.Restart()
	require.ErrorIs(t, client.Get(t.Context(), "k").Err(), redis.Nil)
}

func TestClusterSpreadsKeysOverItsNodes(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := cluster.Client()
	for i := range 30 {
		require.NoError(t, client.Set(t.Context(), strconv.Itoa(i), i, 0).Err())
	}
	for _, node := range cluster.Nodes {
		require.Positive(t, node.Client().DBSize(t.Context()).Val())
	}
}
