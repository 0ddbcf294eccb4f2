// Package testkit holds what the tests of several packages share.
package testkit

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Program returns the path of an outside program. If it is not installed the
// test is skipped, or fails when CI is "true".
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs %s, which is not installed", name)
	}
	require.NoError(t, err, "CI must install %s", name)
	return path
}

// FreeAddr returns a loopback address that nothing listens on, for an outside
// program that cannot pick its own.
func FreeAddr(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
