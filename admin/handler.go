package admin

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"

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
//	GET   /gates         the state and settings of every gate
//	GET   /gates/{name}  one gate, and a keyed gate's 100 most refused keys
//	PATCH /gates/{name}  {"mode": "dry_run", "config": {"target": {"p99": "250ms"}}}
//
// An update, in JSON or YAML, changes only what it names, and null restores a
// default. If any of it is invalid, none of it is applied.
func (r *Registry) Handler(c HandlerConfig) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /gates", func(w http.ResponseWriter, _ *http.Request) {
		gates := []state{}
		for name, entry := range r.All() {
			gates = append(gates, stateOf(name, entry))
		}
		reply(w, http.StatusOK, map[string][]state{"gates": gates})
	})
	mux.Handle("GET /gates/{name}", r.named(func(w http.ResponseWriter, req *http.Request, entry weir.Reporter) {
		s := stateOf(req.PathValue("name"), entry)
		s.Keys = worstKeys(entry)
		reply(w, http.StatusOK, s)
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
		reply(w, http.StatusOK, stateOf(req.PathValue("name"), entry))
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
		Config any
	}
	gate, hasMode := entry.(*Gate)
	if hasMode {
		patch.Mode = gate.Mode()
	}
	live, hasConfig := tunable.Of(subject(entry))
	if hasConfig {
		patch.Config = live.Config()
	}
	before := patch
	if err := spelling.Decode(body, &patch); err != nil {
		return err
	}
	if !hasMode && patch.Mode != before.Mode {
		return errors.New("this is not a gate, and has no mode")
	}
	if hasConfig && patch.Config == nil {
		return errors.New("config cannot be null: name the settings to reset")
	}
	if !reflect.DeepEqual(patch.Config, before.Config) {
		if err := live.Update(patch.Config); err != nil {
			return spelling.Reword(err)
		}
	}
	if patch.Mode != before.Mode {
		gate.SetMode(patch.Mode)
	}
	return nil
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
