// Package notify owns what leaves for a fleet's other systems: Prometheus metrics and a health
// check, syslog and a chat webhook. It only listens to the bus, so none of them can hold up a port.
package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/redact"
)

// Options say what a Notifier reports on.
type Options struct {
	Bus      *event.Bus
	Rack     func() event.Rack
	Redactor *redact.Rules
	Host     func() string // this server's name
	Log      *slog.Logger
}

// A Notifier runs the outputs that the config turns on.
type Notifier struct {
	Options
	syslogDrops, webhookDrops atomic.Uint64

	mu                       sync.Mutex
	metrics, syslog, webhook output
}

// An output is one running destination.
type output struct {
	settings any
	cancel   context.CancelFunc
	workers  sync.WaitGroup
}

// New returns a Notifier with everything off.
func New(o Options) *Notifier { return &Notifier{Options: o} }

// Apply starts and stops outputs to match c. One whose settings are unchanged keeps its queue.
// One that cannot start stays off, and the others run.
func (n *Notifier) Apply(c *config.Config) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return errors.Join(
		restart(&n.metrics, "metrics", c.Metrics, c.Metrics.Listen != "", n.startMetrics),
		restart(&n.syslog, "syslog", c.Syslog, c.Syslog.URL != "", n.startSyslog),
		restart(&n.webhook, "webhook", c.Webhook, c.Webhook.URL != "", n.startWebhook))
}

// Close stops every output.
func (n *Notifier) Close() error { return n.Apply(&config.Config{}) }

func restart[T any](o *output, name string, settings T, on bool, start func(context.Context, *sync.WaitGroup, T) error) error {
	if reflect.DeepEqual(o.settings, settings) {
		return nil
	}
	if o.cancel != nil {
		o.cancel()
		o.workers.Wait()
	}
	if o.settings, o.cancel = nil, nil; !on {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	if err := start(ctx, &o.workers, settings); err != nil {
		cancel()
		return fmt.Errorf("%s: %w", name, err)
	}
	o.settings, o.cancel = settings, cancel
	return nil
}

// busDepth is how far a listener may fall behind the bus. Listeners never wait on a network.
const busDepth = 1024

// follow calls take with each value on a topic, until ctx ends. Where values may have been
// missed, it first calls gap, if there is one, with how many it has thrown away since.
func follow[T any](ctx context.Context, workers *sync.WaitGroup, topic *event.Topic[T], take func(T), gap func(int)) {
	queue, leave := topic.Subscribe(busDepth)
	workers.Go(func() {
		defer leave()
		for {
			select {
			case <-ctx.Done():
				return
			case v := <-queue:
				if gap == nil || len(queue) < busDepth-1 {
					take(v)
					continue
				}
				lost := 1
				for ; len(queue) > 0; lost++ {
					<-queue
				}
				gap(lost)
			}
		}
	})
}

// firstSight returns a test for whether an event is new, and not a repeat folded into an old one.
func firstSight() func(event.Event) bool {
	const remembered = 1024 // ports publish side by side, so IDs arrive only roughly in order
	var seen [remembered]int64
	return func(e event.Event) bool {
		slot := &seen[e.ID%remembered]
		fresh := e.ID > *slot
		*slot = max(*slot, e.ID)
		return fresh
	}
}
