package sensor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// lsmFix gives the line for this machine's boot loader.
func lsmFix(active string) string {
	modules := slices.DeleteFunc(strings.Split(active, ","), func(name string) bool { return name == "" || name == "capability" || name == "bpf" })
	if active == "" {
		modules = []string{"landlock", "lockdown", "yama", "integrity", "apparmor", "selinux"}
	}
	argument := "lsm=" + strings.Join(append(modules, "bpf"), ",")
	// Process 1's root is the host's, also from a container.
	has := func(path string) bool {
		_, err := os.Stat(filepath.Join("/proc/1/root", path))
		return err == nil
	}
	switch {
	case has("/usr/sbin/grubby"):
		return fmt.Sprintf("run \"grubby --update-kernel=ALL --args=%s\" and reboot", argument)
	case has("/etc/default/grub"):
		update := "grub-mkconfig -o /boot/grub/grub.cfg"
		if has("/usr/sbin/update-grub") {
			update = "update-grub"
		} else if has("/boot/grub2") {
			update = "grub2-mkconfig -o /boot/grub2/grub.cfg"
		}
		return fmt.Sprintf("add the line GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\" to /etc/default/grub, run \"%s\" and reboot", argument, update)
	case has("/etc/kernel/cmdline"):
		return fmt.Sprintf("add %s to /etc/kernel/cmdline, reinstall the kernel with kernel-install and reboot", argument)
	case has("/boot/loader/entries"):
		return fmt.Sprintf("add the line \"options %s\" to this kernel's file in /boot/loader/entries and reboot", argument)
	}
	return fmt.Sprintf("add %s to the kernel's command line and reboot", argument)
}
