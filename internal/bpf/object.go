package bpf

import (
	"crypto/sha256"
	"fmt"
)

// Build identifies the kernel side: installs of one build have the same programs and the same maps.
func Build() string { return fmt.Sprintf("%x", sha256.Sum256(_CBytes))[:16] }
