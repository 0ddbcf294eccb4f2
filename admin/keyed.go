package admin

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tunable"
)

// Keyed is a [weir.Keyed] whose gates all have the same settings, of type C, so
// that they can be tuned as one.
type Keyed[C any] struct {
	*weir.Keyed
	config atomic.Pointer[C]

	mu sync.Mutex
	// model takes each update first, and no calls. What it refuses reaches no other gate.
	model tunable.Settings
}

// NewKeyed returns a Keyed that makes each key's gate with newGate(c), as in
//
//	admin.NewKeyed(adaptive.New, adaptive.Config{}, 0)
//
// The gates must have Config and Update methods. maxKeys is as in [weir.KeyedConfig].
func NewKeyed[C any, G weir.Gate](newGate func(C) (G, error), c C, maxKeys int) (*Keyed[C], error) {
	model, err := newGate(c)
	if err != nil {
		return nil, err
	}
	k := &Keyed[C]{}
	k.config.Store(&c)
	var ok bool
	if k.model, ok = tunable.Of(model); !ok {
		return nil, fmt.Errorf("admin: a %T has no Config and Update methods", model)
	}
	k.Keyed, err = weir.NewKeyed(weir.KeyedConfig{
		New:     func(string) (weir.Gate, error) { return newGate(k.Config()) },
		MaxKeys: maxKeys,
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// Config returns the settings of every gate.
func (k *Keyed[C]) Config() C { return *k.config.Load() }

// Update changes the settings of every gate, present and future.
func (k *Keyed[C]) Update(c C) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.model.Update(c); err != nil {
		return err
	}
	// Gates are made under the lock that All takes, so none is missed: it is
	// either listed below or made from c.
	k.config.Store(&c)
	for key, gate := range k.All() {
		live, _ := tunable.Of(gate)
		if err := live.Update(c); err != nil {
			return fmt.Errorf("admin: updating the gate for key %q: %w", key, err)
		}
	}
	return nil
}
