package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
)

// version has to stay for as long as a failed upgrade may put back an agent that sets
// a later one aside. New state goes in files of its own.
const version = 1

// envelope lets a reader tell a damaged record, and a later release's, from a valid one.
type envelope struct {
	state.Format
	SHA256 string          `json:"sha256"`
	Record json.RawMessage `json:"journal"`
}

// encode returns nil for the zero record, which is kept as no file. A record with only a level has
// a file too, since a level is read only beside one.
func encode(r txn.Record) ([]byte, error) {
	if reflect.ValueOf(r).IsZero() {
		return nil, nil
	}
	r, _, _ = r.SplitLevel()
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{Format: state.Format{Version: version}, SHA256: checksum(body), Record: body})
}

func decode(data []byte) (txn.Record, error) {
	var (
		e    envelope
		body bytes.Buffer
		r    txn.Record
	)
	if err := json.Unmarshal(data, &e); err != nil {
		return r, err
	}
	if err := e.Check(version); err != nil {
		return r, err
	}
	if err := json.Compact(&body, e.Record); err != nil || checksum(body.Bytes()) != e.SHA256 {
		return r, errors.New("it does not match its checksum")
	}
	if err := json.Unmarshal(body.Bytes(), &r); err != nil {
		return txn.Record{}, err
	}
	return r, nil
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
