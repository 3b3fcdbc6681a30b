package containers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/lintel/lintel/internal/host"
)

const (
	podmanPath        = "/usr/bin/podman"
	usualPodmanSocket = "/run/podman/podman.sock"
	systemPath        = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
)

// readPodmansRecord reads the storage's list of containers, which lies two directories above the bundle. It has no labels.
func (b bundle) readPodmansRecord() (Announcement, error) {
	dir := filepath.Dir(filepath.Dir(b.dir))
	for _, list := range []string{"containers.json", "volatile-containers.json"} {
		var stored []struct {
			ID, Image, Metadata string
			Names               []string
		}
		if err := b.readJSON(filepath.Join(dir, list), &stored); err != nil && !host.IsMissing(err) {
			return Announcement{}, err
		}
		for _, c := range stored {
			if c.ID != b.id || len(c.Names) == 0 {
				continue
			}
			var metadata struct {
				Image string `json:"image-name"`
			}
			err := json.Unmarshal([]byte(c.Metadata), &metadata)
			a := named(podman, b.id, c.Names[0], metadata.Image, nil)
			a.ImageAliases = spellings(a.Image, b.podmansDigests(strings.TrimSuffix(dir, "-containers")+"-images", c.Image)...)
			return a, err
		}
	}
	return Announcement{}, fmt.Errorf("the lists of containers in %s lack it", dir)
}

// podmansDigests has those of the image's manifest and of its list. It is empty for an image of another store.
func (b bundle) podmansDigests(dir, imageID string) (digests []string) {
	var images []struct {
		ID, Digest string
		Parts      map[string]string `json:"big-data-digests"`
	}
	_ = b.readJSON(filepath.Join(dir, "images.json"), &images)
	for _, image := range images {
		for part, digest := range image.Parts {
			if image.ID == imageID && strings.HasPrefix(part, "manifest") {
				digests = append(digests, digest, image.Digest)
			}
		}
	}
	return digests
}

// podmanLabels are in Podman's database alone, so they cost a call.
func (t *Tracker) podmanLabels(ctx context.Context, group cgroup, pid int) (map[string]string, error) {
	if t.options.HostRoot == "/" {
		return askPodmanForLabels(ctx, t.options.HostRoot, group.containerID(), pid, group.owner)
	}
	socket := sockets(t.options.PodmanSocket, usualPodmanSocket)
	if group.owner != 0 {
		socket = []string{fmt.Sprintf("/run/user/%d/podman/podman.sock", group.owner)}
	}
	if len(socket) == 0 || !t.options.exists(socket[0]) {
		return nil, errors.New("a sensor in a container needs podman.socket to learn labels")
	}
	return t.askSocketForLabels(ctx, socket[0], group.containerID())
}

// askPodmanForLabels uses "generate spec", the one command that gives them without taking the container's lock.
func askPodmanForLabels(ctx context.Context, hostRoot, id string, beneathConmon int, owner uint32) (map[string]string, error) {
	conmon, args := podmanAbove(beneathConmon)
	command := exec.CommandContext(ctx, args[0], append(args[1:], "generate", "spec", "--name=false", id)...)
	// A hook may be given no variables at all, and the sensor's are none of Podman's business.
	command.Env = []string{systemPath}
	if owner != 0 {
		// Its user chooses what this runs, so it is that user's in every way, down to the unit.
		dir, err := cgroupDirOf(hostRoot, conmon.PID)
		if err != nil {
			return nil, err
		}
		unit, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		defer unit.Close()
		status, err := conmon.NewStatus()
		if err != nil || status.UIDs[0] != uint64(owner) {
			return nil, errors.Join(err, errors.New("its conmon is another user's"))
		}
		command.Env, _ = conmon.Environ()
		// These would have it believe that it is in its user namespace already.
		command.Env = append(slices.DeleteFunc(command.Env, func(variable string) bool { return strings.HasPrefix(variable, "_") }), systemPath)
		command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: owner, Gid: uint32(status.GIDs[0])}, Setsid: true, UseCgroupFD: true, CgroupFD: int(unit.Fd()),
		}
	}
	var spec struct{ Labels map[string]string }
	if err := decodeOutput(command, &spec); err != nil {
		return nil, fmt.Errorf("podman generate spec, which needs Podman 4.3: %w", err)
	}
	return spec.Labels, nil
}

// podmanAbove returns the conmon above a process, and the Podman that started it, with the options that lead
// to its storage. conmon has them for cleaning up afterwards.
func podmanAbove(pid int) (conmon procfs.Proc, command []string) {
	for pid > 1 {
		stat, _ := host.Stat(pid)
		pid = stat.PPID
		conmon, _ = procfs.NewProc(pid)
		args, _ := conmon.CmdLine()
		command = nil
		for i := 1; i < len(args); i++ {
			if args[i-1] == "--exit-command" || args[i-1] == "--exit-command-arg" {
				command = append(command, args[i])
			}
		}
		if end := slices.Index(command, "cleanup") - 1; end > 0 {
			return conmon, command[:end]
		}
	}
	return conmon, []string{podmanPath}
}
