package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
)

// Leases are renewed all the time, and say nothing of who changed what.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver"]}
  - {level: None, resources: [{group: coordination.k8s.io}]}
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
`

// Write is a request to change an object, as the API server saw it.
type Write struct {
	Time                                   time.Time
	User, UserAgent, Verb                  string
	Resource, Subresource, Namespace, Name string
	// Code is the HTTP status of the answer.
	Code int
}

func (l *Lab) auditFlags() ([]string, error) {
	if l.Options.NoAudit {
		return nil, nil
	}
	policy := l.path("audit-policy.yaml")
	flags := []string{"--audit-policy-file=" + policy, "--audit-log-path=" + l.path("audit.log"), "--audit-log-maxsize=100000"}
	return flags, os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

// Writes reads the API server's audit log from that moment on. A request is
// logged just after it has been answered.
func (l *Lab) Writes(since time.Time) ([]Write, error) {
	log, err := os.ReadFile(l.path("audit.log"))
	if err != nil {
		return nil, err
	}
	var writes []Write
	for line := range bytes.Lines(log) {
		var e struct {
			RequestReceivedTimestamp time.Time
			Verb, UserAgent          string
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
		}
		// A line is broken only while it is being written, or if the server was killed then.
		if json.Unmarshal(line, &e) == nil && !e.RequestReceivedTimestamp.Before(since) {
			o := e.ObjectRef
			writes = append(writes, Write{
				e.RequestReceivedTimestamp, e.User.Username, e.UserAgent, e.Verb,
				o.Resource, o.Subresource, o.Namespace, o.Name, e.ResponseStatus.Code,
			})
		}
	}
	return writes, nil
}
