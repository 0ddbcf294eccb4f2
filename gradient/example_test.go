package gradient_test

import (
	"fmt"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/gradient"
)

func Example() {
	_, err := adaptive.New(adaptive.Config{Algorithm: gradient.Algorithm{Tolerance: 1.2}})
	fmt.Println(err)
	// Output: <nil>
}
