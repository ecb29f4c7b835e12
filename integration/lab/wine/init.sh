#!/bin/sh
# The first process of a machine's namespaces. When it ends, the kernel ends
# every Windows program and drops these mounts.
set -eu
root=$1 prefix=$2 goroot=$3

mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmp "$root/tmp"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
mount --bind "$prefix" "$root$WINEPREFIX"
mount --bind -o ro "$goroot" "$root$WINEPREFIX/drive_c/Program Files/Go"

# The shell stays, because Wine's processes leave orphans that someone must reap.
exec chroot "$root" sh -c '/usr/lib/wine/wineserver64 --foreground --persistent & wait'
