package daemon

import (
	"go.uber.org/zap"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/state"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// holdVersion is all that the file holds, and is never read: that the file exists
// is the whole message, so not even a damaged one lets the agent loose on a node
// that an admin holds.
const holdVersion = 1

// hold follows the admin's hold annotation, and remembers it on disk for a boot
// on which the API server cannot be asked.
type hold struct {
	file state.File
	log  *zap.Logger

	held bool
	// unsaved says that the disk does not agree with held, and cannot be made to.
	unsaved bool
}

// check reports whether the node is held. While the Node cannot be read the
// file decides, so an admin who is cut off from the API can make or remove it.
func (h *hold) check(view cluster.View) bool {
	onDisk := (&host.Reader{FS: h.file.FS}).Exists(h.file.Path)
	held := onDisk
	switch {
	case view.Reachable && view.Node != nil:
		held = view.State.Held
	case h.unsaved:
		held = h.held
	}
	if held && !h.held {
		h.log.Warn("the node is under " + api.AnnotationHold + ": the agent only reports")
	} else if !held && h.held {
		h.log.Info("the hold is over")
	}
	h.held = held
	h.unsaved = held != onDisk && !h.save()
	return held
}

func (h *hold) save() bool {
	if h.file.ReadOnly {
		return false
	}
	var err error
	if h.held {
		err = state.Save(h.file, state.Format{Version: holdVersion})
	} else {
		err = h.file.Remove()
	}
	if err != nil && !h.unsaved {
		h.log.Error("the next boot will not know of this change to the hold", zap.Error(err))
	}
	return err == nil
}
