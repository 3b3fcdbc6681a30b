package host

import (
	"encoding/binary"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/filetree"
)

const (
	// maxWatches bounds the inodes that the kernel keeps in memory for the watches' sake.
	maxWatches = 32768
	// maxUnread bounds the paths that wait for one subscriber.
	maxUnread = 16384
)

// notifier shares one inotify instance among a view's watches, since a user may have only about a hundred instances.
type notifier struct {
	fd int

	mu sync.Mutex
	// subscribers holds those of each watch descriptor.
	subscribers map[int32][]subscriber
	buffer      [4096]byte
}

// subscriber is one watch's interest in one directory. Under bind mounts a directory has several paths.
type subscriber struct {
	inbox *inbox
	dir   string
}

type inbox struct {
	appeared map[string]bool
	// room is how many more directories it may subscribe to.
	room int
}

func (i *inbox) put(name string) {
	if len(i.appeared) >= maxUnread {
		name = "/"
	}
	i.appeared[name] = true
}

// dirWatch gives up its directories when it is collected, as a compiled policy is never closed.
type dirWatch struct {
	view     *view
	notifier *notifier
	inbox    *inbox
}

// WatchDirs returns nil if the kernel has no inotify instance to spare.
func (v *view) WatchDirs() filetree.DirWatch {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.notifier == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil
		}
		v.notifier = &notifier{fd: fd, subscribers: map[int32][]subscriber{}}
		runtime.AddCleanup(v.notifier, func(fd int) { _ = unix.Close(fd) }, fd)
	}
	watch := &dirWatch{view: v, notifier: v.notifier, inbox: &inbox{appeared: map[string]bool{}, room: roomForWatches()}}
	runtime.AddCleanup(watch, v.notifier.unsubscribe, watch.inbox)
	return watch
}

// roomForWatches leaves half of the user's allowance to root's other programs, such as systemd.
func roomForWatches() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	allowance, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		const smallestDefault = 8192
		allowance = smallestDefault
	}
	return min(allowance/2, maxWatches)
}

func (w *dirWatch) Add(dir string) {
	if !w.hasRoom() || w.view.checkServers(dir) != nil {
		return
	}
	name, release := w.view.reach(dir)
	defer release()
	// The lock is not held here, since the lookup can hang on a server.
	descriptor, err := unix.InotifyAddWatch(w.notifier.fd, name, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if err == nil {
		w.notifier.subscribe(int32(descriptor), subscriber{w.inbox, dir})
	}
}

func (w *dirWatch) hasRoom() bool {
	w.notifier.mu.Lock()
	defer w.notifier.mu.Unlock()
	return w.inbox.room > 0
}

func (w *dirWatch) Appeared() map[string]bool {
	w.notifier.mu.Lock()
	defer w.notifier.mu.Unlock()
	w.notifier.readEvents()
	appeared := w.inbox.appeared
	w.inbox.appeared = map[string]bool{}
	return appeared
}

func (n *notifier) subscribe(descriptor int32, s subscriber) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Contains(n.subscribers[descriptor], s) {
		n.subscribers[descriptor] = append(n.subscribers[descriptor], s)
		s.inbox.room--
	}
}

func (n *notifier) unsubscribe(gone *inbox) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for descriptor, all := range n.subscribers {
		n.subscribers[descriptor] = slices.DeleteFunc(all, func(s subscriber) bool { return s.inbox == gone })
		if len(n.subscribers[descriptor]) == 0 {
			// This fails only if the kernel has already dropped the watch, with its directory.
			_, _ = unix.InotifyRmWatch(n.fd, uint32(descriptor))
			delete(n.subscribers, descriptor)
		}
	}
}

// readEvents takes only what is queued now, so that a busy directory cannot keep it reading.
func (n *notifier) readEvents() {
	queued, _ := unix.IoctlGetInt(n.fd, unix.TIOCINQ)
	for queued > 0 {
		size, err := unix.Read(n.fd, n.buffer[:])
		if err != nil {
			return
		}
		queued -= size
		for events := n.buffer[:size]; len(events) > 0; {
			var event unix.InotifyEvent
			header, _ := binary.Decode(events, binary.NativeEndian, &event) // The kernel returns only whole events.
			end := header + int(event.Len)
			n.deliver(event, unix.ByteSliceToString(events[header:end]))
			events = events[end:]
		}
	}
}

func (n *notifier) deliver(event unix.InotifyEvent, name string) {
	if event.Mask&unix.IN_Q_OVERFLOW != 0 {
		for _, all := range n.subscribers {
			for _, s := range all {
				s.inbox.put("/")
			}
		}
	}
	// An event with no name says that the watch has ended, and whatever is at its path now needs another.
	for _, s := range n.subscribers[event.Wd] {
		s.inbox.put(path.Join(s.dir, name))
	}
	if event.Mask&unix.IN_IGNORED != 0 {
		for _, s := range n.subscribers[event.Wd] {
			s.inbox.room++
		}
		delete(n.subscribers, event.Wd)
	}
}
