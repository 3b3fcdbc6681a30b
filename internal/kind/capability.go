package kind

import (
	"slices"
	"strings"
)

// CapabilityNames is indexed by the kernel's numbers.
var CapabilityNames = []string{
	"chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid", "setpcap", "linux_immutable",
	"net_bind_service", "net_broadcast", "net_admin", "net_raw", "ipc_lock", "ipc_owner", "sys_module", "sys_rawio", "sys_chroot",
	"sys_ptrace", "sys_pacct", "sys_admin", "sys_boot", "sys_nice", "sys_resource", "sys_time", "sys_tty_config", "mknod", "lease",
	"audit_write", "audit_control", "setfcap", "mac_override", "mac_admin", "syslog", "wake_alarm", "block_suspend", "audit_read",
	"perfmon", "bpf", "checkpoint_restore",
}

// CapabilityNumber takes a name in any case, with or without "CAP_". It gives -1 for an unknown one.
func CapabilityNumber(name string) int {
	return slices.Index(CapabilityNames, strings.TrimPrefix(strings.ToLower(name), "cap_"))
}
