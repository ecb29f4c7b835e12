# shellcheck shell=sh disable=SC2154,SC2012,SC2015
# The functions with which a node that has no perl applies a sync's edits. $task, $stage and $draft_name are given.
#
# A shell cannot change its root and go on running the node's programs. So each folder and file is opened first, and
# is used only if the kernel says that it lies on the container's mount. From then on it is reached through the working
# folder or the open descriptor, which the container cannot redirect. A name in the working folder is given only to
# programs that write through no link: rm, rmdir, mkdir, mktemp, ln -T, chown -h and mv -T within the folder.
# `rm -r`, `cp` and `>` would, even under `set -C`.

read -r mount_id _ _ _ root _ <<END
$(grep -m1 "/$task " /proc/self/mountinfo)
END
[ -n "$root" ] || { echo "its files are not mounted" >&2; exit 1; }

# is_inside tests descriptor 3.
is_inside() {
	while read -r key value; do
		[ "$key" != mnt_id: ] || break
	done </proc/self/fdinfo/3
	[ "$value" = "$mount_id" ]
}
opened=/proc/self/fd/3

enter() {
	cd -P "$1" && is_inside 3<. && return
	echo "${1#"$root"} is missing, or is a link that leads out of the container" >&2
	return 1
}

is_folder() { [ -d "./$1" ] && [ ! -L "./$1" ]; }

# An edit is a function below, after `at FOLDER`. It takes a name, an owner, a mode, and a staged file or a target.
at() { enter "$root$1"; }
is_missing() { [ ! -e "$root$1" ]; }

remove() {
	is_folder "$1" || { rm -f "./$1"; return; }
	(
		enter "./$1" || exit
		rm -f ./* ./.[!.]* ./..?* 2>/dev/null # One call takes all but the folders.
		for each in * .[!.]* ..?*; do
			[ ! -e "./$each" ] && [ ! -L "./$each" ] || remove "$each" || exit
		done
	) && rmdir "./$1"
}

put_folder() {
	is_folder "$1" || { rm -f "./$1" && mkdir "./$1"; } || return
	enter "./$1" && chown "$2" . && chmod "$3" .
}

# Busybox's mv refuses to replace a link to a folder.
move_into_place() {
	[ ! -d "./$2" ] || remove "$2" || return
	mv -fT "$1" "./$2"
}

put_link() {
	draft=./$draft_name
	rm -f "$draft" && ln -sT -- "$4" "$draft" && chown -h "$2" "$draft" && move_into_place "$draft" "$1"
}

# fill writes to descriptor 3, unless the container has put a link or a device in the file's place.
fill() {
	is_inside && [ -f $opened ] || { echo "$1 was replaced while it was being written" >&2; return 1; }
	dd if="$stage/$4" of=$opened bs=1024k 2>/dev/null || { echo "$1 cannot be written" >&2; return 1; }
	chown "$2" $opened && chmod "$3" $opened && touch -c -r "$stage/$4" $opened
}

put_file() {
	draft=$(mktemp "./$draft_name.XXXXXX") && fill "$@" 3<"$draft" && move_into_place "$draft" "$1"
}

# A file with hard links is replaced, so that its other names keep their content.
has_one_name() {
	ls -Lln "./$1" | { read -r _ names _ && [ "$names" = 1 ]; }
}

overwrite() {
	[ -f "./$1" ] && [ ! -L "./$1" ] || { put_file "$@"; return; }
	has_one_name "$1" && fill "$@" 2>/dev/null 3<"./$1" || { put_file "$@" && echo replaced; }
}
