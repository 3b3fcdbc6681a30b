package check

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

// mostFilesSearched bounds the search for hard links beneath one rule.
const mostFilesSearched = 200_000

// linkedFile is a file with several names, of which some have been found inside a rule.
type linkedFile struct {
	names    map[string]bool
	total    int
	position spec.Position
}

func (s subject) protectedPaths() []resolve.Path {
	return slices.DeleteFunc(slices.Clone(s.paths), func(path resolve.Path) bool {
		return path.Rule == nil
	})
}

func (s subject) escapingLinks() (warnings []policy.Problem) {
	byRule := map[*spec.Rule][]resolve.Path{}
	for _, path := range s.protectedPaths() {
		if path.Exists {
			byRule[path.Rule] = append(byRule[path.Rule], path)
		}
	}
	for _, rule := range s.policy.Rules {
		linked, incomplete := s.findLinkedFiles(byRule[rule])
		warnings = append(warnings, incomplete...)
		escaping := map[string]spec.Position{}
		for _, file := range linked {
			if len(file.names) < file.total {
				escaping[slices.Min(slices.Collect(maps.Keys(file.names)))] = file.position
			}
		}
		if len(escaping) == 0 {
			continue
		}
		example := slices.Min(slices.Collect(maps.Keys(escaping)))
		message := fmt.Sprintf("%q has a hard link outside the rule %q, and that name is not protected by it", example, rule.Name)
		if len(escaping) > 1 {
			message += fmt.Sprintf("; so have %d more files", len(escaping)-1)
		}
		warnings = append(warnings, policy.Problem{Position: escaping[example], Message: message,
			Fix: `find the other name with "find / -samefile FILE", and remove it or add it to the rule`})
	}
	return warnings
}

func (s subject) findLinkedFiles(paths []resolve.Path) (linked map[[2]uint64]*linkedFile, incomplete []policy.Problem) {
	linked = map[[2]uint64]*linkedFile{}
	searched := 0
	for _, path := range paths {
		skipped := ""
		_ = filepath.WalkDir(filepath.Join(s.root, path.Real), func(name string, entry fs.DirEntry, err error) error {
			if searched++; searched > mostFilesSearched {
				skipped = "the rule covers more than 200,000 files"
				return fs.SkipAll
			}
			var status unix.Stat_t
			if os.IsPermission(err) {
				skipped = "part of it cannot be read by this user"
			} else if err == nil && !entry.IsDir() && unix.Lstat(name, &status) == nil && status.Nlink > 1 {
				identity := [2]uint64{status.Dev, status.Ino}
				if linked[identity] == nil {
					linked[identity] = &linkedFile{map[string]bool{}, int(status.Nlink), path.Path.Position}
				}
				linked[identity].names[filepath.Join("/", strings.TrimPrefix(name, s.root))] = true
			}
			return nil
		})
		if skipped != "" {
			incomplete = append(incomplete, policy.Problem{Position: path.Path.Position,
				Message: fmt.Sprintf("%q was not fully searched for hard links, as %s", path.Real, skipped)})
		}
	}
	return linked, incomplete
}

var exportLine = regexp.MustCompile(`(?m)^[ \t]*(?:"(/[^"]*)"|(/\S*))`)

func (s subject) exportedFilesystems() (warnings []policy.Problem) {
	tables, _ := filepath.Glob(filepath.Join(s.root, "/etc/exports.d/*.exports"))
	exports := map[uint64]string{}
	for _, table := range append(tables, filepath.Join(s.root, "/etc/exports"), filepath.Join(s.root, "/var/lib/nfs/etab")) {
		text, _ := os.ReadFile(table) // most hosts have none
		for _, match := range exportLine.FindAllStringSubmatch(string(text), -1) {
			var status unix.Stat_t
			if directory := strings.ReplaceAll(match[1]+match[2], `\040`, " "); unix.Stat(filepath.Join(s.root, directory), &status) == nil {
				exports[status.Dev] = directory
			}
		}
	}
	for _, path := range s.protectedPaths() {
		var status unix.Stat_t
		existing := filepath.Join(s.root, path.Real)
		for unix.Stat(existing, &status) != nil && existing != "/" {
			existing = filepath.Dir(existing)
		}
		if export, exported := exports[status.Dev]; exported {
			warnings = append(warnings, policy.Problem{
				Position: path.Path.Position,
				Message: fmt.Sprintf("%q shares a filesystem with the NFS export %q; the NFS server opens files by handle, "+
					"and those whose path cannot be told are refused", path.Real, export),
				Fix: "keep protected files on a filesystem that is not exported",
			})
		}
	}
	return warnings
}
