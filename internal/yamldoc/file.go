package yamldoc

import (
	"io"
	"os"
)

// ReadFile reads a file, but no further than it takes for a Reader to see that it is too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}
