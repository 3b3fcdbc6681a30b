package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/testutil/toolcache"
)

// modules load on demand, or with modprobe. The others are left out to keep images small.
var modules = []string{
	"virtio_pci", "virtio_console", "virtio_net", "overlay", "xfs", "btrfs", "loop", "fuse", "veth", "dummy", "tun",
	"bridge", "binfmt_misc", "sctp", "crc32c_generic", "crc32c_cryptoapi", "xxhash_generic", "blake2b_generic",
	"autofs4", "configfs", "smc", "rds", "vsock_loopback",
}

type kernel struct {
	image string
	// tree holds usr/lib/modules. It is empty for a kernel that has none.
	tree string
}

func (s series) cacheName(arch architecture) string {
	return fmt.Sprintf("linux-%s-%s-%s", s.name, arch.name, toolcache.Key(modules...))
}

func (s series) cached(arch architecture) bool { return toolcache.Has(s.cacheName(arch)) }

func findKernel(arch architecture, name string) (kernel, error) {
	s, known := findSeries(name)
	if !known {
		return ownKernel(name)
	}
	dir, err := toolcache.Dir(s.cacheName(arch), func(dir string) error { return unpackKernel(arch, s, dir) })
	if err != nil {
		return kernel{}, fmt.Errorf("get Linux %s from Debian (or set GUEST_KERNEL to a kernel image): %w", name, err)
	}
	return kernel{image: filepath.Join(dir, "vmlinuz"), tree: filepath.Join(dir, "tree")}, nil
}

// ownKernel takes the modules of ROOT/boot/vmlinuz-RELEASE from ROOT/lib/modules/RELEASE, if they are there.
func ownKernel(image string) (kernel, error) {
	status, err := os.Stat(image)
	if err != nil {
		return kernel{}, fmt.Errorf("a kernel is a series that Debian has, such as %s, or the absolute path of an image: %w", usual, err)
	}
	source := filepath.Join(filepath.Dir(image), "../lib/modules", strings.TrimPrefix(filepath.Base(image), "vmlinuz-"))
	if !hasModules(source) {
		return kernel{image: image}, nil
	}
	tree, err := toolcache.Dir("modules-"+toolcache.Key(append([]string{image, status.ModTime().String()}, modules...)...), func(dir string) error {
		return copyModules(source, dir)
	})
	return kernel{image: image, tree: tree}, err
}

func hasModules(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "kernel"))
	return err == nil
}

func unpackKernel(arch architecture, s series, dir string) error {
	suite := arch.suite(s.suite)
	packages, err := suite.KernelPackages(s.name)
	if err != nil {
		return err
	}
	progress("downloading and unpacking %s (it is not installed)", packages[0])
	unpacked, tree := filepath.Join(dir, "unpacked"), filepath.Join(dir, "tree")
	defer os.RemoveAll(unpacked)
	// Older packages use /lib, and newer ones /usr/lib.
	err = errors.Join(os.Mkdir(tree, 0o755), os.MkdirAll(filepath.Join(unpacked, "usr/lib"), 0o755), os.Symlink("usr/lib", filepath.Join(unpacked, "lib")))
	if err != nil {
		return err
	}
	if err := suite.Unpack(unpacked, packages...); err != nil {
		return err
	}
	release := strings.TrimPrefix(packages[0], "linux-image-")
	source := filepath.Join(unpacked, "usr/lib/modules", release)
	image := filepath.Join(source, "vmlinuz")
	if _, err := os.Stat(image); err != nil {
		image = filepath.Join(unpacked, "boot/vmlinuz-"+release)
	}
	if err := os.Rename(image, filepath.Join(dir, "vmlinuz")); err != nil || !hasModules(source) {
		return err
	}
	return copyModules(source, tree)
}

// copyModules copies the wanted modules and those they need, uncompressed: unpacking is slow in a guest.
func copyModules(source, tree string) error {
	release := filepath.Base(source)
	target := filepath.Join(tree, "usr/lib/modules", release)
	paths := map[string]string{}
	err := filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name, _, isModule := strings.Cut(entry.Name(), ".ko"); isModule {
			paths[strings.ReplaceAll(name, "-", "_")] = path
		} else if strings.HasPrefix(name, "modules.builtin") || name == "modules.order" {
			return place(path, filepath.Join(target, name))
		}
		return nil
	})
	if err != nil {
		return err
	}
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
	return toolcache.Run(tool("depmod", "-b", filepath.Join(tree, "usr"), release))
}
