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
