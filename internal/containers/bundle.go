package containers

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/host"
)

var errNoBundle = errors.New("its parent is no runtime that Lintel knows")

// bundle is the directory from which a runtime starts a container. An engine keeps its own record of the container
// near it, and that can be read while the engine is too busy starting the container to answer.
type bundle struct {
	id, dir string
	// root is the root directory of whoever names the bundle so.
	root string
	// owner is the user of a rootless container, and has to own each file that is read for it.
	owner uint32
}

// bundleOf asks the parent of a container's first process: conmon, a shim of containerd, or the runtime itself.
func bundleOf(group cgroup, pid int) (bundle, error) {
	stat, err := host.Stat(pid)
	if err != nil {
		return bundle{}, err
	}
	parent, _ := procfs.NewProc(stat.PPID)
	args, err := parent.CmdLine()
	// Taken for one with no engine, the container would start with no name, and so with no rules.
	if ignoreMissing(err) != nil {
		return bundle{}, err
	}
	cwd, _ := parent.Cwd()
	b := bundle{id: group.containerID(), root: fmt.Sprintf("/proc/%d/root", stat.PPID), owner: group.owner}
	switch flag := slices.Index(args, "-b"); {
	case flag >= 0 && flag+1 < len(args) && filepath.IsAbs(args[flag+1]) && slices.Contains(args, b.id):
		b.dir = args[flag+1]
	case slices.Contains(args, "-namespace"):
		// One shim serves a whole pod, from the bundle of its sandbox, which may since have been deleted.
		b.dir = filepath.Join(filepath.Dir(cwd), b.id)
	case slices.Contains(args, b.id):
		b.dir = cwd
	default:
		return b, errNoBundle
	}
	return b, nil
}

func (b bundle) readJSON(path string, into any) error {
	const largest = 64 << 20
	handle, err := inRoot(b.root, path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(handle)
	var status unix.Stat_t
	if unix.Fstat(handle, &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG || status.Size > largest || b.owner != 0 && status.Uid != b.owner {
		return fmt.Errorf("%s is not a file that the container's engine would write", path)
	}
	data, err := os.ReadFile(fmt.Sprint("/proc/self/fd/", handle))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// describe returns what the bundle and the engine's record say of the container.
func (b bundle) describe(annotations map[string]string) (Announcement, error) {
	// Most of the file is a seccomp profile, and the container waits while it is decoded.
	var spec struct {
		Root        *specs.Root
		Annotations map[string]string
	}
	path := filepath.Join(b.dir, "config.json")
	if err := b.readJSON(path, &spec); err != nil {
		return Announcement{}, err
	}
	if spec.Root == nil {
		return Announcement{}, fmt.Errorf("%s names no root", path)
	}
	rootFS := spec.Root.Path
	if !filepath.IsAbs(rootFS) {
		rootFS = filepath.Join(b.dir, rootFS)
	}
	a := fromAnnotations(b.id, mergeLabels(annotations, spec.Annotations))
	var told Announcement
	var err error
	if a.Engine == podman {
		told, err = b.readPodmansRecord()
	} else if b.isDockers() {
		a.Engine = docker
		told, err = b.readDockersRecord(rootFS)
	}
	if err != nil {
		a.Unnamed = err.Error()
	} else if told.ID != "" {
		a = told.over(a)
	}
	a.RootFS = rootFS
	return a, nil
}
