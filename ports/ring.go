package ports

import (
	"math/bits"
	"time"
)

// A ring holds the latest output of a port, addressed by stream offset. It starts empty and grows:
// to ringFloor, for replay, and beyond only while a client would otherwise fall off it.
type ring struct {
	buf        []byte
	start, end int64
}

const (
	ringFloor = 16 << 10
	// RingSize is how far a client may lag: 90 s at 115200 baud.
	RingSize = 1 << 20

	shrinkDelay = 10 * time.Second
)

// write appends p, keeping the bytes from offset needed on if RingSize allows.
func (r *ring) write(p []byte, needed int64) {
	end := r.end + int64(len(p))
	if want := min(max(end-needed, min(end, ringFloor)), RingSize); want > int64(len(r.buf)) {
		r.resize(1 << bits.Len64(uint64(want-1)))
	}
	for len(p) > 0 {
		n := copy(r.buf[r.end%int64(len(r.buf)):], p)
		p, r.end = p[n:], r.end+int64(n)
	}
	r.start = max(r.start, r.end-int64(len(r.buf)))
}

func (r *ring) resize(size int64) {
	r.start = max(r.start, r.end-size)
	kept := r.read(nil, r.start, r.end)
	if r.buf = make([]byte, size); len(kept) > 0 {
		copy(r.buf, kept[copy(r.buf[r.start%size:], kept):])
	}
}

// read appends to dst the bytes between two offsets that are still held.
func (r *ring) read(dst []byte, from, to int64) []byte {
	for from = max(from, r.start); from < to; {
		part := r.buf[from%int64(len(r.buf)):]
		part = part[:min(int64(len(part)), to-from)]
		dst, from = append(dst, part...), from+int64(len(part))
	}
	return dst
}

// neededLocked returns the earliest offset that a client has yet to read.
func (p *Port) neededLocked() int64 {
	needed := p.ring.end
	for _, c := range p.clients {
		needed = min(needed, c.cursor)
	}
	return needed
}

// shrinkSoonLocked gives back what a lagging client made the ring take, once none lags.
func (p *Port) shrinkSoonLocked() {
	if p.shrinking || len(p.ring.buf) <= 2*ringFloor {
		return
	}
	p.shrinking = true
	time.AfterFunc(shrinkDelay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.shrinking = false; p.ring.end-p.neededLocked() <= ringFloor {
			p.ring.resize(ringFloor)
		}
		p.shrinkSoonLocked()
	})
}
