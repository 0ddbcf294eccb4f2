// Package redisroute finds the Redis server that holds a key, and gets commands
// past a Cluster master that hangs.
//
// A master that hangs sends no redirection and refuses no connection, so go-redis
// goes on using it until it rereads the slots, once a minute. Asking it to reread
// them is not enough, since it may ask that very master and wait 5 s.
package redisroute

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lookEvery is how often, while a command waits, another server is asked who
	// holds its key now, and how long that server has to answer.
	lookEvery = 250 * time.Millisecond
	// standInFor is ample time for the client to learn of a new master itself.
	standInFor = 30 * time.Second
)

// A Command sends one request. It may be called again while an earlier call is
// still under way, so it must be safe to repeat.
type Command func(redis.UniversalClient) *redis.Cmd

// A Router sends commands through a client. It is safe for concurrent use.
type Router struct {
	client  redis.UniversalClient
	cluster *redis.ClusterClient // nil for any other kind of client

	mu      sync.Mutex
	detours map[*redis.Client]*detour // by the master that has been slow
}

// A detour is what is known of a slow master's successor.
type detour struct {
	lookedAt time.Time
	standIn  *redis.Client
}

// New returns a Router for client.
func New(client redis.UniversalClient) *Router {
	cluster, _ := client.(*redis.ClusterClient)
	return &Router{client: client, cluster: cluster, detours: map[*redis.Client]*detour{}}
}

// known is a context that has ended. Given it, a ClusterClient answers from the
// slots that it knows, and does not go to the network.
var known = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Master returns the Cluster master that the client believes to hold key. It is
// nil outside a Cluster, and until the client has read the slots. It never blocks.
func (r *Router) Master(key string) *redis.Client {
	if r.cluster == nil {
		return nil
	}
	master, _ := r.cluster.MasterForKey(known, key)
	return master
}

// Do sends a command about key, and sends it again if the key's master is replaced
// before it has answered. ctx is the one that the command uses.
func (r *Router) Do(ctx context.Context, key string, command Command) *redis.Cmd {
	if r.cluster == nil {
		return command(r.client)
	}
	for {
		master, standIn := r.route(key)
		reply := make(chan *redis.Cmd, 1)
		go func() {
			if standIn == nil {
				reply <- command(r.client)
			} else {
				reply <- command(standIn)
			}
		}()
		switch cmd := r.await(key, master, standIn, reply); {
		case cmd == nil:
		case standIn != nil && ctx.Err() == nil && (Redirected(cmd.Err()) || Unanswered(cmd.Err())):
			r.dismiss(master, standIn)
		default:
			return cmd
		}
	}
}

// await returns the reply, or nil once the key's route has changed.
func (r *Router) await(key string, master, standIn *redis.Client, reply <-chan *redis.Cmd) *redis.Cmd {
	for {
		select {
		case cmd := <-reply:
			return cmd
		case <-time.After(lookEvery):
		}
		if master == nil {
			master = r.Master(key)
		} else if standIn == nil {
			r.look(key, master)
		}
		if m, s := r.route(key); m != master || s != standIn {
			return nil
		}
	}
}

func (r *Router) route(key string) (master, standIn *redis.Client) {
	master = r.Master(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.detours[master]; d != nil {
		standIn = d.standIn
	}
	return master, standIn
}

// look gives a slow master a stand-in, if another server says that it has a successor.
func (r *Router) look(key string, master *redis.Client) {
	r.mu.Lock()
	d := r.detours[master]
	if d == nil {
		d = &detour{}
		r.detours[master] = d
	}
	due := d.standIn == nil && time.Since(d.lookedAt) >= lookEvery
	if due {
		d.lookedAt = time.Now()
	}
	r.mu.Unlock()
	if !due {
		return
	}

	addr := r.holder(key, master)
	if addr == master.Options().Addr {
		return
	}
	r.cluster.ReloadState(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	if addr != "" && d.standIn == nil {
		standIn := dial(master, addr)
		d.standIn = standIn
		time.AfterFunc(standInFor, func() { r.dismiss(master, standIn) })
	}
}

// holder asks a server other than master for the address of key's master. It is
// empty if there is no answer.
func (r *Router) holder(key string, master *redis.Client) string {
	peers := slices.DeleteFunc(r.members(), func(c *redis.Client) bool { return c == master })
	if len(peers) == 0 {
		return ""
	}
	peer := peers[rand.IntN(len(peers))]
	// Even a replica that serves reads redirects a write. No hash has this field.
	err := peer.WithTimeout(lookEvery).HDel(context.Background(), key, "?").Err()
	if err == nil {
		return peer.Options().Addr
	}
	addr, _ := redis.IsMovedError(err)
	return addr
}

func (r *Router) dismiss(master, standIn *redis.Client) {
	r.mu.Lock()
	if d := r.detours[master]; d != nil && d.standIn == standIn {
		delete(r.detours, master)
	}
	r.mu.Unlock()
	standIn.Close()
}
