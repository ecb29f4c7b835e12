#!/bin/sh
# `step start CACHE...` runs before a RUN's own script, and prints the commands that give it these caches.
# `step end STATUS CACHE...` runs after it. Whatever is missing in the image, the step goes on without that cache.
# The functions of table.tmpl come first.
# shellcheck disable=SC2317,SC2329 # Functions are called by their names in variables.

has_usual_home || exit 0
kept=/dev/devload/cache/$(id -u)
lists=/dev/shm/devload
mkdir -p "$kept" "$lists" 2>/dev/null || exit 0

# Each restore unpacks every archive, so the archives of a folder start anew past this number.
most_archives=40

# each_folder ACTION CACHE calls the action for each folder of a cache of downloads.
each_folder() {
	action=$1 name=$2
	for tool in find grep sed sort tar uniq; do
		command -v "$tool" >/dev/null || return 0
	done
	with_folders act_on "$name"
}

act_on() {
	for folder; do
		archives=$kept/$name.$# before=$lists/$name.$#
		shift
		"$action" || return
	done
}

list_files() { if [ -d "$folder" ]; then (cd "$folder" && find . ! -type d); fi; }

# without FILE passes the lines that the file lacks. Not every image has comm.
without() { LC_ALL=C sort - "$1" "$1" | LC_ALL=C uniq -u; }

# An archive holds what one earlier step has fetched. A mark in the folder says that this layer has it already.
restore() {
	list_files >"$before"
	# BusyBox's tar compares each file with each that is there already.
	[ -z "$(sed -n 5000p "$before")" ] || tar --version 2>&1 | grep -q GNU || return 0
	is_changed=
	for archive in "$archives"/*.tar; do
		mark=$folder/.devload-${archive##*/}
		if [ ! -f "$archive" ] || [ -e "$mark" ] || ! mkdir -p "$folder" 2>/dev/null || [ ! -w "$folder" ]; then
			continue
		fi
		tar -xf "$archive" -C "$folder" -X "$before" || return
		touch "$mark"
		is_changed=1
	done
	[ -z "$is_changed" ] || list_files >"$before"
}

save() (
	[ -f "$before" ] || exit 0
	cd "$folder" || exit 0
	list_files | without "$before" >"$lists/added"
	[ -s "$lists/added" ] || exit 0
	filter <"$lists/added" >"$lists/fetched"
	[ -s "$lists/fetched" ] || exit 0
	set -- "$archives"/*
	[ $# -lt "$most_archives" ] || rm -rf "$archives"
	# An archive gets its name only when it is whole.
	mkdir -p "$archives"
	draft=$(mktemp "$archives/XXXXXXXX") || exit 0
	tar -cf "$draft" -T "$lists/fetched" && mv "$draft" "$draft.tar" && : >".devload-${draft##*/}.tar"
	rm -f "$draft"
)

# in_folders_of reads files, and prints the added paths that lie in their folders.
in_folders_of() {
	sed 's|[^/]*$||' >"$lists/folders"
	[ -s "$lists/folders" ] && grep -Ff "$lists/folders" "$lists/added"
}

# Only a release from Maven Central never changes. Maven notes the ID of the repository that each file came from,
# and Central is the one that gave it its own plugins, under whatever name a mirror has.
from_central() {
	central=$(sed -n 's/.*\.pom>\(..*\)=$/\1/p' org/apache/maven/plugins/*/*/_remote.repositories | sed -n 1p)
	[ -n "$central" ] || return
	# A file that this step has installed over a release is noted with no repository.
	find . -name _remote.repositories -exec grep -l -e '>=$' {} + | in_folders_of >"$lists/installed"
	find . -name _remote.repositories -exec grep -lF -e ">$central=" {} + | in_folders_of |
		grep -vE -e '-SNAPSHOT/|\.lastUpdated$' | without "$lists/installed"
}

# Any other feed may give new files under an old version.
from_nuget_org() {
	grep -lE '"source": "https://[a-z.]*nuget\.org/' ./*/*/.nupkg.metadata | in_folders_of
}

# uv knows a wheel by its name and version, which only PyPI never gives to another file. A link leads to its files.
from_pypi() {
	[ "$UV_LINK_MODE" = copy ] || return
	{
		printf '%s\n' wheels-v*/pypi/
		find wheels-v*/pypi -type l -exec readlink {} ';' | sed 's|.*/\(archive-v\)|\1|; s|$|/|'
	} | in_folders_of
}

# pnpm notes what a package's build script has made, which depends on the system's libraries. It also links files into
# the project, and checks only their content when it takes them again.
as_published() {
	{
		find . \( -name '*.json' -o -name 'index.db*' \) -exec grep -l sideEffects {} +
		find . -type f \( ! -user "$(id -u)" -o ! -perm 644 ! \( -name '*-exec' -perm 755 \) \)
	} >"$lists/changed"
	without "$lists/changed" <"$lists/added" | grep -vE -e '/(tmp|projects|links)/|/file\+|/index\.db-'
}

# quick_java prints options that shorten the start of Java. A small project is built before the optimizing compiler has
# paid for itself. From release 19, Java can keep the classes that it has loaded, and checks them before each use.
quick_java() {
	[ -n "$(find . -xdev -name '*.java' -o -name '*.kt' -o -name '*.scala' | sed -n 200p)" ] ||
		echo -XX:TieredStopAtLevel=1
	if grep -qE '^JAVA_VERSION="(19|[2-9][0-9])' "$JAVA_HOME/release" 2>/dev/null; then
		echo "-XX:+AutoCreateSharedArchive -XX:SharedArchiveFile=$kept/java.jsa -Xlog:disable"
	fi
}

start() {
	for cache; do
		if ! each_folder restore "$cache" >&2; then
			echo "devload: the cache of $cache in /dev/devload is damaged" >&2
			echo "exit 1"
			return
		fi
		for shim in /dev/devload/"$cache"/*; do
			if [ -f "$shim" ] && command -v "${shim##*/}" >/dev/null; then
				echo "export PATH=${shim%/*}:\"\$PATH\";"
			fi
		done
		print_variable "$cache"
	done
	echo "trap '/dev/devload/step end \$? $*' EXIT"
}

# A step that has failed may have left a download half done.
end() {
	[ "$1" = 0 ] || return
	shift
	for cache; do
		each_folder save "$cache" >/dev/null 2>&1
	done
}

"$@"
exit 0
