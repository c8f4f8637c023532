package systemd

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

type headers map[dbus.HeaderField]any

func encode(kind dbus.Type, fields headers, body ...any) []byte {
	message := dbus.Message{Type: kind, Headers: map[dbus.HeaderField]dbus.Variant{}, Body: body}
	if len(body) > 0 {
		fields[dbus.FieldSignature] = dbus.SignatureOf(body...)
	}
	for field, value := range fields {
		message.Headers[field] = dbus.MakeVariant(value)
	}
	var data bytes.Buffer
	if err := message.EncodeTo(&data, binary.LittleEndian); err != nil {
		panic(err)
	}
	return data.Bytes()
}

func signal(path, member string, body ...any) []byte {
	return encode(dbus.TypeSignal, headers{
		dbus.FieldPath: dbus.ObjectPath(path), dbus.FieldInterface: managerIface, dbus.FieldMember: member, dbus.FieldSender: busName,
	}, body...)
}

// propertiesChanged is about as large as systemd's.
func propertiesChanged(unit string) []byte {
	changed := map[string]dbus.Variant{}
	for i := range 20 {
		changed[fmt.Sprint("InactiveExitTimestamp", i)] = dbus.MakeVariant(uint64(i))
	}
	return signal(unitPathPrefix+sdbus.PathBusEscape(unit), "PropertiesChanged", unitIface, changed, []string{})
}

func TestSignalsBecomeEvents(t *testing.T) {
	const odd = `1_net@br\x2dex.service`
	for _, c := range []struct {
		name    string
		message func() []byte
		want    Event
	}{
		{"a change", func() []byte { return propertiesChanged(odd) }, Event{Kind: UnitChanged, Unit: odd}},
		{"a new job", func() []byte { return signal(managerPath, "JobNew", uint32(9), jobPath(9), odd) }, Event{JobQueued, odd, 9, ""}},
		{"a job's end", func() []byte { return jobRemoved(9, odd, JobFailed) }, Event{JobFinished, odd, 9, JobFailed}},
		{"a job's change", func() []byte { return signal(string(jobPath(9)), "PropertiesChanged") }, Event{}},
		// Reading a unit that is not loaded causes this one, so it must cause no further read.
		{"a unit's loading", func() []byte { return signal(managerPath, "UnitNew", odd) }, Event{}},
	} {
		for range 20 { // the header's fields come in any order
			if got, ok := parseSignal(c.message()); ok != (c.want != Event{}) || ok && got != c.want {
				t.Fatalf("%s: got %+v, %v; want %+v", c.name, got, ok, c.want)
			}
		}
	}
}

func FuzzParseSignal(f *testing.F) {
	f.Add(jobRemoved(9, "a.service", JobDone))
	f.Add(propertiesChanged("a.mount"))
	f.Fuzz(func(t *testing.T, message []byte) {
		if len(message) < fixedHeaderSize {
			return
		}
		if event, ok := parseSignal(message); ok && event.Kind == 0 {
			t.Errorf("an event of no kind: %+v", event)
		}
	})
}

// BenchmarkSignalOfAPod compares what a pod's mount costs with what it would if it were decoded.
func BenchmarkSignalOfAPod(b *testing.B) {
	message := propertiesChanged(`var-lib-kubelet-pods-0f2c\x2d41-volumes-kubernetes.io\x7eprojected-token.mount`)
	b.Run("decoded", func(b *testing.B) {
		for b.Loop() {
			if _, err := dbus.DecodeMessage(bytes.NewReader(message)); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("skimmed", func(b *testing.B) {
		for b.Loop() {
			parseSignal(message)
		}
	})
}
