package notify

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"consoled/internal/wake"
)

const (
	outboxSize  = 4096 // messages held while a destination is away
	sendTimeout = 10 * time.Second
	firstRetry  = time.Second
	lastRetry   = time.Minute
)

// errRejected marks a refusal that sending the same again would not cure.
var errRejected = errors.New("rejected")

// An outbox holds messages for one destination, which may be unreachable just when they matter.
type outbox struct {
	queue chan string
	drops *atomic.Uint64
	log   *slog.Logger
}

func newOutbox(drops *atomic.Uint64, log *slog.Logger) *outbox {
	return &outbox{make(chan string, outboxSize), drops, log}
}

// put queues a message, unless there is no room.
func (o *outbox) put(message string) {
	select {
	case o.queue <- message:
	default:
		o.drops.Add(1)
	}
}

// putMinor is put for messages that must leave room for the others.
func (o *outbox) putMinor(message string) {
	if len(o.queue) < outboxSize/2 {
		o.put(message)
	} else {
		o.drops.Add(1)
	}
}

// deliver sends what is queued, in order and at most limit messages at a time, until ctx ends.
func (o *outbox) deliver(ctx context.Context, limit int, send func(context.Context, []string) error) {
	var batch []string
	var failing bool
	for pause := firstRetry; ; {
		if len(batch) == 0 {
			select {
			case <-ctx.Done():
				return
			case message := <-o.queue:
				batch = append(batch, message)
			}
		}
		for len(batch) < limit && len(o.queue) > 0 {
			batch = append(batch, <-o.queue)
		}
		attempt, cancel := context.WithTimeout(ctx, sendTimeout)
		err := send(attempt, batch)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			o.log.Warn("cannot deliver", "error", err)
		case err == nil && failing:
			o.log.Info("delivering again", "dropped_in_all", o.drops.Load())
		}
		failing = err != nil
		if errors.Is(err, errRejected) {
			o.drops.Add(uint64(len(batch)))
		} else if failing {
			wake.After(ctx, pause)
			pause = min(2*pause, lastRetry)
			continue
		}
		batch, pause = nil, firstRetry
	}
}

// clip cuts s to at most n bytes, between characters.
func clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n-len("…")], "") + "…"
}
