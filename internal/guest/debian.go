package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/guest/wire"
	"github.com/lintel/lintel/internal/toolcache"
)

var baseFiles = map[string]string{
	wire.Marker:            "",
	"/etc/passwd":          "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
	"/etc/group":           "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
	"/etc/hosts":           "127.0.0.1 localhost guest\n::1 localhost\n",
	"/etc/machine-id":      "0123456789abcdef0123456789abcdef\n",
	"/etc/os-release":      "ID=debian\nVERSION_ID=12\nNAME=\"Lintel guest\"\n",
	"/var/lib/dpkg/status": "",
}

// baseLayout merges /usr, as Debian does.
const baseLayout = `
	umask 022
	mkdir -p usr/bin usr/sbin usr/lib usr/lib64 usr/local/bin proc sys dev run tmp root home mnt opt srv \
		var/tmp var/log var/lib/dpkg/info var/lib/dpkg/updates
	chmod 1777 tmp var/tmp
	ln -s usr/bin usr/sbin usr/lib usr/lib64 .
	ln -s /run var/run`

// unpackPackages has apt resolve the packages for a system with nothing on it.
const unpackPackages = `
	mkdir -p .debs/partial
	apt-get install --yes --download-only --no-install-recommends -o Debug::NoLocking=1 -o Dir::State::status=/dev/null \
		-o Dir::Cache::archives="$PWD/.debs" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "$@"
	for deb in .debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -xp --no-same-owner --keep-directory-symlink \
			--exclude=./usr/share/doc --exclude=./usr/share/man --exclude=./usr/share/locale
	done
	rm -r .debs`

const copyBusyBox = `
	if ldd "$(command -v busybox)" >/dev/null 2>&1; then echo "busybox must be static: install busybox-static"; exit 1; fi
	cp "$(command -v busybox)" usr/bin/busybox`

// linkBusyBox fills in only the commands that no package brought.
const linkBusyBox = `
	for name in $(busybox --list); do
		[ -e "usr/sbin/$name" ] || [ -e "usr/bin/$name" ] || [ -L "usr/bin/$name" ] || ln -s busybox "usr/bin/$name"
	done
	[ -L usr/sbin/modprobe ] || ln -s ../bin/busybox usr/sbin/modprobe`

// baseTree returns the cached root filesystem that holds these Debian packages.
func baseTree(arch architecture, packages []string) (string, error) {
	if !arch.native() {
		packages = append(slices.Clone(packages), "busybox-static")
	}
	packages = slices.Compact(slices.Sorted(slices.Values(packages)))
	steps := []string{baseLayout}
	if len(packages) > 0 {
		steps = append(steps, unpackPackages)
	}
	if arch.native() {
		steps = append(steps, copyBusyBox)
	}
	script := strings.Join(append(steps, linkBusyBox), "\n")
	key := toolcache.Key(arch.name, script, fmt.Sprint(baseFiles), fmt.Sprint(packages))
	return toolcache.Dir("root-"+key, func(dir string) error {
		if len(packages) > 0 {
			progress("downloading and unpacking %s (they are not installed)", strings.Join(packages, ", "))
		}
		command, err := arch.aptCommand("sh", append([]string{"-ec", script, "sh"}, packages...)...)
		if err != nil {
			return err
		}
		command.Dir = dir
		if err := toolcache.Run(command); err != nil {
			return err
		}
		for path, content := range baseFiles {
			if err := writeFile(filepath.Join(dir, path), []byte(content)); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
