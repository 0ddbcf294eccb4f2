package budget_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/budget"
)

func Example() {
	b, err := budget.New(budget.Config{Allowance: 3})
	if err != nil {
		log.Fatal(err)
	}
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()

	client := &http.Client{Transport: b.Transport(nil)}
	handler := b.Middleware(nil)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for try := 1; ; try++ { // a retry loop with no limit of its own
			call, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, broken.URL, nil)
			resp, err := client.Do(call)
			if err != nil {
				fmt.Println("try", try, "is over budget:", errors.Is(err, weir.ErrRejected))
				return
			}
			resp.Body.Close()
		}
	}))

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	// Output: try 4 is over budget: true
}
