package redistest

import (
	"context"
	"slices"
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

	replicas []*Server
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
			return formed(client.ClusterInfo(ctx).Val())
		}, patience, 20*time.Millisecond, "the cluster did not form")
	}
	return &c
}

func formed(info string) bool {
	return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
}

// Holder returns the node that was given key's slot at the start.
func (c *Cluster) Holder(key string) *Server {
	slot, _ := c.Nodes[0].Do("cluster", "keyslot", key).Int()
	return c.Nodes[((slot+1)*clusterNodes-1)/clusterSlots]
}

// AddReplica gives master a replica, and waits until every node knows of it.
func (c *Cluster) AddReplica(master *Server) *Server {
	master.t.Helper()
	replica := start(master.t, true)
	for _, peer := range c.Nodes {
		replica.Do("cluster", "meet", "127.0.0.1", port(peer.Addr), peer.busPort)
	}
	knows := func(s *Server, text string) bool { return strings.Contains(s.Do("cluster", "nodes").String(), text) }
	id := master.id()
	replica.await("the cluster", func() bool { return knows(replica, id) })
	replica.Do("cluster", "replicate", id)
	replica.CatchUp(master)
	for _, peer := range c.Nodes {
		peer.await("news of the replica", func() bool { return knows(peer, "slave,nofailover "+id) })
	}
	replica.await("the slots", func() bool { return formed(replica.Do("cluster", "info").String()) })
	c.replicas = append(c.replicas, replica)
	return replica
}

// MoveSlot moves key, which must be alone in its slot, as a resharding does.
func (c *Cluster) MoveSlot(key string, from, to *Server) {
	from.t.Helper()
	slot := from.Do("cluster", "keyslot", key).Val()
	to.Do("cluster", "setslot", slot, "importing", from.id())
	from.Do("cluster", "setslot", slot, "migrating", to.id())
	from.Do("migrate", "127.0.0.1", port(to.Addr), key, 0, patience.Milliseconds())
	for _, node := range []*Server{to, from} {
		node.Do("cluster", "setslot", slot, "node", to.id())
	}
	for _, node := range slices.Concat(c.Nodes, c.replicas) {
		client := node.Client()
		node.await("news of the move", func() bool {
			addr, _ := redis.IsMovedError(client.Exists(context.Background(), key).Err())
			return node == to || addr == to.Addr
		})
	}
}

func (s *Server) id() string {
	id, _ := s.Do("cluster", "myid").Text()
	return id
}

// Client returns a new client with default options, closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient { return c.client(redis.ClusterOptions{}) }

// PatientClient returns a client that waits for ever for a server that hangs, and
// never rereads the slots of its own accord.
func (c *Cluster) PatientClient() *redis.ClusterClient {
	return c.client(redis.ClusterOptions{ReadTimeout: time.Hour, ClusterStateReloadInterval: time.Hour})
}

func (c *Cluster) client(options redis.ClusterOptions) *redis.ClusterClient {
	for _, node := range c.Nodes {
		options.Addrs = append(options.Addrs, node.Addr)
	}
	client := redis.NewClusterClient(&options)
	c.Nodes[0].t.Cleanup(func() { client.Close() })
	return client
}
