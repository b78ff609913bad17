// Package record owns what the ports have said: it keeps their exact bytes, with times and marks,
// and reads and searches them.
//
// An entry waits in memory for a moment, is written to the journal that all ports share, and is
// later folded into its port's compressed segments. Its stamp is the same in all three places,
// which lets readers run beside the writers and makes a repeated fold harmless.
// docs/recording-format.md describes the files.
package record

import (
	"cmp"
	"errors"
	"time"
)

// Reasons that Open and Store.Err give, beside the errors of the disk itself.
var (
	ErrNewerFormat = errors.New("the recordings are in a newer format: upgrade consoled")
	ErrStalled     = errors.New("the disk does not answer")
	ErrBacklog     = errors.New("the disk is too slow for the ports' output")
	ErrClosed      = errors.New("recording has stopped")
)

// Retention says how much history stays. The oldest goes first, and zero means no limit.
type Retention struct {
	Keep    time.Duration // counted while the store is open, so that no clock can shorten it
	MaxSize int64         // bytes of all recordings together
	MinFree int64         // bytes to leave free on the file system
}

// Options configure a Store. The zero value keeps everything.
type Options struct {
	Retention Retention
	// OnChange is called, on a goroutine of its own, when Err may have changed.
	OnChange func()

	JournalSize int64         // bytes at which a journal is folded
	SegmentSize int64         // bytes at which a segment is full
	MaxBacklog  int64         // bytes that wait in memory for the disk before output is dropped
	StallAfter  time.Duration // how long one disk operation may take before it is a stall

	// Now reads the wall clock.
	Now func() time.Time
	// Free reports the bytes that are free on the file system of dir.
	Free func(dir string) (int64, error)
	// Fault is called before each change to the disk ("mkdir", "write", "sync", "rename" or
	// "remove"). It can block to stall the operation, or return an error to fail it.
	Fault func(op, path string) error
}

func (o Options) withDefaults() Options {
	o.JournalSize = cmp.Or(o.JournalSize, 4<<20)
	o.SegmentSize = cmp.Or(o.SegmentSize, 1<<20)
	o.MaxBacklog = cmp.Or(o.MaxBacklog, 32<<20)
	o.StallAfter = cmp.Or(o.StallAfter, 5*time.Second)
	if o.OnChange == nil {
		o.OnChange = func() {}
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Free == nil {
		o.Free = freeSpace
	}
	if o.Fault == nil {
		o.Fault = func(string, string) error { return nil }
	}
	return o
}

// MarkKind names something that happened on a port. It is empty for the port's own output.
type MarkKind string

// The kinds of mark. Their names are stored.
const (
	MarkAttach   MarkKind = "attach"
	MarkLeave    MarkKind = "leave"
	MarkBreak    MarkKind = "break"
	MarkSettings MarkKind = "settings"
	MarkPlug     MarkKind = "plug"
	MarkUnplug   MarkKind = "unplug"
	MarkPause    MarkKind = "pause"
	MarkResume   MarkKind = "resume"
	MarkGap      MarkKind = "gap"
	MarkTransfer MarkKind = "transfer"
	MarkPower    MarkKind = "power"
)

// Range selects history by time. A zero time leaves that end open.
type Range struct {
	Since, Until time.Time
	// First and Last, unless zero, take the place of Since and Until.
	First, Last Place
	// Follow goes on with live output, until Until, the context or the store ends.
	Follow bool
}

// Record is one piece of output, or a mark.
type Record struct {
	Time     time.Time
	Doubtful bool     // the wall clock was probably wrong; the order is still right
	Data     []byte   // the output, or the mark's text; it must not be changed
	Mark     MarkKind // empty for output
	Offset   int64    // of output, in the port's stream of that run
}

// Line is a line as it looked on screen, or a mark.
type Line struct {
	Port     string
	Time     time.Time // when its last character came
	Doubtful bool
	Text     string
	Mark     MarkKind

	at stamp
}

// A Place orders a log's lines whatever the clock said. Lines that arrived together share one, and none is zero.
type Place int64

// Place is where the line stands in its log.
func (l Line) Place() Place { return Place(l.at) }

// Source is a log and the name that its lines carry. Sources read together share one Store.
type Source struct {
	Name string
	Log  *Log
}
