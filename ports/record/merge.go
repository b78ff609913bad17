package record

import (
	"container/heap"
	"iter"
)

// A queue hands out the first of its items by some order.
type queue[T any] struct {
	items  []T
	before func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.before(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) }

func (q *queue[T]) Pop() any {
	last := len(q.items) - 1
	item := q.items[last]
	clear(q.items[last:])
	q.items = q.items[:last]
	return item
}

// merge joins sequences that are each in order into one. It ends at the first error.
func merge[T any](seqs []iter.Seq2[T, error], before func(a, b T) bool) iter.Seq2[T, error] {
	if len(seqs) == 1 {
		return seqs[0]
	}
	type head struct {
		item T
		err  error
		next func() (T, error, bool)
	}
	return func(yield func(T, error) bool) {
		q := &queue[*head]{before: func(a, b *head) bool { return a.err != nil || b.err == nil && before(a.item, b.item) }}
		for _, seq := range seqs {
			next, stop := iter.Pull2(seq)
			defer stop()
			if item, err, ok := next(); ok {
				heap.Push(q, &head{item, err, next})
			}
		}
		for q.Len() > 0 {
			h, ok := q.items[0], false
			if !yield(h.item, h.err) || h.err != nil {
				return
			}
			if h.item, h.err, ok = h.next(); ok {
				heap.Fix(q, 0)
			} else {
				heap.Pop(q)
			}
		}
	}
}
