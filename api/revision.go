package api

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// RevisionKey is the one key in the data of a revision's ConfigMap.
const RevisionKey = "revision.json"

const revisionVersion = 1

// Revision is what a pool's configs set, and nothing more: it lies on top of
// each node's base config. The zero Revision is the empty one, which means the
// node's base config.
type Revision struct {
	// KubeletConfig is a JSON object with some of KubeletConfiguration's
	// fields. A TLS profile has been expanded into its fields.
	KubeletConfig json.RawMessage `json:"kubeletConfig,omitempty"`
	// LogLevel is kubelet's --v.
	LogLevel *int32 `json:"logLevel,omitempty"`
	// AutoSizingReserved has each node compute whichever of its cpu and memory
	// reservations KubeletConfig does not set.
	AutoSizingReserved bool `json:"autoSizingReserved,omitempty"`
}

type storedRevision struct {
	Version int `json:"version"`
	Revision
}

// Encode returns the name and the content of the revision's ConfigMap. Equal revisions
// have equal content, however their JSON was ordered or spaced, and
// the name ends in the content's hash.
func (r Revision) Encode(pool string) (name, content string, err error) {
	r.KubeletConfig, err = canonicalObject(r.KubeletConfig)
	if err != nil {
		return "", "", fmt.Errorf("encoding a revision of pool %s: kubeletConfig: %w", pool, err)
	}
	data, err := json.Marshal(storedRevision{Version: revisionVersion, Revision: r})
	if err != nil {
		return "", "", fmt.Errorf("encoding a revision of pool %s: %w", pool, err)
	}
	return nameFor(pool, string(data)), string(data), nil
}

// DecodeRevision reads the content of the ConfigMap with that name. It refuses
// content that does not match the name's hash, and a format or field that
// this release does not know: half a revision must never be applied.
func DecodeRevision(name, content string) (Revision, error) {
	if !strings.HasSuffix(name, "-"+hash(content)) {
		return Revision{}, fmt.Errorf("revision %s does not match the hash in its name", name)
	}
	var stored storedRevision
	decoder := json.NewDecoder(strings.NewReader(content))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&stored)
	if stored.Version > revisionVersion {
		return Revision{}, fmt.Errorf("revision %s has format version %d, and this release reads %d: upgrade it",
			name, stored.Version, revisionVersion)
	}
	if err == nil && stored.Version < 1 {
		err = errors.New("it has no format version")
	}
	if err == nil {
		stored.KubeletConfig, err = canonicalObject(stored.KubeletConfig)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("reading revision %s: %w", name, err)
	}
	return stored.Revision, nil
}

// IsEmpty reports whether the revision sets nothing.
func (r Revision) IsEmpty() bool {
	fields, err := canonicalObject(r.KubeletConfig)
	return err == nil && fields == nil && r.LogLevel == nil && !r.AutoSizingReserved
}

// emptyContent is what the empty revision encodes to.
const emptyContent = `{"version":1}`

// EmptyRevisionName names a pool's empty revision.
func EmptyRevisionName(pool string) string { return nameFor(pool, emptyContent) }

// IsEmptyRevisionName reports whether name is that of any pool's empty
// revision, whose content therefore needs no fetching.
func IsEmptyRevisionName(name string) bool { return strings.HasSuffix(name, "-"+emptyHash) }

var emptyHash = hash(emptyContent)

func nameFor(pool, content string) string { return "rendered-" + pool + "-" + hash(content) }

// hash is as long as the one in the names of OpenShift's rendered configs.
func hash(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:16])
}

// canonicalObject sorts the keys of a JSON object at every depth, and returns nil
// for one with no keys.
func canonicalObject(raw json.RawMessage) (json.RawMessage, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	var object map[string]any // any field of any kubelet, also of a newer one
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil || len(object) == 0 {
		return nil, err
	}
	return json.Marshal(object)
}
