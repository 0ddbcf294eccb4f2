package redistest

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: patience})
	defer client.Close()
	cmd := client.Do(context.Background(), args...)
	require.NoError(s.t, cmd.Err(), "%v", args)
	return cmd
}

// Replication returns a field of INFO replication, such as "role".
func (s *Server) Replication(field string) string {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	return client.InfoMap(context.Background(), "replication").Item("Replication", field)
}

func (s *Server) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waiting for %s", what)
	}
}

// Follow makes the server a replica of master, and waits until it has a copy.
func (s *Server) Follow(master *Server) {
	s.t.Helper()
	s.Do("replicaof", "127.0.0.1", port(master.Addr))
	s.await("a resync", func() bool { return s.Replication("master_link_status") == "up" })
}

// CatchUp waits until a replica has all that master has written so far.
func (s *Server) CatchUp(master *Server) {
	s.t.Helper()
	offset := func(s *Server) int {
		n, _ := strconv.Atoi(s.Replication("master_repl_offset"))
		return n
	}
	written := offset(master)
	s.await("a replica", func() bool { return s.Replication("master_link_status") == "up" && offset(s) >= written })
}

// Promote makes the server a master, whatever it has missed. Its old master goes on.
func (s *Server) Promote() {
	s.t.Helper()
	s.Do("replicaof", "no", "one")
}

// TakeOver makes a replica the master and master its replica, losing no write.
func (s *Server) TakeOver(master *Server) {
	s.t.Helper()
	if s.CatchUp(master); s.busPort == "" {
		master.Do("failover")
	} else {
		s.Do("cluster", "failover")
	}
	s.await("a failover", func() bool {
		return s.Replication("role") == "master" && master.Replication("master_link_status") == "up"
	})
}

// Evict runs a master out of memory for a moment, so that it evicts every key.
func (s *Server) Evict() {
	s.t.Helper()
	s.Do("config", "set", "maxmemory-policy", "allkeys-lru")
	s.Do("config", "set", "maxmemory", "1")
	s.await("eviction", func() bool { return s.Do("dbsize").Val() == int64(0) })
	s.Do("config", "set", "maxmemory", "0")
}
