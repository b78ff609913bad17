package rig

import (
	"bytes"
	"sync"
	"testing"
)

// A Buffer collects a stream for a test to wait on.
type Buffer struct {
	t    testing.TB
	mu   sync.Mutex
	data []byte
	seen int
}

// NewBuffer returns an empty Buffer.
func NewBuffer(t testing.TB) *Buffer { return &Buffer{t: t} }

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

// String returns everything so far.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}

// Expect waits for want to follow what the last Expect found, and returns what came between.
func (b *Buffer) Expect(want string) (between string) {
	b.t.Helper()
	found := eventually(func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		before, _, found := bytes.Cut(b.data[b.seen:], []byte(want))
		if found {
			between, b.seen = string(before), b.seen+len(before)+len(want)
		}
		return found
	})
	if all := b.String(); !found {
		b.t.Fatalf("gave up waiting for %.300q; the stream ends with %q", want, all[max(0, len(all)-2000):])
	}
	return between
}
