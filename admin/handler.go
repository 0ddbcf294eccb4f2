package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/tunable"
)

// HandlerConfig configures [Registry.Handler].
type HandlerConfig struct {
	// Writable lets anyone who can reach the handler change modes and settings.
	// By default it only shows them.
	Writable bool
}

// Handler serves the registry as JSON. It checks no credentials, so serve it on
// a private address or behind your own authentication.
//
//	GET   /gates         the state, explanation and settings of every gate
//	GET   /gates/{name}  one gate, with its routes, last decisions and 100 most refused keys
//	PATCH /gates/{name}  {"mode": "dry_run", "config": {"target": {"p99": "250ms"}}}
//
// An update, in JSON or YAML, changes only what it names, and null restores a
// default. If any of it is invalid, none of it is applied.
func (r *Registry) Handler(c HandlerConfig) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /gates", func(w http.ResponseWriter, _ *http.Request) {
		gates := []state{}
		for name, entry := range r.All() {
			gates = append(gates, stateOf(name, entry, entry.Stats()))
		}
		reply(w, http.StatusOK, map[string][]state{"gates": gates})
	})
	mux.Handle("GET /gates/{name}", r.named(func(w http.ResponseWriter, req *http.Request, entry weir.Reporter) {
		reply(w, http.StatusOK, detailOf(req.PathValue("name"), entry))
	}))
	mux.Handle("PATCH /gates/{name}", r.named(func(w http.ResponseWriter, req *http.Request, entry weir.Reporter) {
		if !c.Writable {
			fail(w, http.StatusForbidden, errors.New("updates are not enabled"))
			return
		}
		body, err := io.ReadAll(io.LimitReader(req.Body, spelling.MaxBytes+1))
		if err == nil {
			err = r.update(entry, body)
		}
		if err != nil {
			fail(w, http.StatusBadRequest, err)
			return
		}
		reply(w, http.StatusOK, stateOf(req.PathValue("name"), entry, entry.Stats()))
	}))
	return mux
}

func (r *Registry) named(serve func(http.ResponseWriter, *http.Request, weir.Reporter)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		entry, err := r.find(req.PathValue("name"))
		if err != nil {
			fail(w, http.StatusNotFound, err)
			return
		}
		serve(w, req, entry)
	}
}

// update applies the settings first, since only they can still be refused.
func (r *Registry) update(entry weir.Reporter, body []byte) error {
	r.updating.Lock()
	defer r.updating.Unlock()

	var patch struct {
		Mode   Mode
		Config yaml.Node
	}
	gate, hasMode := entry.(*Gate)
	if hasMode {
		patch.Mode = gate.Mode()
	}
	before := patch.Mode
	if err := spelling.Decode(body, &patch); err != nil {
		return err
	}
	if !hasMode && patch.Mode != before {
		return errors.New("this is not a gate, and has no mode")
	}
	if !patch.Config.IsZero() {
		if err := tune(tunables(entry), &patch.Config); err != nil {
			return fmt.Errorf("config: %w", err)
		}
	}
	if patch.Mode != before {
		gate.SetMode(patch.Mode)
	}
	return nil
}

// tune updates the one of an entry's gates that has the settings named in changes.
func tune(gates []tunable.Settings, changes *yaml.Node) error {
	if changes.ShortTag() == "!!null" {
		return errors.New("it cannot be null: name the settings to reset")
	}
	var updates []func() error
	var mistakes []error
	for _, live := range gates {
		config := live.Config()
		if err := spelling.DecodeNode(changes, &config); err != nil {
			mistakes = append(mistakes, err)
			continue
		}
		updates = append(updates, func() error { return live.Update(config) })
	}
	switch len(updates) {
	case 0:
		return cmp.Or(errors.Join(mistakes...), errors.New("there are no settings to change: a keyed gate has them if admin.NewKeyed made it"))
	case 1:
		if err := updates[0](); err != nil {
			return spelling.Reword(err)
		}
		return nil
	}
	return errors.New("several gates in the chain have these settings: add them to the registry one by one")
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body) // a caller that has gone needs no answer
}

func fail(w http.ResponseWriter, status int, err error) {
	reply(w, status, map[string]string{"error": err.Error()})
}
