package rediscache_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestADeletedRecordThatComesBackIsNotBelieved(t *testing.T) {
	t.Parallel()
	for name, keepCopy := range map[string]func(*testing.T, *redistest.Server) (restore func()){
		"from a snapshot": func(_ *testing.T, server *redistest.Server) func() {
			server.Do("save")
			return server.Restart
		},
		"from a replica": func(t *testing.T, server *redistest.Server) func() {
			replica := redistest.Start(t)
			replica.Follow(server)
			replica.Promote()
			return func() { server.Follow(replica); server.Promote() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			var o origin
			n := o.node(t, server.Client())
			n.gets("changed", 1)
			o.node(t, server.Client()).gets("unchanged", 2)
			restore := keepCopy(t, server)
			require.NoError(t, n.Invalidate("changed"))
			restore()

			n.gets("changed", 3)
			n.gets("unchanged", 2)
			o.node(t, server.Client()).gets("changed", 3)
		})
	}
}

func TestInvalidateReachesTheSuccessorOfAMasterThatHangs(t *testing.T) {
	t.Parallel()
	const key = "weir:1:cache:test:key"
	cluster := redistest.StartCluster(t)
	master := cluster.Holder(key)
	replica := cluster.AddReplica(master)
	var o origin
	n := o.node(t, cluster.PatientClient(), func(_ *cacheConfig, c *tierConfig) { c.Timeout = time.Minute })
	n.gets("key", 1)
	replica.CatchUp(master)

	master.Freeze()
	replica.Do("cluster", "failover", "takeover")
	require.NoError(t, n.Invalidate("key"))
	require.Zero(t, replica.Do("exists", key).Val())
}
