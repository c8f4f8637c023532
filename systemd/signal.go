package systemd

import "encoding/binary"

// parseSignal reports false for a signal that makes no Event.
func parseSignal(message []byte) (Event, bool) {
	d := decoder{data: message, order: byteOrder(message), pos: fixedHeaderSize - 4}
	var path, member []byte
	for end := fixedHeaderSize + int(d.uint32()); d.pos < end && !d.short; {
		field := d.take(8, 4) // its code, and a signature of one letter
		switch {
		case d.short:
		case field[0] == fieldPath:
			path = d.string()
		case field[0] == fieldMember:
			member = d.string()
		case field[2] == 'u':
			d.uint32()
		case field[2] == 'g':
			if length := d.take(1, 1); !d.short {
				d.take(1, int(length[0])+1)
			}
		default:
			d.string()
		}
	}
	d.take(8, 0)

	var e Event
	switch string(member) {
	case "PropertiesChanged":
		e.Kind, e.Unit = UnitChanged, unitOfPath(path)
		return e, e.Unit != ""
	case "JobNew", "JobRemoved":
		e.Kind, e.JobID = JobQueued, d.uint32()
		d.string() // the job's path
		e.Unit = string(d.string())
		if string(member) == "JobRemoved" {
			e.Kind, e.Result = JobFinished, JobResult(d.string())
		}
	case "Reloading":
		if begins := d.uint32() != 0; !begins {
			e.Kind = Reloaded
		}
	}
	return e, e.Kind != 0 && !d.short
}

// decoder reads D-Bus values. Past the end it sets short, and returns zeros.
type decoder struct {
	data  []byte
	order binary.ByteOrder
	pos   int
	short bool
}

func (d *decoder) take(alignment, size int) []byte {
	start := (d.pos + alignment - 1) &^ (alignment - 1)
	if d.short || size < 0 || size > len(d.data)-start {
		d.short = true
		return nil
	}
	d.pos = start + size
	return d.data[start:d.pos]
}

func (d *decoder) uint32() uint32 {
	if b := d.take(4, 4); !d.short {
		return d.order.Uint32(b)
	}
	return 0
}

func (d *decoder) string() []byte {
	s := d.take(1, int(d.uint32()))
	d.take(1, 1) // the NUL
	return s
}
