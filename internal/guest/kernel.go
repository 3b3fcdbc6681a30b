package guest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/toolcache"
)

// kernelPackages lack only the architecture's name.
var kernelPackages = map[string]string{
	"6.1":  "linux-image-cloud-",
	"6.12": "linux-image-6.12-cloud-",
}

// modules load on demand, or with modprobe. The others are left out to keep images small.
var modules = []string{
	"virtio_pci", "virtio_console", "virtio_net", "overlay", "xfs", "btrfs", "loop", "fuse", "veth", "dummy", "tun",
	"bridge", "binfmt_misc", "sctp", "crc32c_generic", "xxhash_generic", "blake2b_generic", "autofs4",
}

// Kernels lists the kernels to test on: those that Lintel supports, or those in GUEST_KERNEL, separated by commas.
func Kernels() []string {
	if names := os.Getenv("GUEST_KERNEL"); names != "" {
		return strings.Split(names, ",")
	}
	// Start reports an unknown architecture.
	arch, _ := chosenArchitecture()
	return arch.kernels
}

type kernel struct {
	image string
	// tree holds usr/lib/modules. It is empty for a kernel that has none.
	tree string
}

func findKernel(arch architecture, name string) (kernel, error) {
	metapackage, known := kernelPackages[name]
	if !known {
		return ownKernel(name)
	}
	metapackage += arch.name
	dir, err := toolcache.Dir(metapackage+"-"+toolcache.Key(modules...), func(dir string) error {
		progress("downloading and unpacking %s (it is not installed)", metapackage)
		return unpackKernel(arch, metapackage, dir)
	})
	if err != nil {
		return kernel{}, fmt.Errorf("get Linux %s from Debian 12 (elsewhere, set GUEST_KERNEL to a kernel image): %w", name, err)
	}
	return kernel{image: filepath.Join(dir, "vmlinuz"), tree: filepath.Join(dir, "tree")}, nil
}

// ownKernel takes the modules of ROOT/boot/vmlinuz-RELEASE from ROOT/lib/modules/RELEASE, if they are there.
func ownKernel(image string) (kernel, error) {
	status, err := os.Stat(image)
	if err != nil {
		return kernel{}, fmt.Errorf("a kernel is 6.1, 6.12 or the absolute path of an image: %w", err)
	}
	source := filepath.Join(filepath.Dir(image), "../lib/modules", strings.TrimPrefix(filepath.Base(image), "vmlinuz-"))
	if found, _ := filepath.Glob(filepath.Join(source, "kernel")); found == nil {
		return kernel{image: image}, nil
	}
	tree, err := toolcache.Dir("modules-"+toolcache.Key(image, status.ModTime().String()), func(dir string) error {
		return copyModules(source, dir)
	})
	return kernel{image: image, tree: tree}, err
}

func unpackKernel(arch architecture, metapackage, dir string) error {
	query, err := arch.aptCommand("apt-cache", "depends", metapackage)
	if err != nil {
		return err
	}
	depends, err := query.Output()
	_, rest, found := strings.Cut(string(depends), "Depends: linux-image-")
	if !found {
		return fmt.Errorf(`apt does not know %s: run "make setup" (%v)`, metapackage, err) //nolint:errorlint // err may be nil.
	}
	release := strings.Fields(rest)[0]
	unpacked := filepath.Join(dir, "unpacked")
	download := exec.Command("sh", "-ec", `apt-get download "$0"; dpkg-deb -x ./*.deb unpacked; rm ./*.deb`, "linux-image-"+release)
	download.Dir, download.Env = dir, query.Env
	if err := toolcache.Run(download); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(unpacked, "boot/vmlinuz-"+release), filepath.Join(dir, "vmlinuz")); err != nil {
		return err
	}
	if err := copyModules(filepath.Join(unpacked, "lib/modules", release), filepath.Join(dir, "tree")); err != nil {
		return err
	}
	return os.RemoveAll(unpacked)
}

// copyModules copies the wanted modules and those they need, uncompressed: unpacking is slow in a guest.
func copyModules(source, tree string) error {
	paths := map[string]string{}
	err := filepath.WalkDir(source, func(path string, _ fs.DirEntry, err error) error {
		if name, _, isModule := strings.Cut(filepath.Base(path), ".ko"); isModule {
			paths[strings.ReplaceAll(name, "-", "_")] = path
		}
		return err
	})
	if err != nil {
		return err
	}
	release := filepath.Base(source)
	target := filepath.Join(tree, "usr/lib/modules", release)
	for wanted := slices.Clone(modules); len(wanted) > 0; wanted = wanted[1:] {
		name := strings.ReplaceAll(wanted[0], "-", "_")
		path, found := paths[name]
		if !found {
			continue
		}
		delete(paths, name)
		read := map[string]string{".ko": "cat", ".xz": "xzcat", ".zst": "zstdcat", ".gz": "zcat"}[filepath.Ext(path)]
		module, err := exec.Command(read, path).Output()
		if err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		if err := writeFile(filepath.Join(target, name+".ko"), module); err != nil {
			return err
		}
		_, depends, _ := strings.Cut(string(module), "\x00depends=")
		depends, _, _ = strings.Cut(depends, "\x00")
		wanted = append(wanted, strings.Split(depends, ",")...)
	}
	return toolcache.Run(exec.Command("busybox", "depmod", "-b", filepath.Join(tree, "usr"), release))
}
