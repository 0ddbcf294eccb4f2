package aimd_test

import (
	"fmt"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
)

func Example() {
	_, err := adaptive.New(adaptive.Config{Algorithm: aimd.Algorithm{Backoff: 0.75}})
	fmt.Println(err)
	// Output: <nil>
}
