// Package wake owns the two plain ways in which a goroutine is woken: by another, and by time.
package wake

import (
	"context"
	"time"
)

// Up wakes the reader of c, and never waits. With room for one in c, wake-ups merge and none is lost.
func Up(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// After waits, and reports whether d passed before ctx ended.
func After(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
