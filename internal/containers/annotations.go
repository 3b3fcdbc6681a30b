package containers

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lintel/lintel/sensor"
)

// The annotations in which containerd, CRI-O and nerdctl name a container.
var (
	nameKeys      = []string{"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"}
	imageKeys     = []string{"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.Image", "io.kubernetes.cri-o.ImageName"}
	namespaceKeys = []string{"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}
	podKeys       = []string{"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"}
	podUIDKeys    = []string{"io.kubernetes.cri.sandbox-uid", "io.kubernetes.pod.uid"}
)

func valuesOf(annotations map[string]string, keys []string) (values []string) {
	for _, key := range keys {
		values = append(values, annotations[key])
	}
	return values
}

func first(annotations map[string]string, keys []string) string {
	return cmp.Or(valuesOf(annotations, keys)...)
}

// imageOf returns an image's name and its others. CRI-O has the one that was asked for, which may be a bare id,
// and one of those that it has stored the image under.
func imageOf(annotations map[string]string, fallback string, digests ...string) (image string, aliases []string) {
	for _, name := range append(valuesOf(annotations, imageKeys), fallback) {
		if name == "" {
			continue
		}
		if image == "" || isID(image) {
			image = name
		}
		aliases = slices.Concat(aliases, []string{name}, spellings(name, digests...))
	}
	return image, aliases
}

// isSandbox trusts no label under Docker or Podman, where an image can bring any.
func (a Announcement) isSandbox() bool {
	switch a.Engine {
	case containerd:
		return a.Labels["io.kubernetes.cri.container-type"] == "sandbox"
	case crio:
		return a.Labels["io.kubernetes.cri-o.ContainerType"] == "sandbox"
	}
	return a.isKubeletsUnderDocker() && strings.HasPrefix(a.Name, "k8s_POD_")
}

func (a Announcement) isKubeletsUnderDocker() bool {
	return a.Engine == docker && strings.HasPrefix(a.Name, "k8s_") && a.Labels["io.kubernetes.docker.type"] != ""
}

// fromAnnotations is all that a bundle says. The annotations serve as labels.
func fromAnnotations(id string, annotations map[string]string) Announcement {
	a := Announcement{Labels: annotations, Engine: bareRuntime, Workload: sensor.Workload{
		ID: id, Name: cmp.Or(first(annotations, nameKeys), id),
		Namespace: first(annotations, namespaceKeys), Pod: first(annotations, podKeys), PodUID: first(annotations, podUIDKeys),
	}}
	a.Image, a.ImageAliases = imageOf(annotations, "")
	switch manager := annotations["io.container.manager"]; {
	case manager == "libpod":
		a.Engine = podman
	case manager == crio:
		a.Engine = crio
	case annotations["io.kubernetes.cri.container-type"] != "":
		a.Engine = containerd
	}
	return a
}
