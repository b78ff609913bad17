package event

import (
	"slices"
	"sync"
)

// A Bus carries everything that listeners may follow. The zero value is ready.
type Bus struct {
	Events    Topic[Event]
	Audit     Topic[Audit]
	Approvals Topic[Approval]
	Lines     Topic[Line]
	// Changed and Traffic only say "look again", so subscribe with a depth of one.
	// Traffic fires on output, and Changed on everything else that a Rack or a menu shows.
	Changed, Traffic Topic[struct{}]
}

// A Topic fans values out without ever waiting: a subscriber whose queue is full misses them.
type Topic[T any] struct {
	mu     sync.RWMutex
	queues []chan T
}

// Subscribe returns a queue of the given depth, and the function that ends the subscription.
func (t *Topic[T]) Subscribe(depth int) (<-chan T, func()) {
	queue := make(chan T, depth)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queues = append(t.queues, queue)
	return queue, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.queues = slices.DeleteFunc(t.queues, func(q chan T) bool { return q == queue })
	}
}

// Wanted reports whether anyone is subscribed, so that a publisher can skip making a value.
func (t *Topic[T]) Wanted() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.queues) > 0
}

// Publish offers v to every subscriber.
func (t *Topic[T]) Publish(v T) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, queue := range t.queues {
		select {
		case queue <- v:
		default:
		}
	}
}
