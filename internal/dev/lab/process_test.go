package lab

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestAProcessThatHasTakenOverARecordedPIDIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	live, stale := process(filepath.Join(dir, "live")), process(filepath.Join(dir, "stale"))
	if err := live.start(exec.Command("sleep", "600")); err != nil {
		t.Fatal(err)
	}
	earlier, _ := identify(live.pid())
	earlier.Started = "1"
	if err := errors.Join(writeJSON(string(stale)+".pid", earlier), stale.kill()); err != nil {
		t.Error(err)
	}
	if live.pid() == 0 {
		t.Error("a stale record has ended another process")
	}
	if err := live.kill(); err != nil || live.pid() != 0 {
		t.Errorf("its own record has not ended it: %v", err)
	}
}
