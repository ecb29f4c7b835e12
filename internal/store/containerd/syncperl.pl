# Applies a sync's edits to a container's files. It first makes those files its root folder, so the kernel keeps every
# link inside them, whatever the container does meanwhile. That root has none of the container's volumes, and no /proc.
#
# The lines are joined before they run, so a comment must have a line of its own. Loading a module would triple the
# time of a sync, so Linux's constants are spelled out.

my ($size, $task, $draft_name) = @ARGV;
my ($O_WRONLY, $O_CREAT, $O_EXCL, $O_NOCTTY, $O_NONBLOCK) = (01, 0100, 0200, 0400, 04000);
my ($F_SETLEASE, $F_WRLCK, $EAGAIN) = (1024, 1, 11);
my ($path, $content, $mode, $uid, $gid, $time);

# How often the whole sync may pause for readers, 5 ms at a time.
my $pauses_left = 40;

sub fail { die "$path: \L$!\n" }

sub is_folder { lstat($_[0]) && -d _ }

sub remove_tree {
	my ($at) = @_;
	lstat($at) or return;
	-d _ or return unlink($at) || fail();
	opendir(my $folder, $at) or fail();
	remove_tree("$at/$_") for grep { $_ ne "." && $_ ne ".." } readdir($folder);
	rmdir($at) or fail();
}

sub fill {
	my ($file) = @_;
	my $written = 0;
	$written += syswrite($file, $content, length $content, $written) || fail() while $written < length $content;
	truncate($file, $written) && chown($uid, $gid, $file) && chmod($mode, $file) or fail();
	utime($time, $time, $file) && close($file) or fail();
}

sub new_draft {
	my $draft = substr($path, 0, rindex($path, "/") + 1) . $draft_name;
	remove_tree($draft);
	return $draft;
}

sub move_into_place {
	remove_tree($path) if is_folder($path);
	rename($_[0], $path) or fail();
}

sub remove { remove_tree($path) }

sub put_folder {
	is_folder($path) or do { remove_tree($path); mkdir($path, 0700) } or fail();
	chown($uid, $gid, $path) && chmod($mode, $path) or fail();
}

sub put_link {
	my $draft = new_draft();
	symlink($content, $draft) && POSIX::lchown($uid, $gid, $draft) or fail();
	move_into_place($draft);
}

sub put_file {
	my $draft = new_draft();
	sysopen(my $file, $draft, $O_WRONLY | $O_CREAT | $O_EXCL, 0600) or fail();
	fill($file);
	move_into_place($draft);
}

# The kernel grants a lease only while nobody else has the file open, and holds new readers back until it is closed.
# So no reader sees half of it. A file system without leases gets the write all the same.
sub has_to_itself {
	until (fcntl($_[0], $F_SETLEASE, $F_WRLCK) || $! != $EAGAIN) {
		$pauses_left-- > 0 or return 0;
		select(undef, undef, undef, 0.005);
	}
	return 1;
}

# The open file is tested again, since the container may have put a device there, which no root folder confines.
# A file with hard links is replaced, so that its other names keep their content.
sub overwrite {
	lstat($path) && -f _ or return put_file();
	my $file;
	(stat _)[3] == 1 && sysopen($file, $path, $O_WRONLY | $O_NOCTTY | $O_NONBLOCK) && -f $file && has_to_itself($file)
		and return fill($file);
	put_file();
	print "replaced\n";
}

my $input = "";
sysread(STDIN, $input, $size - length $input, length $input) or exit 1 while length $input < $size;
my @fields = unpack("(N/a*)*", $input);

open(my $mounts, "<", "/proc/self/mountinfo") or die "read the node's mounts: \L$!\n";
my ($root) = grep { m{/\Q$task\E$} } map { (split)[4] } <$mounts>;
$root or die "its files are not mounted\n";

# Nothing may be loaded once the root has changed, since it would be the container's code.
require POSIX if grep { $_ eq "put_link" } @fields;
@INC = ();
chroot($root) && chdir("/") or die "enter its files: \L$!\n";

# A reader that waits for a lease sends this signal.
$SIG{IO} = "IGNORE";
while (@fields) {
	(my $action, $path, $content, $mode, $uid, $gid, $time) = splice(@fields, 0, 7);
	&$action();
}
