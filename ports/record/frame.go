package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	magic      = "\xc0\xf7R\x01"
	headerSize = 53

	maxEntry  = 32 << 10  // longer output is split, and a longer mark is cut
	blockSize = 128 << 10 // what is compressed together, and so the most that one bad byte costs
	maxFrame  = 4 << 20   // far above any frame that is written
)

var errDamaged = errors.New("this part of the recording is damaged")

// An entry is a piece of output or a mark.
type entry struct {
	at     stamp
	offset int64
	data   []byte
	mark   MarkKind
	fresh  bool // in memory only: it is the first since recording was resumed
}

// weight is about the memory that the entry takes.
func (e entry) weight() int64 { return int64(len(e.data)) + 64 }

func gap(at stamp, why error) entry { return entry{at: at, mark: MarkGap, data: []byte(why.Error())} }

// A header opens a frame, which holds one log's entries with stamps in (after, last].
// Each frame's after is the last of the one before, so a lost frame leaves a hole that shows.
type header struct {
	key         key
	after, last stamp
	heard       stamp // the port's latest output
	flags       byte
	metaSize    uint32
	textSize    uint32
	bodySum     uint32
}

const (
	flagPacked byte = 1 << iota // both parts of the body are compressed
	flagFresh                   // the frame starts a new segment
)

func (h header) size() int64 { return headerSize + int64(h.metaSize) + int64(h.textSize) }

// headerSum depends on the frame's place in its file, so that a frame which a device prints is
// not taken for a real one.
func headerSum(p []byte, pos int64) uint32 {
	return crc32.Update(uint32(pos), crc32.IEEETable, p[8:headerSize])
}

func (h header) put(p []byte, pos int64) {
	le := binary.LittleEndian
	copy(p, magic)
	le.PutUint64(p[8:], uint64(h.key))
	le.PutUint64(p[16:], uint64(h.after))
	le.PutUint64(p[24:], uint64(h.last))
	le.PutUint64(p[32:], uint64(h.heard))
	le.PutUint32(p[40:], h.metaSize)
	le.PutUint32(p[44:], h.textSize)
	le.PutUint32(p[48:], h.bodySum)
	p[52] = h.flags
	le.PutUint32(p[4:], headerSum(p, pos))
}

func parseHeader(p []byte, pos int64) (h header, ok bool) {
	le := binary.LittleEndian
	if len(p) < headerSize || string(p[:4]) != magic || le.Uint32(p[4:]) != headerSum(p, pos) {
		return h, false
	}
	h = header{
		key:      key(le.Uint64(p[8:])),
		after:    stamp(le.Uint64(p[16:])),
		last:     stamp(le.Uint64(p[24:])),
		heard:    stamp(le.Uint64(p[32:])),
		metaSize: le.Uint32(p[40:]),
		textSize: le.Uint32(p[44:]),
		bodySum:  le.Uint32(p[48:]),
		flags:    p[52],
	}
	return h, h.size() <= maxFrame && 0 <= h.after && h.after <= h.last && max(h.last, h.heard) < century
}

// A codec turns entries into frames and back. It builds its tables when they are first needed.
type codec struct {
	encoder func() (*zstd.Encoder, error)
	decoder func() (*zstd.Decoder, error)
}

func newCodec() codec {
	return codec{
		encoder: sync.OnceValues(func() (*zstd.Encoder, error) {
			return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
				zstd.WithWindowSize(blockSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
				zstd.WithAllLitEntropyCompression(true))
		}),
		decoder: sync.OnceValues(func() (*zstd.Decoder, error) {
			return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrame), zstd.WithDecoderLowmem(false))
		}),
	}
}

// appendFrame adds a frame to dst, which will be written at pos. The entries' times and marks
// come first and their output after, because each compresses better without the other.
func appendFrame(dst []byte, pos int64, h header, entries []entry) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, headerSize)...)
	at, offset := h.after, int64(0)
	for _, e := range entries {
		dst = binary.AppendVarint(dst, e.at.Milliseconds()-at.Milliseconds())
		dst = binary.AppendVarint(dst, int64(e.at%time.Millisecond))
		dst = binary.AppendVarint(dst, int64(len(e.data)))
		dst = binary.AppendVarint(dst, int64(len(e.mark)))
		if at = e.at; e.mark != "" {
			dst = append(append(dst, e.mark...), e.data...)
			continue
		}
		dst = binary.AppendVarint(dst, e.offset-offset)
		offset = e.offset + int64(len(e.data))
	}
	h.metaSize = uint32(len(dst) - start - headerSize)
	for _, e := range entries {
		if e.mark == "" {
			dst = append(dst, e.data...)
		}
	}
	seal(dst[start:], pos+int64(start), h)
	return dst
}

// seal completes the header of a frame whose body is in place.
func seal(frame []byte, pos int64, h header) {
	body := frame[headerSize:]
	h.textSize, h.bodySum = uint32(len(body))-h.metaSize, crc32.ChecksumIEEE(body)
	h.put(frame, pos)
}

// pack compresses a frame that was made for pos, using dst's memory.
func (c codec) pack(dst, frame []byte, pos int64) ([]byte, error) {
	encoder, err := c.encoder()
	if err != nil {
		return nil, err
	}
	h, _ := parseHeader(frame, pos)
	meta, text := frame[headerSize:][:h.metaSize], frame[headerSize+h.metaSize:]
	dst = encoder.EncodeAll(meta, append(dst[:0], frame[:headerSize]...))
	h.metaSize = uint32(len(dst) - headerSize)
	h.flags |= flagPacked
	dst = encoder.EncodeAll(text, dst)
	seal(dst, pos, h)
	return dst, nil
}

// decode adds the entries of the frame that was read at pos. They may share its memory.
func (c codec) decode(dst []entry, frame []byte, pos int64) ([]entry, error) {
	h, ok := parseHeader(frame, pos)
	if !ok || h.size() != int64(len(frame)) || h.bodySum != crc32.ChecksumIEEE(frame[headerSize:]) {
		return nil, errDamaged
	}
	meta, text := frame[headerSize:][:h.metaSize], frame[headerSize+h.metaSize:]
	if h.flags&flagPacked != 0 {
		decoder, err := c.decoder()
		if err != nil {
			return nil, err
		}
		if meta, err = decoder.DecodeAll(meta, nil); err != nil {
			return nil, err
		}
		if text, err = decoder.DecodeAll(text, nil); err != nil {
			return nil, err
		}
	}
	number := func() int64 {
		v, n := binary.Varint(meta)
		ok, meta = ok && n > 0, meta[max(n, 0):]
		return v
	}
	take := func(from *[]byte, n int64) (p []byte) {
		if ok = ok && n >= 0 && n <= int64(len(*from)); ok {
			p, *from = (*from)[:n:n], (*from)[n:]
		}
		return p
	}
	ms, offset := h.after.Milliseconds(), int64(0)
	for ok && len(meta) > 0 {
		ms += number()
		e := entry{at: stamp(ms)*time.Millisecond + stamp(number())}
		if size, markSize := number(), number(); markSize != 0 {
			e.mark, e.data = MarkKind(take(&meta, markSize)), take(&meta, size)
		} else {
			e.offset, e.data = offset+number(), take(&text, size)
			offset = e.offset + size
		}
		dst = append(dst, e)
	}
	if !ok {
		return nil, errDamaged
	}
	return dst, nil
}

// A frame is a header that was found in a file, and the block that reads it.
type frame struct {
	header
	block block
}

// scan lists the whole frames that start in a file at or after from and end by limit, stepping
// over damage. It also returns the file's size.
func scan(path string, from, limit int64) (frames []frame, size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	limit = min(limit, info.Size())
	buf := make([]byte, 4096)
	for pos := from; pos+headerSize <= limit; {
		n, _ := f.ReadAt(buf[:headerSize], pos) // what cannot be read is damage too
		if h, ok := parseHeader(buf[:n], pos); ok && pos+h.size() <= limit {
			frames = append(frames, frame{h, h.block(path, pos)})
			pos += h.size()
			continue
		}
		n, _ = f.ReadAt(buf, pos+1)
		if i := bytes.Index(buf[:n], []byte(magic)); i >= 0 {
			pos += int64(1 + i)
		} else {
			pos += int64(len(buf) - len(magic))
		}
	}
	return frames, info.Size(), nil
}
