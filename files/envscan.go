package files

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	blanks   = " \t"
	lineEnds = "\n\r" // to systemd a CR ends a line by itself, so CRLF is two line ends
)

// envScanner reads the pieces of an environment file.
type envScanner struct {
	data     []byte
	pos      int
	cutShort bool // the data ended where more was due
}

func (s *envScanner) done() bool { return s.pos == len(s.data) }

func (s *envScanner) at(set string) bool {
	return !s.done() && strings.IndexByte(set, s.data[s.pos]) >= 0
}

func (s *envScanner) next() byte {
	s.pos++
	return s.data[s.pos-1]
}

// due reads a byte that the syntax calls for.
func (s *envScanner) due() (c byte, ok bool) {
	if s.done() {
		s.cutShort = true
		return 0, false
	}
	return s.next(), true
}

func (s *envScanner) skip(set string) {
	for s.at(set) {
		s.pos++
	}
}

func (s *envScanner) until(set string) []byte {
	start := s.pos
	for !s.done() && !s.at(set) {
		s.pos++
	}
	return s.data[start:s.pos]
}

func (s *envScanner) comment() {
	for s.until(`\` + lineEnds); s.at(`\`); s.until(`\` + lineEnds) {
		s.pos = min(s.pos+2, len(s.data))
	}
}

// value reads up to the end of the line. Quoted parts may follow each other,
// but once an unquoted part has begun, quotes are ordinary characters.
func (s *envScanner) value() string {
	var value []byte
	for s.skip(blanks); s.at(`'"`); s.skip(blanks) {
		if s.next() == '"' {
			value = s.doubleQuoted(value)
		} else {
			value = append(value, s.until(`'`)...)
			s.due()
		}
	}
	return string(s.unquoted(value))
}

func (s *envScanner) doubleQuoted(value []byte) []byte {
	for {
		value = append(value, s.until(`"\`)...)
		if c, _ := s.due(); c != '\\' {
			return value
		}
		switch c, ok := s.due(); {
		case !ok || c == '\n':
		case strings.IndexByte("\"\\`$", c) >= 0:
			value = append(value, c)
		default:
			value = append(value, '\\', c)
		}
	}
}

func (s *envScanner) unquoted(value []byte) []byte {
	for {
		text := string(s.until(`\` + lineEnds))
		if !s.at(`\`) {
			return append(value, strings.TrimRight(text, blanks)...)
		}
		value = append(value, text...)
		s.next()
		c, ok := s.due()
		switch {
		case !ok:
		case strings.IndexByte(lineEnds, c) < 0:
			value = append(value, c)
		case s.done():
			s.cutShort = true // a continuation with no next line
		}
	}
}

// assignment is one NAME=VALUE, which data[start:end] spells.
type assignment struct {
	name, value string
	start, end  int
	cutShort    bool // the file ended inside a quote or an escape
}

func scanEnv(data []byte) ([]assignment, error) {
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file holds a NUL byte")
	}
	var assignments []assignment
	s := envScanner{data: data}
	for s.skip(blanks + lineEnds); !s.done(); s.skip(blanks + lineEnds) {
		start := s.pos
		if first := s.next(); first == '#' || first == ';' {
			s.comment()
			continue
		}
		s.until("=" + lineEnds)
		name := strings.TrimRight(string(data[start:s.pos]), blanks)
		if s.done() || s.next() != '=' {
			continue
		}
		value := s.value()
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("line %d is not UTF-8", 1+bytes.Count(data[:start], []byte("\n")))
		}
		assignments = append(assignments, assignment{name, value, start, s.pos, s.cutShort})
	}
	return assignments, nil
}
