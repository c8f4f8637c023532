package report

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"
)

func TestEveryJournalLineCarriesItsPriority(t *testing.T) {
	var out strings.Builder
	log := NewLogger(&out, true, zap.InfoLevel).With(zap.String("unit", "a.service"))
	log.Debug("not shown")
	log.Info("started")
	log.Warn("it said:\n<0>no route")
	log.Error("giving up", zap.Error(errors.New("disk full")))
	want := "<6>started unit=a.service\n" +
		"<4>it said:\n<4><0>no route unit=a.service\n" +
		"<3>giving up: disk full unit=a.service\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}
