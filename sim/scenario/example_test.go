package scenario_test

import (
	"fmt"
	"log"

	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

func Example() {
	file, err := scenario.Builtin("surge") // or scenario.Load("my.yaml")
	if err != nil {
		log.Fatal(err)
	}
	result, err := file.Run(scenario.AsWritten, sim.Options{Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Goodput > 0.9)
	// Output: true
}
