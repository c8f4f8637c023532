package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

const stdinName = "<stdin>"

// Load reads files, directories and, for "-", stdin. Of a directory it reads the
// .yaml, .yml and .json files in the order of their names. Whatever goes wrong
// is among the Set's findings; so is input that holds nothing to check.
func Load(paths []string, stdin io.Reader, o Options) Set {
	r := newReader(o)
	var names []string
	for _, path := range paths {
		if slices.Contains(names, displayName(path)) {
			continue
		}
		names = append(names, displayName(path))
		if path == "-" {
			r.readStream(stdinName, stdin)
		} else {
			r.readPath(path)
		}
	}
	return r.finish(strings.Join(names, ", "))
}

func displayName(path string) string {
	if path == "-" {
		return stdinName
	}
	return path
}

func (r *reader) readPath(path string) {
	f, err := os.Open(path)
	if err != nil {
		r.unreadable(path, err)
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		r.readDirectory(path)
		return
	}
	r.readStream(path, f)
}

func (r *reader) readDirectory(directory string) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		r.unreadable(directory, err)
	}
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."): // .git, and what editors leave behind
		case entry.IsDir() && r.options.Recursive:
			r.readDirectory(path)
		case entry.IsDir():
			r.hint, r.leftUnread = "-R reads subdirectories too", true
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			// Following a link to a directory could go round in circles, and a pipe could block forever.
			if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
				r.readPath(path)
			}
		}
	}
}

func (r *reader) readStream(name string, stream io.Reader) {
	switch data, err := io.ReadAll(io.LimitReader(stream, maxFileBytes+1)); {
	case err != nil:
		r.unreadable(name, err)
	case len(data) <= maxFileBytes:
		r.readFile(name, data)
	case !r.options.SkipUnrelated || mayMentionKnownKind(data, stream):
		r.file = name
		r.fail(faultf(kubeletconfig.CodeLimitExceeded, 0, "split it", "the file is larger than the limit of %d MiB", maxFileBytes>>20))
	}
}

// mayMentionKnownKind is [mentionsKnownKind] for a file that is too large to hold, of which part
// has been read. It returns false only if it has searched the file to its end.
func mayMentionKnownKind(part []byte, rest io.Reader) bool {
	const (
		maxParts = 8       // about 120 MiB: a stream may have no end
		overlap  = 1 << 20 // so that no object is seen only in halves
	)
	for range maxParts {
		if mentionsKnownKind(part) {
			return true
		}
		kept := copy(part, part[len(part)-overlap:])
		if n, err := io.ReadFull(rest, part[kept:]); err != nil {
			ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
			return !ended || mentionsKnownKind(part[:kept+n])
		}
	}
	return true
}

func (r *reader) unreadable(name string, err error) {
	var hint string
	if strings.Contains(name, "://") {
		hint = "URLs are not fetched: download it, or pipe it to -f -"
	}
	if pathError := new(fs.PathError); errors.As(err, &pathError) {
		err = pathError.Err
	}
	r.file = name
	r.fail(faultf(kubeletconfig.CodeFileUnreadable, 0, hint, "cannot be read: %v", err))
}

// Set is all that some files hold.
type Set struct {
	// Configs and Pools are in the order of the input, valid or not. Of several
	// with one name they have the last, which is the one that kubectl would leave.
	Configs []resource.Config
	Pools   []resource.Pool
	// Replaced has the configs that a later one of the same name replaces.
	Replaced []resource.Config
	// Findings has the problems of every file and every object.
	Findings resource.Findings
}
