package drive

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"consoled/ports/dialect"
	"consoled/ports/text"
)

const (
	probeLull  = 400 * time.Millisecond
	probeLimit = time.Second
)

// ErrNoBaud is a device that answered in text at none of the usual rates.
var ErrNoBaud = errors.New("no readable answer at any usual rate: check the cable, the power and the framing")

// FindBaud sends a return at the current rate and then at each usual one, until the answer is text.
// It leaves the line at the rate that it returns, or else at the current one.
func (d *Driver) FindBaud(ctx context.Context, current int, set func(baud int) error) (int, error) {
	if s, err := d.Ready(); s.State == dialect.Confirm || s.Typed != "" {
		return 0, err // it is readable, and a return would enter something
	}
	usual := []int{9600, 115200, 38400, 19200, 57600, 4800, 2400, 1200, 230400, 460800, 921600, 1500000}
	others := slices.DeleteFunc(usual, func(baud int) bool { return baud == current })
	for _, baud := range slices.Insert(others, 0, current) {
		if set(baud) != nil {
			continue // not every adapter has every rate
		}
		ok, err := d.probe(ctx)
		if err != nil {
			return 0, errors.Join(err, set(current))
		}
		if ok {
			return baud, nil
		}
	}
	return 0, errors.Join(ErrNoBaud, set(current))
}

// probe reports whether a return gets an answer in text.
func (d *Driver) probe(ctx context.Context) (bool, error) {
	_, _ = d.Ready() // drops what came at the rate before
	if err := d.pressReturn(ctx); err != nil {
		return false, err
	}
	first, err := d.next(ctx, probeLimit)
	if len(first) == 0 {
		return false, err
	}
	answer := bytes.Clone(first)
	rest, err := d.settle(ctx, probeLull, probeLimit)
	answer = append(answer, rest...)
	// Noise that reached the device at other rates may be echoed, so a little is allowed.
	const textPerNoise = 10
	var screen text.Cleaner
	screen.Feed(answer, func([]byte) {})
	return bytes.Contains(answer, []byte("\r\n")) && screen.Noise()*textPerNoise < len(answer), err
}
