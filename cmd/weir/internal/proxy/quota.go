package proxy

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/ratelimit/redisquota"
)

// newRedis returns a client that has yet to connect. A URL that lists further
// nodes with addr parameters is a Cluster's.
func newRedis(url string) (redis.UniversalClient, error) {
	if strings.Contains(url, "addr=") {
		if options, err := redis.ParseClusterURL(url); err == nil {
			return redis.NewClusterClient(options), nil
		}
	} else if options, err := redis.ParseURL(url); err == nil {
		return redis.NewClient(options), nil
	}
	// The parser's own error could show the password.
	return nil, errors.New("redis must be a URL such as redis://127.0.0.1:6379/0")
}

// quota returns the settings of a gate that is a quota, which keeps its keys itself.
func (g Gate) quota(name string) redisquota.Config {
	c := *g.Quota
	c.Name, c.PerKey, c.MaxKeys = cmp.Or(c.Name, name), g.Key != Source{}, g.MaxKeys
	return c
}

func (g Gate) checkQuota() error {
	switch {
	case g.Gate != config.Gate{}:
		return errors.New("a gate has one kind, and this has a Quota and another")
	case g.Quota.PerKey || g.Quota.MaxKeys != 0:
		return errors.New("a Quota is split by the gate's key and max_keys, which go beside it")
	}
	quota, err := redisquota.New(new(redis.Client), g.quota(defaultGate)) // which does not use the client
	if err != nil {
		return err
	}
	return quota.Close()
}

// close ends a quota's use of Redis. Other gates need no closing.
func (g *gate) close() {
	if closer, ok := g.Unwrap().(io.Closer); ok {
		closer.Close()
	}
}
