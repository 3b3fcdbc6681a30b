// Package named uses the Go names that the docs of a release give in their text, and in none of their examples.
package named

import (
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// Since a1acadb.
var (
	_ func(*sensor.Sensor, policy.Host) (*policy.Compiled, error) = (*sensor.Sensor).Follow

	_ = sensor.Options{PinDir: "/sys/fs/bpf/lintel"}
)
