package host

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/policy"
)

const (
	// answerTime is how long a server gets, once, before its files are passed over.
	answerTime = 3 * time.Second
	// An answer vouches for a server for this long.
	answerLife = time.Second
)

var errHung = errors.New("its server does not answer")

// A server answers for the filesystems whose types start with these.
var servedFilesystems = []string{"fuse", "nfs", "cifs", "smb", "ceph", "9p", "afs", "lustre", "virtiofs"}

// server is behind one mount. A system call on its files cannot be given up on, so a spare goroutine tries it first.
type server struct {
	point, name string

	mu       sync.Mutex
	asked    time.Time
	answered time.Time
	answer   chan struct{}
}

func serversOf(root string, mounts []filetree.Mount, known map[filetree.Mount]*server) map[filetree.Mount]*server {
	servers := map[filetree.Mount]*server{}
	for _, mount := range mounts {
		isServed := slices.ContainsFunc(servedFilesystems, func(start string) bool { return strings.HasPrefix(mount.Type, start) })
		if servers[mount] = known[mount]; !isServed {
			delete(servers, mount)
		} else if known[mount] == nil {
			servers[mount] = &server{point: mount.Point, name: root + mount.Point}
		}
	}
	return servers
}

func (s *server) check() error {
	s.mu.Lock()
	if s.answer == nil && time.Since(s.answered) > answerLife {
		s.asked, s.answer = time.Now(), make(chan struct{})
		go s.ask()
	}
	answer, left := s.answer, answerTime-time.Since(s.asked)
	s.mu.Unlock()
	if answer == nil {
		return nil
	}
	select {
	case <-answer:
		return nil
	case <-time.After(left):
		return fmt.Errorf("%q is hung: %w", s.point, errHung)
	}
}

func (s *server) ask() {
	// This is never served from a cache. A refusal is an answer too.
	_ = unix.Statfs(s.name, new(unix.Statfs_t))
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.answer)
	s.answered, s.answer = time.Now(), nil
}

func (v *view) checkServers(path string) error {
	for _, s := range *v.servers.Load() {
		if _, within := filetree.Within(path, s.point); within {
			if err := s.check(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stalls returns the mount points that a view has needed and that do not answer, each with the time when it was asked.
func Stalls(files policy.View) map[string]time.Time {
	stalls := map[string]time.Time{}
	if v, ok := files.(*view); ok {
		for _, s := range *v.servers.Load() {
			s.mu.Lock()
			if s.answer != nil && time.Since(s.asked) >= answerTime {
				stalls[s.point] = s.asked
			}
			s.mu.Unlock()
		}
	}
	return stalls
}
