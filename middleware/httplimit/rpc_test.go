package httplimit_test

import (
	"io"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

func TestAGRPCCallIsJudgedByItsCode(t *testing.T) {
	begin := func(w http.ResponseWriter, code string) {
		if code == "0" {
			_, _ = w.Write(make([]byte, 5)) // an empty message
		}
		w.(http.Flusher).Flush()
	}
	for name, answer := range map[string]func(w http.ResponseWriter, code string){
		"header, as in gRPC-Web": func(w http.ResponseWriter, code string) { w.Header().Set("Grpc-Status", code) },
		"trailer, as in connect-go": func(w http.ResponseWriter, code string) {
			begin(w, code)
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", code)
		},
		"declared trailer, as in grpc-go": func(w http.ResponseWriter, code string) {
			w.Header().Set("Trailer", "Grpc-Status")
			begin(w, code)
			w.Header().Set("Grpc-Status", code)
		},
	} {
		for code, want := range map[codes.Code]struct{ server, client weir.Outcome }{
			codes.OK:                {weir.Success, weir.Success},
			codes.NotFound:          {weir.Ignore, weir.Ignore},
			codes.Internal:          {weir.Failure, weir.Failure},
			codes.DeadlineExceeded:  {weir.Overload, weir.Overload},
			codes.Unavailable:       {weir.Overload, weir.Overload},
			codes.ResourceExhausted: {weir.Ignore, weir.Ignore},
		} {
			t.Run(name+"/"+code.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var serverGate, clientGate gatetest.Recorder
					server := guarded(&serverGate, func(w http.ResponseWriter, _ *http.Request) { answer(w, strconv.Itoa(int(code))) })
					client := &http.Client{Transport: httplimit.Transport(&clientGate, inProcess(server.ServeHTTP))}
					resp, err := client.Post("http://service/", "application/grpc+proto", nil)
					require.NoError(t, err)
					defer resp.Body.Close()
					_, err = io.ReadAll(resp.Body)
					require.NoError(t, err)
					serverGate.Await(t, want.server)
					clientGate.Await(t, want.client)
				})
			})
		}
	}
}
