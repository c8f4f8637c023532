package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// NewLogger logs plain sentences to w. With toJournal, each line opens with the
// mark from which journald takes its priority.
func NewLogger(w io.Writer, toJournal bool, level zapcore.Level) *zap.Logger {
	return zap.New(lineCore{Level: level, out: zapcore.Lock(zapcore.AddSync(w)), toJournal: toJournal})
}

// lineCore leaves out the time and the program's name: the journal has both.
type lineCore struct {
	zapcore.Level
	out       io.Writer
	toJournal bool
	fields    []zapcore.Field
}

func (c lineCore) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c lineCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c lineCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(values)
	}
	text := entry.Message
	if err, ok := values.Fields["error"]; ok {
		text += fmt.Sprint(": ", err)
		delete(values.Fields, "error")
	}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		text += fmt.Sprintf(" %s=%v", key, values.Fields[key])
	}

	// Every line is marked, or a quoted log line could choose its own priority.
	var mark string
	if c.toJournal {
		mark = fmt.Sprintf("<%d>", priority(entry.Level))
	}
	_, err := io.WriteString(c.out, mark+strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+mark)+"\n")
	return err
}

func (lineCore) Sync() error { return nil }

func priority(level zapcore.Level) journal.Priority {
	switch level {
	case zap.DebugLevel:
		return journal.PriDebug
	case zap.InfoLevel:
		return journal.PriInfo
	case zap.WarnLevel:
		return journal.PriWarning
	default:
		return journal.PriErr
	}
}
