package copier

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

// service is the helper's side of the calls.
type service struct {
	classic  classicImage
	flushing sync.Once

	mu sync.Mutex
	// earlier has the snapshots that each node had at its first Note, by the folder that holds them.
	earlier map[string][]string
}

var errHidden = errors.New("the engine hides its folders from containers")

// Open checks the helper's surroundings, and finds the layers of the engine's image.
func (s *service) Open(request OpenRequest, reply *OpenReply) error {
	stamp, err := programStamp()
	switch {
	case err != nil:
		return err
	case stamp != request.Program:
		return errors.New("the engine has another program at devload's path")
	case userns.RunningInUserNS():
		return errors.New("the engine shifts the IDs of users")
	}
	for _, volume := range request.Volumes {
		if err := checkAttributes(volume); err != nil {
			return fmt.Errorf("try extended attributes in a node's volume: %w", err)
		}
	}
	for _, at := range request.Relays {
		_ = leaveProgram(at) // Without it, the node's later loads are only slower.
	}
	switch {
	case request.ClassicID != "":
		if _, err := os.Stat(filepath.Join(recordsPath, "layerdb")); err != nil {
			return errHidden
		}
		s.classic = request.DiffIDs
		reply.Config, reply.Sizes, err = s.classic.describe(request.ClassicID)
		if err != nil {
			return fmt.Errorf("%s: %w", unfitImage, err)
		}
	case len(request.DiffIDs) > 0:
		reply.Folders, err = mountedLayers(len(request.DiffIDs))
	}
	return err
}

// checkAttributes proves that the helper sees overlayfs's own attributes, which a process without the right to them
// is not even told of. It also proves that a new file gets no attribute by itself, as it does under SELinux.
func checkAttributes(folder string) error {
	const name = "trusted.devload"
	file, err := unix.Open(folder, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if err := unix.Fsetxattr(file, name, []byte("y"), 0); err != nil {
		return err
	}
	names, err := attributeNames(func(into []byte) (int, error) { return unix.Flistxattr(file, into) })
	if err == nil && !slices.Equal(names, []string{name}) {
		return fmt.Errorf("a new file has %q", names)
	}
	return err
}

// mountedLayers returns the folders from which the engine has mounted the image, bottom first.
func mountedLayers(count int) ([]string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(imagePath))
	if err != nil {
		return nil, err
	}
	if len(mounts) != 1 || mounts[0].FSType != "overlay" {
		return nil, errors.New("the engine does not mount images with overlayfs")
	}
	// containerd shortens long lists of paths, but each still ends in the snapshot's number and "fs".
	inHelper := func(folder string) string {
		return filepath.Join(layersPath, filepath.Base(filepath.Dir(folder)), "fs")
	}
	var folders []string
	for folder := range strings.SplitSeq(mountOption(mounts[0].VFSOptions, "lowerdir"), ":") {
		folders = append(folders, inHelper(folder))
	}
	if len(folders) != count {
		return nil, fmt.Errorf("%s: the engine has mounted %d folders for %d layers", unfitImage, len(folders), count)
	}
	// The mount's top folder is new. To find it proves that layersPath is the engine's folder, and no namesake.
	var mounted, found unix.Stat_t
	top := inHelper(mountOption(mounts[0].VFSOptions, "upperdir"))
	if errors.Join(unix.Stat(imagePath, &mounted), unix.Stat(top, &found)) != nil || mounted.Ctim != found.Ctim {
		return nil, errHidden
	}
	slices.Reverse(folders)
	return folders, nil
}

// Stage copies a folder. The classic store's layers need no stage, and come with no From.
func (s *service) Stage(request StageRequest, _ *Nothing) error {
	if err := s.Note(request.Scratch, nil); err != nil || request.From == "" {
		return err
	}
	s.flushing.Do(func() { go keepFlushing(request.Scratch) })
	return copyTree(request.From, filepath.Join(request.Scratch, request.Name))
}

// keepFlushing writes the copies to the disk while more are being made. The helper's removal waits for that in any
// case, and then leaves all but one core idle. On two cores and three nodes this saves a tenth of a first load.
func keepFlushing(folder string) {
	disk, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	for err == nil {
		time.Sleep(600 * time.Millisecond)
		err = unix.Syncfs(disk)
	}
}

// Place moves a staged copy over a snapshot's empty folder.
func (s *service) Place(request PlaceRequest, _ *Nothing) error {
	if err := s.CheckNew(request.Into, nil); err != nil {
		return err
	}
	return unix.Rename(filepath.Join(request.Scratch, request.Name), request.Into)
}

// Unpack fills a snapshot's empty folder from the classic store.
func (s *service) Unpack(request UnpackRequest, _ *Nothing) error {
	if err := s.CheckNew(request.Into, nil); err != nil {
		return err
	}
	return s.classic.unpack(request.Position, request.Into, request.Below)
}

// List returns the encoded list of the files in a layer of the classic store.
func (s *service) List(position int, encoded *[]byte) (err error) {
	*encoded, err = s.classic.list(position)
	return err
}

// checkPlain refuses a path with a link in it, since a link leads elsewhere in the helper than on the node.
func checkPlain(folder string) error {
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil || resolved != folder {
		return fmt.Errorf("%s: it has no plain folder %s", outOfReach, folder)
	}
	return nil
}

// snapshotOf splits the path of a snapshot's files, which ends in snapshots/NUMBER/fs.
func snapshotOf(folder string) (snapshots, number string) {
	return filepath.Split(filepath.Dir(folder))
}

// Note remembers which snapshots a node has, for CheckNew. It takes the folder of any of them.
func (s *service) Note(folder string, _ *Nothing) error {
	if err := checkPlain(folder); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshots, _ := snapshotOf(folder)
	if s.earlier[snapshots] != nil {
		return nil
	}
	numbers, err := namesIn(snapshots, -1)
	if s.earlier == nil {
		s.earlier = map[string][]string{}
	}
	s.earlier[snapshots] = numbers
	return err
}

// CheckNew proves that a folder is the one that the node has just made. If the node had mounted something over
// its volume, the helper would see no new folder there, and would read or write others of the same names.
func (s *service) CheckNew(folder string, _ *Nothing) error {
	if err := checkPlain(folder); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshots, number := snapshotOf(folder)
	names, err := namesIn(folder, 1)
	if err == nil && (len(names) > 0 || s.earlier[snapshots] == nil || slices.Contains(s.earlier[snapshots], number)) {
		return fmt.Errorf("%s: %s is not new", outOfReach, folder)
	}
	return err
}

// namesIn returns at most this many names of a folder, or all for a negative number.
func namesIn(folder string, most int) ([]string, error) {
	opened, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	names, err := opened.Readdirnames(most)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return names, err
}
