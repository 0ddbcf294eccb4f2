package httplimit

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/admit"
)

// gRPC answers 200 whatever happens, and gives its code in this header or
// trailer. connect-go and gRPC-Web bring such calls through net/http.
const rpcCodeHeader = "Grpc-Status"

func isRPC(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	mediaType := r.Header["Content-Type"] // Get would check the name's spelling on each call
	return len(mediaType) > 0 && strings.HasPrefix(mediaType[0], "application/grpc")
}

// rpcStatus returns the status that stands for the gRPC error in h, which is
// judged as grpclimit would judge it, or zero if there is none.
func rpcStatus(h http.Header) int {
	code := h[rpcCodeHeader]
	if code == nil {
		code = h[http.TrailerPrefix+rpcCodeHeader]
	}
	if len(code) == 0 {
		return 0
	}
	switch code[0] {
	case "0": // OK
		return 0
	case "2", "13", "15": // UNKNOWN, INTERNAL, DATA_LOSS
		return http.StatusInternalServerError
	case "4": // DEADLINE_EXCEEDED
		return http.StatusGatewayTimeout
	case "8": // RESOURCE_EXHAUSTED
		if isOversized(h) {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusTooManyRequests
	case "14": // UNAVAILABLE
		return http.StatusServiceUnavailable
	default:
		return http.StatusBadRequest
	}
}

// isOversized reads a gRPC error's message, which is percent-encoded.
func isOversized(h http.Header) bool {
	message, _ := url.PathUnescape(h.Get("Grpc-Message") + h.Get(http.TrailerPrefix+"Grpc-Message"))
	return admit.Oversized(message)
}
