package watch

import "golang.org/x/sys/unix"

// remoteKinds are the file systems that another machine or program may change, by their numbers in statfs.
var remoteKinds = map[uint32]string{
	unix.V9FS_MAGIC:       "9p", // WSL 2 has the drives of Windows on it.
	0x53464846:            "a drive of WSL",
	unix.NFS_SUPER_MAGIC:  "NFS",
	unix.SMB_SUPER_MAGIC:  "SMB",
	unix.SMB2_SUPER_MAGIC: "SMB",
	unix.CIFS_SUPER_MAGIC: "SMB",
	unix.FUSE_SUPER_MAGIC: "FUSE", // So are sshfs and virtiofs.
	unix.CEPH_SUPER_MAGIC: "Ceph",
	unix.AFS_FS_MAGIC:     "AFS",
	unix.AFS_SUPER_MAGIC:  "AFS",
	0x786f4256:            "vboxsf",
	0x7c7c6673:            "prl_fs",
	0x0bd00bd0:            "Lustre",
}

func remoteKind(folder string) string {
	var found unix.Statfs_t
	if unix.Statfs(folder, &found) != nil {
		return ""
	}
	return remoteKinds[uint32(found.Type)]
}

// openFilesLimit is zero, since inotify takes one descriptor in all.
func openFilesLimit() int { return 0 }
