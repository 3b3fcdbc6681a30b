package containers

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// The engines that need a word of their own. CRI and NRI may name others.
const (
	docker     = "docker"
	podman     = "podman"
	containerd = "containerd"
	crio       = "cri-o"
	// bareRuntime stands for whatever else runs a container.
	bareRuntime = "OCI runtime"
)

// source is a way to hear of a container. Where two disagree the greater wins, as the nearer to whoever named it.
type source int

const (
	viaHook source = iota
	viaBundle
	viaAPI
	viaCRI
	viaNRI
	viaKubernetes
)

func (s source) String() string {
	return [...]string{"hook", "hold", "API", "CRI", "NRI", "Kubernetes"}[s]
}

// Announcement is what one source says of a container. Hooks and stored files of earlier releases use its field names.
type Announcement struct {
	sensor.Workload
	ImageAliases []string
	Labels       map[string]string
	// PodLabels win over Labels, since they are the ones that cluster policy governs.
	PodLabels map[string]string
	// LacksLabels is set when Podman has not been asked for them.
	LacksLabels bool
	Engine      string
	Source      source
	// Unnamed says why the engine's name, image and labels are missing.
	Unnamed string
	// Late is set when the container was running before any sensor heard of it.
	Late bool

	// PID is the container's first process, and Started is when that began, which tells it from a later one.
	PID     int
	Started uint64
	// RootFS is the container's root as that process sees it, if it has yet to make it its own.
	RootFS string
	// mounts are the last that a sensor has seen of it.
	mounts []filetree.Mount
}

func (a Announcement) container() policy.Container {
	return policy.Container{
		ID: a.ID, Namespace: a.Namespace, Pod: a.Pod, Name: a.Name, Image: a.Image, ImageAliases: a.ImageAliases, Labels: mergeLabels(a.PodLabels, a.Labels),
	}
}

// over returns a with its gaps filled from another word on the same container.
func (a Announcement) over(under Announcement) Announcement {
	a.Name, a.Image = cmp.Or(a.Name, under.Name), cmp.Or(a.Image, under.Image)
	a.Namespace, a.Pod, a.PodUID = cmp.Or(a.Namespace, under.Namespace), cmp.Or(a.Pod, under.Pod), cmp.Or(a.PodUID, under.PodUID)
	a.OwnerKind, a.Owner = cmp.Or(a.OwnerKind, under.OwnerKind), cmp.Or(a.Owner, under.Owner)
	a.ImageAliases = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.ImageAliases, under.ImageAliases))))
	a.Labels, a.Engine = mergeLabels(a.Labels, under.Labels), cmp.Or(a.Engine, under.Engine)
	if a.PodLabels == nil {
		a.PodLabels = under.PodLabels
	}
	return a
}

// identity holds what each source has said of one container, so that their order makes no difference.
type identity map[source]Announcement

func (i identity) hear(a Announcement) (merged Announcement) {
	i[a.Source] = a.over(i[a.Source])
	for _, from := range slices.Sorted(maps.Keys(i)) {
		merged = i[from].over(merged)
	}
	return merged
}

// mergeLabels lets the first win.
func mergeLabels(over, under map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, under)
	maps.Copy(labels, over)
	return labels
}

// named is what Docker or Podman says of a container.
func named(engine, id, name, image string, labels map[string]string) Announcement {
	return Announcement{
		Workload: sensor.Workload{ID: id, Name: strings.TrimPrefix(name, "/"), Image: image},
		Engine:   engine, ImageAliases: spellings(image), Labels: labels,
	}
}
