package lab

import (
	"strings"
	"testing"
)

func TestANameCannotLeadOutOfTheLabsDirectory(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", "Upper", "-a", strings.Repeat("a", 51)} {
		if checkName("lab", name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}
