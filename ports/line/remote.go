package line

import (
	"context"
	"fmt"

	"consoled/internal/config"
)

// Dial connects to a port's tcp://, telnet:// or ssh:// device.
func Dial(_ context.Context, port config.Port) (Line, error) {
	return nil, fmt.Errorf("cannot reach %s", port.Device)
}
