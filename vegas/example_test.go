package vegas_test

import (
	"fmt"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/vegas"
)

func Example() {
	_, err := adaptive.New(adaptive.Config{Algorithm: vegas.Algorithm{Alpha: 3, Beta: 6}})
	fmt.Println(err)
	// Output: <nil>
}
