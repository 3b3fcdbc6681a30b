package containers

import (
	"strings"

	"github.com/distribution/reference"
)

// spellings lists the names that engines take for one image, from "nginx" to "docker.io/library/nginx:latest@sha256:…".
// Without them a container would escape its rules by how its image was typed. A digest may follow a name and an "@".
func spellings(image string, digests ...string) (names []string) {
	name, err := reference.ParseNormalizedNamed(image)
	if err != nil || isID(image) {
		return nil
	}
	// An image that is named by its digest alone has no tag, which only "*" matches.
	tags, pins := []string{":"}, []string{""}
	if tagged, has := reference.TagNameOnly(name).(reference.Tagged); has {
		if tags[0] += tagged.Tag(); tagged.Tag() == "latest" {
			tags = append(tags, "")
		}
	}
	for _, digest := range append(digests, image) {
		if digest = digest[strings.LastIndexByte(digest, '@')+1:]; strings.HasPrefix(digest, "sha256:") && isID(digest) {
			pins = append(pins, "@"+digest)
		}
	}
	for _, repository := range repositorySpellings(name) {
		for _, pin := range pins {
			for _, tag := range tags {
				names = append(names, repository+tag+pin)
			}
			if pin != "" {
				names = append(names, repository+pin)
			}
		}
	}
	return names
}

func repositorySpellings(name reference.Named) []string {
	if reference.Domain(name) != "docker.io" {
		return []string{name.Name()}
	}
	short := reference.FamiliarName(name)
	return []string{name.Name(), short, "docker.io/" + short, reference.Path(name), "index." + name.Name()}
}

// isID is true of the full id of a container or an image.
func isID(text string) bool {
	id := strings.TrimPrefix(text, "sha256:")
	return id != "" && reference.IdentifierRegexp.FindString(id) == id
}
