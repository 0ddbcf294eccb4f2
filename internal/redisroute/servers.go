package redisroute

import (
	"context"
	"errors"
	"net"
	"regexp"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Redirected reports whether err is a Cluster server's word that a key is elsewhere.
func Redirected(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask
}

// Unanswered reports whether err is a failure to hear from Redis, and not its reply.
func Unanswered(err error) bool {
	_, replied := errors.AsType[redis.Error](err)
	return err != nil && !replied
}

var replicaLine = regexp.MustCompile(`(?m)^slave\d+:ip=([^,]+),port=(\d+)`)

// Each calls visit, all at once, with every server of a Cluster or else with each
// replica that the master lists. It returns when they have all returned.
func (r *Router) Each(ctx context.Context, visit func(*redis.Client)) {
	var visits sync.WaitGroup
	defer visits.Wait()
	switch client := r.client.(type) {
	case *redis.ClusterClient:
		for _, member := range r.members() {
			visits.Go(func() { visit(member) })
		}
	case *redis.Client:
		for _, match := range replicaLine.FindAllStringSubmatch(client.Info(ctx, "replication").Val(), -1) {
			visits.Go(func() {
				replica := dial(client, net.JoinHostPort(match[1], match[2]))
				defer replica.Close()
				visit(replica)
			})
		}
	}
}

// members returns the servers that the client knows to be in its Cluster.
func (r *Router) members() (all []*redis.Client) {
	var mu sync.Mutex
	_ = r.cluster.ForEachShard(known, func(_ context.Context, member *redis.Client) error { // it fails only if it knows none
		mu.Lock()
		defer mu.Unlock()
		all = append(all, member)
		return nil
	})
	return all
}

// dial returns a client for addr that connects and logs in as like does.
func dial(like *redis.Client, addr string) *redis.Client {
	o := like.Options()
	return redis.NewClient(&redis.Options{
		Addr: addr, Dialer: o.Dialer, TLSConfig: o.TLSConfig, OnConnect: o.OnConnect, Protocol: o.Protocol, DB: o.DB,
		Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
		CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,
		MaxRetries: -1, DialerRetries: 1,
	})
}
