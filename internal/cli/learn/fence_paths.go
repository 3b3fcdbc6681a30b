package learn

import (
	"maps"
	"os"
	"path"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/sensor"
)

var (
	// ofUsers and shared are directories whose entries belong to many, so each entry is a service's home of its own.
	ofUsers = []string{"/", "/home", "/home/*", "/root"}
	shared  = []string{
		"/dev", "/etc", "/etc/ssh", "/etc/ssl", "/etc/systemd", "/media", "/mnt", "/opt", "/run", "/run/lock", "/run/systemd", "/run/user", "/srv",
		"/var", "/var/cache", "/var/lib", "/var/lib/private", "/var/log", "/var/spool", "/var/www", "/home/*/.config", "/root/.config",
	}
	// In these, names cannot be told apart or are never the same twice.
	namedWhole = []string{"/proc", "/sys", "/tmp", "/var/tmp", "/dev/shm", "/dev/pts"}
)

func matchesAny(patterns []string, dir string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, dir)
		return matches
	})
}

func holdsUsersFiles(dir string) bool { return matchesAny(ofUsers, dir) }

func isShared(dir string) bool { return holdsUsersFiles(dir) || matchesAny(shared, dir) }

// homeOf returns the entry of a shared directory that a file is, or is beneath: /usr, /etc/hosts or /var/lib/redis.
func homeOf(file string) string {
	for !isShared(path.Dir(file)) {
		file = path.Dir(file)
	}
	return file
}

// nameableStart returns as much of a path as a policy can name exactly.
func nameableStart(file string, isCut bool) string {
	if file = path.Join("/", file); isCut {
		file = path.Dir(file)
	}
	for !nameable(file) {
		file = path.Dir(file)
	}
	return file
}

func isDirectory(event sensor.Event, file string) bool {
	info, err := os.Lstat(file)
	return event.FileOperation == "mkdir" || err == nil && info.IsDir()
}

func isWithin(file, dir string) bool {
	_, within := filetree.Within(file, dir)
	return within
}

func countWithin(fence map[string]string, dir string) (count int) {
	for item := range fence {
		if isWithin(item, dir) {
			count++
		}
	}
	return count
}

func isHeld(fence map[string]string, file string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(fence)), func(item string) bool { return isWithin(file, item) })
}

// widen adds a path in place of those beneath it, and reports whether the fence lacked it.
func widen(fence map[string]string, item, review string) bool {
	if isHeld(fence, item) {
		return false
	}
	maps.DeleteFunc(fence, func(other, _ string) bool { return isWithin(other, item) })
	fence[item] = review
	return true
}
