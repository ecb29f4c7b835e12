package containerdtest

import (
	"context"
	"maps"
	"slices"

	"github.com/distribution/reference"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type criImageService struct {
	runtimeapi.UnimplementedImageServiceServer
	cri *cri
}

// ListImages follows internal/cri/server/images/image_list.go: it has one entry for each ID, and ignores the filter.
func (s criImageService) ListImages(
	context.Context, *runtimeapi.ListImagesRequest,
) (*runtimeapi.ListImagesResponse, error) {
	cache := s.cri.cachedImages()
	byID := map[string]*runtimeapi.Image{}
	response := &runtimeapi.ListImagesResponse{}
	for _, name := range slices.Sorted(maps.Keys(cache)) {
		id := cache[name].id.String()
		if byID[id] == nil {
			byID[id] = &runtimeapi.Image{Id: id}
			response.Images = append(response.Images, byID[id])
		}
		addReference(byID[id], name)
		if cache[name].record.Labels[pinnedLabel] == "pinned" {
			byID[id].Pinned = true
		}
	}
	return response, nil
}

// addReference follows ParseImageReferences in internal/cri/util/references.go.
func addReference(image *runtimeapi.Image, name string) {
	parsed, err := reference.ParseAnyReference(name)
	if err != nil {
		return
	}
	switch parsed.(type) {
	case reference.Canonical:
		image.RepoDigests = append(image.RepoDigests, parsed.String())
	case reference.Tagged:
		image.RepoTags = append(image.RepoTags, parsed.String())
	}
}

// ImageFsInfo gives the snapshotter's root, as internal/cri/server/images/imagefs_info.go does.
func (s criImageService) ImageFsInfo(
	context.Context, *runtimeapi.ImageFsInfoRequest,
) (*runtimeapi.ImageFsInfoResponse, error) {
	usage := &runtimeapi.FilesystemUsage{FsId: &runtimeapi.FilesystemIdentifier{Mountpoint: s.cri.snapshotRoot}}
	return &runtimeapi.ImageFsInfoResponse{ImageFilesystems: []*runtimeapi.FilesystemUsage{usage}}, nil
}

type criRuntimeService struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	cri *cri
}

// ListPodSandbox lists the sandboxes of AddSandbox. It ignores the filter.
func (s criRuntimeService) ListPodSandbox(
	context.Context, *runtimeapi.ListPodSandboxRequest,
) (*runtimeapi.ListPodSandboxResponse, error) {
	s.cri.mu.Lock()
	defer s.cri.mu.Unlock()
	response := &runtimeapi.ListPodSandboxResponse{}
	for _, uid := range s.cri.podUIDs {
		response.Items = append(response.Items, &runtimeapi.PodSandbox{
			Id:       sandboxID(uid),
			Metadata: &runtimeapi.PodSandboxMetadata{Uid: uid},
			Labels:   map[string]string{podUIDLabel: uid},
		})
	}
	return response, nil
}

// criConfig is the part of internal/cri/config/config.go that lists the runtime handlers.
const criConfig = `{"containerd": {"defaultRuntimeName": "runc",
	"runtimes": {"runc": {"runtimeType": "io.containerd.runc.v2"}}}}`

// Status gives the configuration only if the request is verbose, as internal/cri/server/status.go does.
func (criRuntimeService) Status(
	_ context.Context, request *runtimeapi.StatusRequest,
) (*runtimeapi.StatusResponse, error) {
	response := &runtimeapi.StatusResponse{Status: &runtimeapi.RuntimeStatus{
		Conditions: []*runtimeapi.RuntimeCondition{
			{Type: runtimeapi.RuntimeReady, Status: true},
			{Type: runtimeapi.NetworkReady, Status: true},
		},
	}}
	if request.GetVerbose() {
		response.Info = map[string]string{"config": criConfig}
	}
	return response, nil
}
