// Package files changes a node's files so that a power cut leaves each completely
// old or completely new, reads and writes systemd's environment files, and watches
// paths for changes. It also locks files, and copies their SELinux labels.
//
// It is for Unix systems, and imports nothing else of this module.
package files
