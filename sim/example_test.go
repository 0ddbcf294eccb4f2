package sim_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

func ExampleRun() {
	backend := sim.Backend{Workers: 20, Service: []sim.Class{{Share: 1, Mean: 10 * time.Millisecond, Sigma: 0.4}}}
	overload := sim.Scenario{
		Timeout: time.Second,
		Phases:  []sim.Phase{{Length: 30 * time.Second, Rate: 4000, Backends: []sim.Backend{backend}}},
	}
	limiter := func(clock weir.Clock) (weir.Gate, error) { return adaptive.New(adaptive.Config{Clock: clock}) }

	for _, gate := range []sim.NewGate{sim.NoGate, limiter} {
		result, err := sim.Run(overload, gate, sim.Options{Seed: 1})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("loses under 5%:", result.Loss < 0.05)
	}
	// Output:
	// loses under 5%: false
	// loses under 5%: true
}
