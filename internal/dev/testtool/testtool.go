// Package testtool decides what becomes of a test whose external program is
// missing. Only tests may import it.
package testtool

import (
	"os"
	"os/exec"
	"testing"
)

// Require skips the test if the program is not on the PATH. With CI=true it fails the test instead.
func Require(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err == nil {
		return
	}
	why := program + ` is not on the PATH; as root on Debian or Ubuntu, "make test" provides it`
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}
