package containers

import (
	"cmp"
	"slices"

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

func isSandbox(annotations map[string]string) bool {
	return annotations["io.kubernetes.cri.container-type"] == "sandbox" || annotations["io.kubernetes.docker.type"] == "podsandbox" ||
		annotations["io.container.manager"] == crio && annotations["io.kubernetes.cri-o.ContainerType"] == "sandbox"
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
