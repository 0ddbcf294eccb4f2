package redistest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const clusterNodes, clusterSlots = 3, 16384

// A Cluster is three primaries with a third of the hash slots each.
type Cluster struct {
	// Nodes are in the order of their slots.
	Nodes []*Server
}

// StartCluster runs a Cluster, which takes about two seconds to form.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	ctx := context.Background()
	var c Cluster
	var clients []*redis.Client
	for i := range clusterNodes {
		node := start(t, true)
		client := node.Client()
		first, last := i*clusterSlots/clusterNodes, (i+1)*clusterSlots/clusterNodes-1
		require.NoError(t, client.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		require.NoError(t, client.ClusterAddSlotsRange(ctx, first, last).Err())
		for _, peer := range c.Nodes {
			require.NoError(t, client.Do(ctx, "cluster", "meet", "127.0.0.1", port(peer.Addr), peer.busPort).Err())
		}
		c.Nodes, clients = append(c.Nodes, node), append(clients, client)
	}
	for _, client := range clients {
		require.Eventually(t, func() bool {
			return strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		}, patience, 20*time.Millisecond, "the cluster did not form")
	}
	return &c
}

// Client returns a new client with default options, closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	var options redis.ClusterOptions
	for _, node := range c.Nodes {
		options.Addrs = append(options.Addrs, node.Addr)
	}
	client := redis.NewClusterClient(&options)
	c.Nodes[0].t.Cleanup(func() { client.Close() })
	return client
}
