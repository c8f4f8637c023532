package labtest

import (
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// Node is one of the lab's machines, bound to one test. If the test
// fails, the end of the node's journal is logged.
type Node struct {
	Name string
	// Raw has the node's layout and address, and the methods that return errors.
	Raw *lab.Node

	lab *Lab
}

// Node finds one of the nodes that the package's tests share.
func (l *Lab) Node(name string) *Node {
	l.t.Helper()
	raw, err := l.Raw.Node(name)
	l.must(err)
	return l.wrapNode(raw)
}

// AddNode returns a Ready node for this test alone, and destroys it afterwards.
func (l *Lab) AddNode(spec lab.NodeSpec) *Node {
	l.t.Helper()
	raw, err := l.Raw.AddNode(ctx, spec)
	l.must(err)
	l.t.Cleanup(func() {
		if l.t.Failed() && os.Getenv("LAB_KEEP") != "" {
			l.t.Logf("%s is kept", raw.Name)
			return
		}
		l.must(raw.Remove(ctx))
	})
	return l.wrapNode(raw)
}

func (l *Lab) wrapNode(raw *lab.Node) *Node {
	n := &Node{Name: raw.Name, Raw: raw, lab: l}
	began := time.Now()
	l.t.Cleanup(func() {
		if l.t.Failed() {
			l.t.Logf("the journal of %s:\n%s", n.Name, n.recentLog(began))
		}
	})
	return n
}

// recentLog returns what systemd and the agent have logged since then, and kubelet's
// last log lines. If it cannot read them, it returns the error's text.
func (n *Node) recentLog(since time.Time) string {
	out, err := n.Try(`show() { journalctl --quiet --no-hostname --output=short-precise --since="` + since.UTC().Format(time.DateTime) + ` UTC" "$@"; }
		show _PID=1 + _SYSTEMD_UNIT=kubelet-agent.service + SYSLOG_IDENTIFIER=kubelet-agent |
			grep -vE ': (Reached|Stopped) target [A-Za-z-]*\.target - [A-Z][a-z]* [A-Z]|systemd-|dbus|\.(mount|socket|slice)' | tail -n 80
		echo ...; show _SYSTEMD_UNIT=kubelet.service --lines=8 | cut -c -400`)
	if err != nil {
		return err.Error()
	}
	return out
}

// Try runs a script in the node with "sh -e", and returns its standard output,
// trimmed. An error wraps the exit status and quotes the standard error.
func (n *Node) Try(script string) (string, error) {
	out, err := lab.Output(n.Raw.Shell(ctx, script))
	return strings.TrimSpace(out), err
}

// Sh is [Node.Try] for a script that must succeed.
func (n *Node) Sh(script string) string {
	n.lab.t.Helper()
	out, err := n.Try(script)
	if err != nil {
		n.lab.t.Fatalf("on %s: %v\n%s", n.Name, err, out)
	}
	return out
}

// ReadFile returns a file's exact content.
func (n *Node) ReadFile(name string) string {
	n.lab.t.Helper()
	content, err := lab.Output(n.Raw.Command(ctx, "cat", name))
	n.lab.must(err)
	return content
}

// Exists reports whether the node has a file, directory or link of that name.
func (n *Node) Exists(name string) bool {
	n.lab.t.Helper()
	out, err := lab.Output(n.Raw.Command(ctx, "sh", "-c", `if [ -e "$0" ] || [ -L "$0" ]; then echo yes; fi`, name))
	n.lab.must(err)
	return out != ""
}

// WriteFile replaces a file in one step and with no sync, and makes its directory.
// The file is executable if it starts with "#!".
func (n *Node) WriteFile(name, content string) {
	n.lab.t.Helper()
	mode := "644"
	if strings.HasPrefix(content, "#!") {
		mode = "755"
	}
	n.put(name, mode, strings.NewReader(content))
}

// CopyFile puts a file of the host's on the node, executable.
func (n *Node) CopyFile(from, to string) {
	n.lab.t.Helper()
	f, err := os.Open(from)
	n.lab.must(err)
	defer f.Close()
	n.put(to, "755", f)
}

func (n *Node) put(name, mode string, content io.Reader) {
	n.lab.t.Helper()
	cmd := n.Raw.Command(ctx, "sh", "-ec", `mkdir -p "$1"; new=$(mktemp "$1/.labtest.XXXXXX"); cat >"$new"; chmod "$3" "$new"; mv -T "$new" "$2"`,
		"sh", path.Dir(name), name, mode)
	cmd.Stdin = content
	_, err := lab.Output(cmd)
	n.lab.must(err)
}

// Journal returns the messages that journalctl selects with args, such as "-b", "-u", "kubelet".
func (n *Node) Journal(args ...string) string {
	n.lab.t.Helper()
	out, err := lab.Output(n.Raw.Command(ctx, "journalctl", append([]string{"--quiet", "--output=cat"}, args...)...))
	n.lab.must(err)
	return out
}

// Property returns a property of a unit, such as ActiveState or InvocationID.
func (n *Node) Property(unit, property string) string {
	n.lab.t.Helper()
	out, err := lab.Output(n.Raw.Command(ctx, "systemctl", "show", "--value", "--property", property, unit))
	n.lab.must(err)
	return strings.TrimSpace(out)
}

// Has returns a check that a unit's property has that value.
func (n *Node) Has(unit, property, want string) func() error {
	return func() error {
		if got := n.Property(unit, property); got != want {
			return fmt.Errorf("%s of %s is %s, not %s", property, unit, got, want)
		}
		return nil
	}
}

// Boot starts a node that is off, and returns when its systemd answers. The
// scripts run in the node first, and can alter its disk as if while it was off.
func (n *Node) Boot(scripts ...string) {
	n.lab.t.Helper()
	n.lab.must(n.Raw.Boot(ctx, strings.Join(scripts, "\n")))
}

// PowerOff shuts the node down cleanly, or waits for a shutdown under way.
func (n *Node) PowerOff() {
	n.lab.t.Helper()
	n.lab.must(n.Raw.PowerOff(ctx))
}

// PowerCut ends the node at once. What it had not synced is lost.
func (n *Node) PowerCut() {
	n.lab.t.Helper()
	n.lab.must(n.Raw.PowerCut())
}

// Reboot is [Node.PowerOff] and [Node.Boot]. It does not wait for kubelet.
func (n *Node) Reboot() {
	n.lab.t.Helper()
	n.PowerOff()
	n.Boot()
}

// SetFault has one of [lab.FaultUnits] run a script whenever it starts.
func (n *Node) SetFault(unit string, fault lab.Fault) {
	n.lab.t.Helper()
	n.lab.must(n.Raw.SetFault(ctx, unit, fault))
}

// ClearFault undoes [Node.SetFault].
func (n *Node) ClearFault(unit string) {
	n.lab.t.Helper()
	n.lab.must(n.Raw.ClearFault(ctx, unit))
}

// FillDisk leaves no free block on the disk that holds /etc and /var, until
// [Node.FreeDisk]. It takes almost none of the host's space.
func (n *Node) FillDisk() {
	n.lab.t.Helper()
	// The file system keeps some blocks back from a large request, hence the ever smaller ones.
	n.Sh(`mkdir -p /var/filler; cd /var/filler; sync --file-system .
		for size in 1G 32M 1M 32K 4K; do
			while file=$(mktemp -p .) && fallocate --length $size "$file"; do :; done
		done 2>/dev/null
		! echo full >probe`)
}

// FreeDisk undoes [Node.FillDisk].
func (n *Node) FreeDisk() {
	n.lab.t.Helper()
	n.Sh("rm -rf /var/filler; sync --file-system /")
}

// RenewClientCert replaces kubelet's certificate the way its own rotation
// does, with a new file and a new link, and deletes the old one.
func (n *Node) RenewClientCert(validity lab.Validity) {
	n.lab.t.Helper()
	certificate, err := n.Raw.ClientCertificate(validity)
	n.lab.must(err)
	name := path.Join(path.Dir(lab.KubeletCertificate), "kubelet-client-"+time.Now().Format("2006-01-02-15-04-05.000")+".pem")
	n.put(name, "600", strings.NewReader(string(certificate)))
	n.Sh("link=" + lab.KubeletCertificate + `; old=$(readlink -f $link); ln -sf ` + name + ` $link; rm -f "$old"`)
}

// InstallAgent puts the freshly built agent on a node of a bare lab, running
// with these flags, and returns when it is ready. It may be called again.
func (n *Node) InstallAgent(flags ...string) {
	n.lab.t.Helper()
	const installer = "/var/tmp/kubelet-agent"
	again := n.Exists("/etc/kubelet-agent/env")
	n.WriteFile("/etc/kubelet-agent/env", "KUBELET_AGENT_ARGS="+strings.Join(flags, " ")+"\n")
	n.CopyFile(Program(n.lab.t, "kubelet-agent"), installer)
	n.Sh(installer + " install; rm " + installer + "; sync --file-system /")
	if again {
		n.Sh("systemctl restart kubelet-agent.service") // for the flags
	}
}

// MCOFiles returns the content of each file that the Machine Config Operator owns,
// in a lab with [lab.Options.OpenShift].
func (n *Node) MCOFiles() map[string]string {
	n.lab.t.Helper()
	names, err := lab.MCOFiles([]byte(n.ReadFile(lab.MCOCurrentConfig)))
	n.lab.must(err)
	content := map[string]string{}
	for _, name := range names {
		content[name] = n.ReadFile(name)
	}
	return content
}

// WaitJournal waits until the messages that args select contain text.
func (n *Node) WaitJournal(text string, args ...string) {
	n.lab.t.Helper()
	Eventually(n.lab.t, "the journal of "+n.Name, func() error {
		if !strings.Contains(n.Journal(args...), text) {
			return fmt.Errorf("journalctl %s does not say %q", strings.Join(args, " "), text)
		}
		return nil
	})
}

// Number is [Node.Sh] for a script that prints a whole number.
func (n *Node) Number(script string) int64 {
	n.lab.t.Helper()
	number, err := strconv.ParseInt(n.Sh(script), 10, 64)
	n.lab.must(err)
	return number
}
