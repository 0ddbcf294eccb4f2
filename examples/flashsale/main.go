// Flashsale is a shop that sells exactly its stock to a crowd far beyond its capacity.
//
//	go run ./examples/flashsale
//	curl -H 'User: ann' localhost:8080/products/teapot
//	curl -H 'User: ann' -X POST localhost:8080/orders
//	curl localhost:8081/gates
//
// A call meets a rate for each user, and then the adaptive limiter. The product
// comes from a cache, its reviews are dropped under load, and an order takes a
// unit from the stock.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/weir/weir/admin"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address of the shop")
	adminListen := flag.String("admin", "127.0.0.1:8081", "address on which to show the gates")
	units := flag.Int("stock", 100, "units to sell")
	flag.Parse()

	s, err := newShop(newDatabase(), *units)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("selling at http://%s/products/%s; gates at http://%s/gates", *listen, onSale, *adminListen)
	go serve(*adminListen, s.registry.Handler(admin.HandlerConfig{}))
	serve(*listen, s)
}

func serve(addr string, handler http.Handler) {
	log.Fatal((&http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe())
}
