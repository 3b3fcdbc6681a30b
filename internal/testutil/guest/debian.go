package guest

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/testutil/guest/wire"
	"github.com/lintel/lintel/internal/testutil/toolcache"
)

const debianSuite = "trixie"

var debianPackages = []string{
	"systemd", "systemd-sysv", "libpam-systemd", "dbus", "dbus-user-session", "udev", "kmod", "procps", "iproute2", "busybox-static", "curl", "ca-certificates",
	"sudo", "openssh-server", "openssh-client", "cron", "logrotate", "nginx", "redis-server",
	"docker.io", "docker-cli", "docker-compose", "podman", "crun", "uidmap", "cloud-init", "e2fsprogs",
}

// agentUnit starts early and stops last, so that a test can watch the rest of a boot.
const agentUnit = `[Unit]
DefaultDependencies=no
IgnoreOnIsolate=yes

[Service]
ExecStartPre=-/usr/sbin/modprobe -qa virtio_pci virtio_console
ExecStart=` + agentPath + `
TasksMax=infinity
`

var debianFiles = map[string]string{
	wire.Marker:     "",
	"/etc/hostname": "guest\n",
	"/etc/hosts":    "127.0.0.1 localhost guest\n::1 localhost\n",
	"/etc/systemd/system/guest-agent.service":         agentUnit,
	"/etc/systemd/system/sysinit.target.d/guest.conf": "[Unit]\nWants=guest-agent.service\n",
	// An emulated machine on a busy host is slow.
	"/etc/systemd/system.conf.d/guest.conf": "[Manager]\nDefaultTimeoutStartSec=10min\nDefaultDeviceTimeoutSec=10min\n",
	// cloud-init runs only if a test removes the first, and then looks for no cloud. It finds the list only at a line's start.
	"/etc/cloud/cloud-init.disabled":        "",
	"/etc/cloud/cloud.cfg.d/zz-guest.cfg":   "datasource_list: [NoCloud]\nnetwork: {config: disabled}\n",
	"/var/lib/cloud/seed/nocloud/meta-data": "instance-id: guest\n",
	"/var/lib/cloud/seed/nocloud/user-data": "#cloud-config\n{}\n",
	// There is no network to bridge to.
	"/etc/docker/daemon.json": `{"bridge": "none", "iptables": false, "ip6tables": false}`,
}

// The engines start at their first use, through their sockets. No timer may start work in the middle of a test.
const debianSetUp = `chroot "$1" sh -ec '
	useradd --create-home --shell /bin/bash --groups sudo user
	systemctl disable docker.service containerd.service
	systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service getty.target netavark-dhcp-proxy.socket netavark-dhcp-proxy.service podman-auto-update.service
	: >/etc/resolv.conf; systemd-machine-id-setup; ldconfig; /usr/lib/systemd/systemd-update-done'`

// fakeroot lets an ordinary user keep the files' owners.
const tarToDisk = `mkdir root; tar -xpf root.tar --numeric-owner -C root; "$@"; chmod -R u+rwX root; rm -r root root.tar`

// debianDisk returns the cached disk of a Debian machine that also has these packages.
func debianDisk(arch architecture, more []string) (string, error) {
	source, err := arch.suite(debianSuite).Source()
	if err != nil {
		return "", err
	}
	packages := strings.Join(slices.Compact(slices.Sorted(slices.Values(slices.Concat(debianPackages, more)))), ",")
	dir, err := toolcache.Dir("debian-"+toolcache.Key(arch.name, debianSuite, packages, debianSetUp, tarToDisk), func(dir string) error {
		progress("installing Debian on a disk image, which takes a few minutes, once")
		install := tool("mmdebstrap", "--variant=apt", "--architectures="+arch.name, "--include="+packages,
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*", "--aptopt=Acquire::Retries 3",
			"--customize-hook="+debianSetUp, debianSuite, "root.tar", source)
		convert := tool("fakeroot", append([]string{"sh", "-ec", tarToDisk, "sh"}, makeFilesystem("root", "disk").Args...)...)
		for _, step := range []*exec.Cmd{install, convert} {
			step.Dir = dir
			if err := toolcache.Run(step); err != nil {
				return err
			}
		}
		return nil
	})
	return filepath.Join(dir, "disk"), err
}

// buildDebianImage copies the cached disk, and writes a tree of files over it.
func buildDebianImage(arch architecture, disk, additions string, packages []string) error {
	base, err := debianDisk(arch, packages)
	if err != nil {
		return err
	}
	if err := writeFiles(additions, debianFiles); err != nil {
		return err
	}
	if err := toolcache.Run(exec.Command("cp", "--sparse=always", "--reflink=auto", base, disk)); err != nil {
		return err
	}
	return addToDisk(disk, additions)
}

// addToDisk needs no privileges, and gives the files to root.
func addToDisk(disk, tree string) error {
	var directories, files []string
	err := filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if target := strings.TrimPrefix(path, tree); err == nil && !entry.IsDir() {
			files = append(files, target)
		} else if target != "" {
			directories = append(directories, target)
		}
		return err
	})
	if err != nil {
		return err
	}
	// debugfs spoils the filesystem if it is told to make what is there, so it is asked first.
	var questions, script strings.Builder
	for _, path := range slices.Concat(directories, files) {
		fmt.Fprintf(&questions, "imap \"%s\"\n", path)
	}
	complaints, err := debugfs(disk, questions.String())
	if err != nil {
		return err
	}
	missing := func(path string) bool { return strings.Contains("\n"+complaints, "\n"+path+": File not found") }
	for _, path := range directories {
		if missing(path) {
			fmt.Fprintf(&script, "mkdir \"%s\"\n", path)
		}
	}
	for _, path := range files {
		if !missing(path) {
			fmt.Fprintf(&script, "rm \"%s\"\n", path)
		}
		fmt.Fprintf(&script, "write \"%s\" \"%s\"\n", tree+path, path)
	}
	if complaints, err = debugfs(disk, script.String()); err == nil && complaints != "" {
		err = fmt.Errorf("add files to the disk: %s", complaints)
	}
	return err
}

// debugfs returns what went wrong in the script, which its exit status does not tell.
func debugfs(disk, script string) (complaints string, err error) {
	var stderr bytes.Buffer
	command := tool("debugfs", "-w", "-f", "-", disk)
	command.Env, command.Stdin, command.Stderr = append(os.Environ(), "LC_ALL=C"), strings.NewReader(script), &stderr
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("debugfs: %w\n%s", err, &stderr)
	}
	_, complaints, _ = strings.Cut(stderr.String(), "\n") // The first line is its version.
	return complaints, nil
}
