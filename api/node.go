package api

import (
	"strconv"
	"strings"
)

// State sums up a node for people. Programs read [NodeState] instead.
type State string

// The states of a node.
const (
	StateDone     State = "Done"
	StateWorking  State = "Working"
	StateDegraded State = "Degraded"
)

// Disruption says how far the agent may disturb pods to apply a revision.
type Disruption string

const (
	// DisruptionAuto restarts kubelet, and drains first only when running pods
	// would be affected.
	DisruptionAuto Disruption = "auto"
	// DisruptionDrain drains before every restart.
	DisruptionDrain Disruption = "drain"
)

// Attempt is one try at one revision. An attempt that failed on a node is not
// made there again.
type Attempt struct {
	Revision string `json:"revision"`
	Number   int64  `json:"number"`
}

// String returns the form REVISION/NUMBER, or "" for the zero Attempt.
func (a Attempt) String() string {
	if a.Revision == "" {
		return ""
	}
	return a.Revision + "/" + strconv.FormatInt(a.Number, 10)
}

// newAttempt returns the zero Attempt for an impossible name, and counts a
// missing or malformed number as 0.
func newAttempt(revision, number string) Attempt {
	if revisionName(revision) == "" {
		return Attempt{}
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		n = 0
	}
	return Attempt{Revision: revision, Number: n}
}

// DrainRequest is one message of the drain handshake. The agent writes it to
// [AnnotationDesiredDrain]; the controller carries it out, and then copies it
// to [AnnotationLastAppliedDrain].
type DrainRequest string

const (
	drainPrefix   = "drain-"
	releasePrefix = "release-"
)

// Drain asks that the node be tainted and emptied for this attempt.
func (a Attempt) Drain() DrainRequest { return DrainRequest(drainPrefix + a.String()) }

// Release says that this attempt has ended, either way, so the taint may go.
func (a Attempt) Release() DrainRequest { return DrainRequest(releasePrefix + a.String()) }

// WantsDrain reports whether the request asks for a drain, and is not a release or empty.
func (d DrainRequest) WantsDrain() bool { return strings.HasPrefix(string(d), drainPrefix) }

// NodeState is what a Node's annotations say.
type NodeState struct {
	// Written by the controller.
	Desired          Attempt
	Disruption       Disruption
	LastAppliedDrain DrainRequest
	// Undo says that an undo asks for Desired.
	Undo bool

	// Written by the agent.
	Current      string
	BootID       string
	Failed       Attempt
	State        State
	Reason       Reason
	DesiredDrain DrainRequest
	// ReservationExceeded says that the node has outgrown its reservation of memory.
	ReservationExceeded bool

	// Written by an admin.
	Held bool
}

// ReadNodeState reads a Node's annotations. A node can write whatever it likes
// there, so a value that cannot be what it claims to be reads as absent.
func ReadNodeState(annotations map[string]string) NodeState {
	failedRevision, failedNumber, _ := strings.Cut(annotations[AnnotationFailedConfig], "/")
	s := NodeState{
		Desired:          newAttempt(annotations[AnnotationDesiredConfig], annotations[AnnotationAttempt]),
		Disruption:       DisruptionAuto,
		LastAppliedDrain: DrainRequest(token(annotations[AnnotationLastAppliedDrain])),
		Current:          revisionName(annotations[AnnotationCurrentConfig]),
		BootID:           token(annotations[AnnotationBootID]),
		Failed:           newAttempt(failedRevision, failedNumber),
		Reason:           ParseReason(annotations[AnnotationReason]),
		DesiredDrain:     DrainRequest(token(annotations[AnnotationDesiredDrain])),
	}
	if Disruption(annotations[AnnotationDisruption]) == DisruptionDrain {
		s.Disruption = DisruptionDrain
	}
	switch state := State(annotations[AnnotationState]); state {
	case StateDone, StateWorking, StateDegraded:
		s.State = state
	}
	s.Undo = s.Desired.Revision != "" && annotations[AnnotationUndo] == s.Desired.String()
	_, s.ReservationExceeded = annotations[AnnotationReservationExceeded]
	_, s.Held = annotations[AnnotationHold]
	return s
}

// HasAgent reports whether an agent has ever reported from the node.
func (s NodeState) HasAgent() bool { return s.BootID != "" }

// Updated reports whether the desired revision is in force in the boot that
// the Node's status shows (status.nodeInfo.bootID).
func (s NodeState) Updated(bootID string) bool {
	return s.Current != "" && s.Current == s.Desired.Revision && s.HasAgent() && s.BootID == bootID
}

// HasFailed reports whether the agent refused or rolled back the desired attempt.
func (s NodeState) HasFailed() bool { return s.Failed.Revision != "" && s.Failed == s.Desired }

// revisionName returns s if it could name a ConfigMap, and "" if not.
func revisionName(s string) string {
	if strings.HasPrefix(s, ".") || strings.Contains(s, "/") {
		return ""
	}
	return token(s)
}

// token returns s if it could be a name, an ID or a drain request, and "" if not.
func token(s string) string {
	const maxLength = 300 // an object's name, with a prefix and a number
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' && r != '/'
	}
	if len(s) > maxLength || strings.ContainsFunc(s, foreign) {
		return ""
	}
	return s
}
