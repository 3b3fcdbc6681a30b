package containers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"
)

// decodeOutput decodes the first value that a command prints.
func decodeOutput(command *exec.Cmd, into any) error {
	output, complaint := make(beginning, 0, 1<<20), make(beginning, 0, 500)
	command.Stdout, command.Stderr, command.WaitDelay = &output, &complaint, time.Second
	if err := command.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(complaint))
	}
	return json.NewDecoder(bytes.NewReader(output)).Decode(into)
}

// beginning keeps what fits in its capacity, since a user's command may print without end.
type beginning []byte

func (b *beginning) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), cap(*b)-len(*b))]...)
	return len(data), nil
}
