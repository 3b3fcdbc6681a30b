package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/lintel/lintel/internal/toolcache"
)

const agentPath = "/usr/sbin/guest-agent"

// buildImage makes the root disk from cached trees and what the options add.
func buildImage(arch architecture, disk string, kernel kernel, options Options) error {
	packages := options.Packages
	if options.Systemd {
		packages = append(slices.Clone(packages), "systemd")
	}
	base, err := baseTree(arch, packages)
	if err != nil {
		return err
	}
	root := disk + ".root"
	for _, tree := range []string{base, kernel.tree} {
		if tree == "" {
			continue
		}
		if err := toolcache.Run(exec.Command("cp", "-alT", tree, root)); err != nil {
			return err
		}
	}
	if err := addContents(arch, root, options); err != nil {
		return err
	}
	mke2fs, err := findTool("mke2fs")
	if err != nil {
		return err
	}
	return toolcache.Run(exec.Command(mke2fs, "-q", "-t", "ext4", "-b", "4096", "-O", "verity", "-N", "400000", "-J", "size=32",
		"-E", "lazy_itable_init=0,root_owner=0:0", "-d", root, disk, "4G"))
}

func addContents(arch architecture, root string, options Options) error {
	checkout, err := toolcache.Checkout()
	if err != nil {
		return err
	}
	// Building over the last build lets Go skip the link when nothing has changed.
	built := arch.binaries(checkout)
	lock, err := toolcache.Lock("build-" + toolcache.Key(built))
	if err != nil {
		return err
	}
	defer lock.Close()
	binaries := append([]string{"./internal/guest/agent"}, options.Binaries...)
	if err := toolcache.Build(checkout, arch.name, append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", built + "/"}, binaries...)...); err != nil {
		return err
	}
	if err := place(filepath.Join(built, "agent"), filepath.Join(root, agentPath)); err != nil {
		return err
	}
	for _, binary := range options.Binaries {
		name := filepath.Base(binary)
		if err := place(filepath.Join(built, name), filepath.Join(root, "usr/local/bin", name)); err != nil {
			return err
		}
	}
	for target, source := range options.Files {
		if !filepath.IsAbs(source) {
			source = filepath.Join(checkout, source)
		}
		if err := place(source, filepath.Join(root, target)); err != nil {
			return fmt.Errorf("add %s to the guest: %w", target, err)
		}
	}
	return nil
}

// place never writes into an existing file, which may be a hard link into the cache.
func place(source, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return toolcache.Run(exec.Command("cp", "-RHT", "--preserve=mode", "--remove-destination", source, target))
}
