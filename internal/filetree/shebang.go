package filetree

import "strings"

// The kernel reads no more than this of a script's first line.
const shebangBytes = 256

// ReadShebang returns the rest of a first line that starts with "#!", or "" for a file that is no script, or that cannot be read.
func ReadShebang(files View, real string) string {
	start, _ := files.ReadStart(real, shebangBytes)
	line, isScript := strings.CutPrefix(string(start), "#!")
	if !isScript {
		return ""
	}
	line, _, _ = strings.Cut(line, "\n")
	return strings.Trim(line, " \t")
}

// SplitShebang splits a line as the kernel does: all that follows the interpreter is one argument.
func SplitShebang(line string) (interpreter string, args []string) {
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return line[:end], []string{strings.TrimLeft(line[end:], " \t")}
	}
	return line, nil
}
