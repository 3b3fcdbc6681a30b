package sensor

import (
	"github.com/lintel/lintel/internal/bpf"
)

// hookDeeds says what is being done to a file when each hook runs.
var hookDeeds = map[string]bpf.CDeed{
	"file_open": bpf.CDeedDEED_OPEN, "inode_create": bpf.CDeedDEED_CREATE, "inode_unlink": bpf.CDeedDEED_DELETE,
	"inode_rename": bpf.CDeedDEED_RENAME, "inode_link": bpf.CDeedDEED_LINK, "inode_symlink": bpf.CDeedDEED_SYMLINK,
	"inode_mkdir": bpf.CDeedDEED_MKDIR, "inode_mknod": bpf.CDeedDEED_MKNOD, "inode_rmdir": bpf.CDeedDEED_RMDIR,
	"inode_setattr": bpf.CDeedDEED_SETATTR, "inode_setxattr": bpf.CDeedDEED_SETXATTR, "inode_removexattr": bpf.CDeedDEED_REMOVEXATTR,
	"inode_set_acl": bpf.CDeedDEED_SETACL, "inode_remove_acl": bpf.CDeedDEED_SETACL,
	"file_ioctl": bpf.CDeedDEED_IOCTL, "file_ioctl_compat": bpf.CDeedDEED_IOCTL, "inode_file_setattr": bpf.CDeedDEED_IOCTL,
	"bprm_creds_for_exec": bpf.CDeedDEED_EXECUTE, "bprm_check_security": bpf.CDeedDEED_EXECUTE, "bprm_committed_creds": bpf.CDeedDEED_EXECUTE,
	"mmap_file": bpf.CDeedDEED_MAP, "file_mprotect": bpf.CDeedDEED_MAP,
	"sb_mount": bpf.CDeedDEED_MOUNT, "move_mount": bpf.CDeedDEED_MOUNT, "sb_pivotroot": bpf.CDeedDEED_MOUNT, "sb_umount": bpf.CDeedDEED_UNMOUNT,
	"unix_stream_connect": bpf.CDeedDEED_CONNECT, "unix_may_send": bpf.CDeedDEED_CONNECT,
	"kernel_read_file": bpf.CDeedDEED_LOAD,
}

var deedNames = []string{
	bpf.CDeedDEED_OPEN: "open", bpf.CDeedDEED_CREATE: "create", bpf.CDeedDEED_DELETE: "delete", bpf.CDeedDEED_RENAME: "rename",
	bpf.CDeedDEED_LINK: "link", bpf.CDeedDEED_SYMLINK: "symlink", bpf.CDeedDEED_MKDIR: "mkdir", bpf.CDeedDEED_MKNOD: "mknod",
	bpf.CDeedDEED_RMDIR: "rmdir", bpf.CDeedDEED_SETATTR: "setattr", bpf.CDeedDEED_SETXATTR: "setxattr",
	bpf.CDeedDEED_REMOVEXATTR: "removexattr", bpf.CDeedDEED_SETACL: "setacl", bpf.CDeedDEED_IOCTL: "ioctl",
	bpf.CDeedDEED_EXECUTE: "execute", bpf.CDeedDEED_MAP: "map", bpf.CDeedDEED_MOUNT: "mount", bpf.CDeedDEED_UNMOUNT: "unmount",
	bpf.CDeedDEED_CONNECT: "connect", bpf.CDeedDEED_LOAD: "load",
}

// The kernel's ATTR_ flags. A change of size or owner also sets those after it, so the first that is set names the call.
var attributeNames = []struct {
	flags uint32
	name  string
}{{1 << 3, "truncate"}, {1<<1 | 1<<2, "chown"}, {1 << 0, "chmod"}, {1<<4 | 1<<5, "utimes"}}

func fileOperation(header *bpf.CEvent) string {
	switch deed := bpf.CDeed(header.Deed); {
	case deed == bpf.CDeedDEED_OPEN && bpf.COperation(header.Operation) == bpf.COperationOP_RUN:
		return deedNames[bpf.CDeedDEED_EXECUTE]
	case deed == bpf.CDeedDEED_SETATTR:
		for _, attribute := range attributeNames {
			if header.Number&attribute.flags != 0 {
				return attribute.name
			}
		}
	}
	return at(deedNames, header.Deed)
}
