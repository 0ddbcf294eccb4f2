// Package soak has no code. Its test joins the module's parts on loopback,
// overloads and disturbs them, and checks that nothing leaks. It takes a few
// seconds, or as long as it is told to:
//
//	go test -race ./cmd/weir/internal/soak -soak 10m -seed 7 -timeout 15m -v
package soak
