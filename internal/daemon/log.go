package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// maxQueuedLog is how many messages wait for a log that has stalled. Later ones are dropped and counted.
const maxQueuedLog = 1000

// A logQueue stands between the daemon and its log, which may be on a bad disk or a stopped terminal.
type logQueue struct {
	log *slog.Logger

	mu      sync.Mutex
	writes  []func()
	dropped int
	drained chan struct{} // nil while nothing waits
}

// queuedLog returns a logger that never waits, and a function that gives it a moment to catch up.
func queuedLog(log *slog.Logger) (queued *slog.Logger, flush func()) {
	q := &logQueue{log: log}
	return slog.New(queuedHandler{log.Handler(), q}), q.flush
}

func (q *logQueue) add(write func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.writes) >= maxQueuedLog {
		q.dropped++
		return
	}
	if q.writes = append(q.writes, write); q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
}

func (q *logQueue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.writes) > 0 {
		writes, dropped := q.writes, q.dropped
		q.writes, q.dropped = nil, 0
		q.mu.Unlock()
		for _, write := range writes {
			write()
		}
		if dropped > 0 {
			q.log.Warn("this log fell behind", "dropped", dropped)
		}
		q.mu.Lock()
	}
	close(q.drained)
	q.drained = nil
}

func (q *logQueue) flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(2 * time.Second):
		}
	}
}

type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

func (h queuedHandler) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	h.queue.add(func() { _ = h.Handler.Handle(ctx, record) }) // there is nowhere to report a failure
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}
