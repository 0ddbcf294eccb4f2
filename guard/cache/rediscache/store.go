package rediscache

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/cache"
)

const (
	// keyPrefix holds the version of the stored format, which docs/cache.md
	// describes. Nodes on different versions share nothing.
	keyPrefix = "weir:1:cache:"
	// maxKeyBytes keeps outside input from filling Redis. Longer keys are hashed.
	maxKeyBytes = 256
)

var (
	//go:embed prelude.lua
	prelude string
	//go:embed claim.lua
	claimSource string
	//go:embed renew.lua
	renewSource string
	//go:embed publish.lua
	publishSource string
	//go:embed invalidate.lua
	invalidateSource string

	claimScript   = redis.NewScript(prelude + claimSource)
	renewScript   = redis.NewScript(prelude + renewSource)
	publishScript = redis.NewScript(prelude + publishSource)
)

// A lock is one attempt's claim on a key. The record and the lock live in one
// hash, so a script needs one Cluster slot and one DEL removes both.
type lock struct{ key, owner string }

func (t *Tier[K, V]) redisKey(key K) string {
	text := t.config.Key(key)
	if len(text) > maxKeyBytes {
		return fmt.Sprintf("%s%s#%x", keyPrefix, t.config.Name, sha256.Sum256([]byte(text)))
	}
	return keyPrefix + t.config.Name + ":" + text
}

// claim returns the key's record, or the zero Record, and whether it took the
// lock. It disbelieves a record whose load began trusted or longer ago, unless
// that is negative, and one from before this node invalidated the key.
func (t *Tier[K, V]) claim(l lock, trusted time.Duration) (r cache.Record[V], locked bool, err error) {
	sent := time.Now()
	reply, err := t.run(claimScript, l, t.config.LockTTL.Milliseconds(), trusted.Milliseconds(), t.invalidated.latest(l.key))
	if err != nil {
		return r, false, err
	}
	number := func(i int) int64 { n, _ := reply[i].(int64); return n }
	millis := func(i int) time.Duration { return time.Duration(number(i)) * time.Millisecond }
	locked = number(0) == 1
	if len(reply) == 1 {
		return r, locked, nil
	}
	r = cache.Record[V]{Age: millis(1) + time.Since(sent), RefreshAge: millis(2), StaleAge: millis(3), DropAge: millis(4)}
	if r.Absent = number(5) == 1; !r.Absent {
		data, _ := reply[6].(string)
		if r.Value, err = t.config.Unmarshal([]byte(data)); err != nil {
			_ = t.report(fmt.Errorf("decoding %q: %w", l.key, err))
			return t.claim(l, 0) // so that it is loaded and overwritten
		}
	}
	return r, locked, nil
}

// publish stores r, whose load took so long. It reports whether Redis turned it down.
func (t *Tier[K, V]) publish(l lock, r cache.Record[V], took time.Duration) (overtaken bool, err error) {
	var data []byte
	if !r.Absent {
		if data, err = t.config.Marshal(r.Value); err != nil {
			return false, t.report(fmt.Errorf("encoding %q: %w", l.key, err))
		}
	}
	reply, err := t.run(publishScript, l, took.Milliseconds(),
		r.RefreshAge.Milliseconds(), r.StaleAge.Milliseconds(), r.DropAge.Milliseconds(), r.Absent, data)
	return err == nil && reply[0] == int64(0), err
}

// renew makes the lock last for lifetime. If that fails the lock just runs out.
func (t *Tier[K, V]) renew(l lock, lifetime time.Duration) {
	_, _ = t.run(renewScript, l, lifetime.Milliseconds())
}

// run runs a script through the breaker.
func (t *Tier[K, V]) run(script *redis.Script, l lock, args ...any) ([]any, error) {
	permit, err := t.breaker.Acquire(context.Background(), weir.Request{})
	if err != nil {
		return nil, err
	}
	reply, err := t.call(l.key, func(ctx context.Context, client redis.UniversalClient) *redis.Cmd {
		return script.Run(ctx, client, []string{l.key}, append([]any{l.owner}, args...)...)
	})
	if err != nil {
		permit.Done(weir.Failure)
		return nil, err
	}
	permit.Done(weir.Success)
	return reply.Slice()
}

// call waits no longer than Timeout. By default go-redis ignores deadlines once
// it has a connection, so the command is left to end on a goroutine of its own.
// The client's pool bounds how many of those there can be.
func (t *Tier[K, V]) call(key string, command func(context.Context, redis.UniversalClient) *redis.Cmd) (*redis.Cmd, error) {
	ctx, cancel := context.WithTimeout(context.Background(), t.config.Timeout)
	defer cancel()
	done := make(chan *redis.Cmd, 1)
	go func() {
		done <- t.router.Do(ctx, key, func(client redis.UniversalClient) *redis.Cmd { return command(ctx, client) })
	}()
	select {
	case reply := <-done:
		return reply, t.report(reply.Err())
	case <-ctx.Done():
		return nil, t.report(fmt.Errorf("no answer from Redis within %v: %w", t.config.Timeout, ctx.Err()))
	}
}

// report counts an error, tells OnError and returns it with the tier's name. Nil passes through.
func (t *Tier[K, V]) report(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("rediscache %s: %w", t.config.Name, err)
	t.errors.Add(1)
	if t.config.OnError != nil {
		t.config.OnError(err)
	}
	return err
}
