package files

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// resolve follows an absolute path as the kernel does, as far as it exists. It
// calls visit with a directory's real path before it looks up an entry there.
// If the path leads to a directory, the last call is for that, with no entry.
func resolve(path string, visit func(dir string, info fs.FileInfo, entry string)) {
	dir, rest := "/", path
	for links := 0; links <= maxLinks; {
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() {
			return
		}
		var entry string
		entry, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		if entry == "." || entry == ".." {
			dir = filepath.Join(dir, entry)
			continue
		}
		visit(dir, info, entry)
		if entry == "" {
			return
		}
		next := filepath.Join(dir, entry)
		target, err := os.Readlink(next)
		if err != nil { // it is not a link
			dir = next
			continue
		}
		links++
		rest = target + "/" + rest
		if filepath.IsAbs(target) {
			dir = "/"
		}
	}
}
