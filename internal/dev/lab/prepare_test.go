package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWithoutAptTheMissingToolsAreListed(t *testing.T) {
	t.Setenv("LAB_CACHE", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	err := new(Lab).installTools(t.Context(), hostTools)
	if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "mmdebstrap mount util-linux systemd-container") {
		t.Errorf("got %v", err)
	}
}

func TestMissingToolsAreAnnouncedAndInstalledThoughASourceIsUnreachable(t *testing.T) {
	t.Setenv("LAB_CACHE", t.TempDir())
	tools := t.TempDir()
	t.Setenv("PATH", tools)
	for _, name := range []string{"apt-get", "ip", "mkfs.ext4", "mount", "nsenter", "unshare"} {
		script := "#!/bin/sh\n[ $1 != update ] && echo $* >" + tools + "/called\n"
		if err := writeFile(filepath.Join(tools, name), []byte(script)); err != nil {
			t.Fatal(err)
		}
	}
	var said strings.Builder
	if err := (&Lab{Progress: &said}).installTools(t.Context(), hostTools); err != nil {
		t.Fatal(err)
	}
	const want = " mmdebstrap systemd-container"
	if called, _ := os.ReadFile(filepath.Join(tools, "called")); !strings.Contains(string(called), "recommends"+want) || !strings.Contains(said.String(), want) {
		t.Errorf("it said %q, and ran apt-get %s", &said, called)
	}
}
