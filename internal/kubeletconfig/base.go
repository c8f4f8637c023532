package kubeletconfig

import "path"

// Base is a node's base config: how it starts kubelet without the agent.
type Base struct {
	// Main is the file that --config names, or the zero File.
	Main File
	// DropIns are the *.conf files under --config-dir, in kubelet's order, and
	// without the agent's.
	DropIns []File
	// Args is the command line, with its variables expanded.
	Args []string
	// Version is kubelet's, such as "v1.34.3". If it is empty, the newest is assumed.
	Version string
}

// LoadBase returns the node's base config.
func LoadBase(base Base) (Config, error) {
	n, err := readNode(base)
	if err != nil {
		return Config{}, err
	}
	return n.config(nil, n.flags)
}

// node is a [Base] that has been read.
type node struct {
	minor int
	// main is the main file as written, with its paths made absolute.
	main object
	// stated is what the files say. files is the config that kubelet makes of them.
	stated, files object
	flags         []flagValue
}

func readNode(base Base) (node, error) {
	n := node{minor: minorOf(base.Version), main: filelessDefaults(minorOf(base.Version)), flags: readFlags(base.Args)}
	if base.Main.Path != "" || base.Main.Content != nil {
		var err error
		if n.main, err = readFile(base.Main); err != nil {
			return node{}, err
		}
		anchorPaths(n.main, path.Dir(base.Main.Path))
	}
	n.stated, n.files = n.main, defaulted(n.main, n.minor)
	if n.main["evictionHard"] == nil || n.main["mergeDefaultEvictionSettings"] == true {
		n.files = patched(object{"evictionHard": defaultThresholds(n.minor)}, n.files)
	}
	for _, file := range base.DropIns {
		dropIn, err := readFile(file)
		if err != nil {
			return node{}, err
		}
		n.stated, n.files = patched(n.stated, dropIn), patched(n.files, dropIn)
	}
	n.stated = pruned(n.stated)
	return n, nil
}

// config returns what kubelet runs with one more drop-in, and with those flags.
func (n node) config(dropIn object, flags []flagValue) (Config, error) {
	fields := defaulted(patched(n.files, dropIn), n.minor)
	for _, f := range flags {
		f.applyTo(fields)
	}
	return newConfig(pruned(fields))
}
