package manifest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

const byteOrderMark = "\ufeff"

// Joining files leaves their byte order marks at the start of a line.
var lineEndings = strings.NewReplacer(
	"\r\n"+byteOrderMark, "\n", "\n"+byteOrderMark, "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decode gives a file's text in UTF-8, with plain line feeds.
func decode(data []byte) (string, *fault) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) || bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return "", faultf(kubeletconfig.CodeInvalidEncoding, 0, "unpack it first", "the file is compressed")
	}
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", faultf(kubeletconfig.CodeInvalidEncoding, 0, "save it as UTF-8", "the file's encoding is broken: %v", err)
		}
	}
	s := lineEndings.Replace(strings.TrimLeft(string(data), byteOrderMark))
	line := 1
	for i, r := range s {
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)):
			return "", faultf(kubeletconfig.CodeInvalidEncoding, line, "save the file as UTF-8", "the byte 0x%02X is not UTF-8", s[i])
		case r == 0x1b:
			return "", faultf(kubeletconfig.CodeInvalidEncoding, line, "save the output again without colour", "the line holds a terminal's escape codes")
		case r < ' ' && r != '\t':
			return "", faultf(kubeletconfig.CodeInvalidEncoding, line, "remove it, if this is a text file at all", "the line holds the control character %U", r)
		}
	}
	return s, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by their byte order mark or, since
// a manifest opens with ASCII, by its zero bytes. It gives nil for UTF-8.
func wideEncoding(data []byte) encoding.Encoding {
	opens := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 4:
		return nil
	case opens("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case opens("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case opens("\xff\xfe"), data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case opens("\xfe\xff"), data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}
