package systemd

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// wire lies between the socket and the D-Bus library, and keeps signals from it.
//
// A direct connection has no match rules: it gets every property of every pod's
// scope and mounts, each time one changes. Decoding those would be nearly all
// of an idle client's work, so wire reads just the few fields that make an
// [Event]. It does so in the order of arrival: by the time a call returns, all
// that systemd signalled before its reply has been delivered.
type wire struct {
	conn    *net.UnixConn
	in      *bufio.Reader
	onEvent func(Event)

	begun   bool   // authentication is over, and messages have begun
	message []byte // the last one read
	unread  []byte // the part of it that the library has yet to take
}

func newWire(conn *net.UnixConn, onEvent func(Event)) *wire {
	return &wire{conn: conn, in: bufio.NewReaderSize(conn, 32<<10), onEvent: onEvent}
}

func (w *wire) Close() error { return w.conn.Close() }

func (w *wire) Write(p []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(callTimeout)); err != nil {
		return 0, err
	}
	n, err := w.conn.Write(p)
	if err == nil && !w.begun && string(p) == "BEGIN\r\n" {
		w.begun = true
		err = w.awaitRead()
	}
	return n, err
}

// awaitRead waits until systemd has read all that was written. If it takes in
// the last line of authentication and the first call together, it leaves the
// call in its buffer, unanswered until something else arrives.
func (w *wire) awaitRead() error {
	raw, err := w.conn.SyscallConn()
	if err != nil {
		return err
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		var queued int
		var ioctlErr error
		if err := raw.Control(func(fd uintptr) { queued, ioctlErr = unix.IoctlGetInt(int(fd), unix.TIOCOUTQ) }); err != nil {
			return err
		}
		if queued == 0 || ioctlErr != nil { // without the ioctl, the call's deadline is the remedy
			return nil
		}
		time.Sleep(pause)
	}
}

func (w *wire) Read(p []byte) (int, error) {
	if !w.begun {
		return w.in.Read(p)
	}
	for len(w.unread) == 0 {
		if err := w.readMessage(); err != nil {
			return 0, err
		}
		if w.message[1] != typeSignal {
			w.unread = w.message
		} else if event, ok := parseSignal(w.message); ok {
			w.onEvent(event)
		}
	}
	n := copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

// From the D-Bus specification's message format.
const (
	fixedHeaderSize = 16
	maxMessageSize  = 1 << 27
	typeSignal      = 4
	fieldPath       = 1
	fieldMember     = 3
)

func (w *wire) readMessage() error {
	header, err := w.in.Peek(fixedHeaderSize)
	if err != nil {
		return err
	}
	order := byteOrder(header)
	size := fixedHeaderSize + (uint64(order.Uint32(header[12:]))+7)&^7 + uint64(order.Uint32(header[4:]))
	if size > maxMessageSize {
		return fmt.Errorf("a message of %d bytes is beyond what D-Bus allows", size)
	}
	w.message = slices.Grow(w.message[:0], int(size))[:size]
	_, err = io.ReadFull(w.in, w.message)
	return err
}

func byteOrder(message []byte) binary.ByteOrder {
	if message[0] == 'B' {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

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
