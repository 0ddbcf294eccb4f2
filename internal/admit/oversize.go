package admit

import (
	"slices"
	"strings"
)

// oversizePhrases are from the messages of gRPC's implementations.
var oversizePhrases = []string{
	"larger than max",                             // grpc-go, grpc-js and the C core
	"message too large",                           // grpc-go and grpc-java
	"exceeds maximum size",                        // grpc-java
	"larger than configured max",                  // connect-go
	"exceeds sendMaxBytes",                        // connect-go, when it sends
	"request body too large",                      // connect-go under http.MaxBytesHandler
	"exceeds the maximum configured message size", // grpc-dotnet
}

// Oversized reports whether the message of a RESOURCE_EXHAUSTED error is about one
// call's size. Such an error says nothing of load.
func Oversized(message string) bool {
	return slices.ContainsFunc(oversizePhrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
