// Package ports owns the consoles: which ports exist, the one reader of each line, the ring that its
// clients follow, and who holds its keyboard. Nothing a client, the disk or the database does can stall a port.
package ports

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/discover"
	"consoled/ports/line"
	"consoled/ports/record"
	"consoled/ports/track"
)

// A Port is one console. It outlives unplugs, renames and reloads.
type Port struct {
	id        string
	m         *Manager
	recording *record.Log
	retarget  chan struct{} // wakes run
	stop      context.CancelCauseFunc
	stopped   chan struct{}

	tuning sync.Mutex // orders calls that set the line up, which may be slow; taken before mu
	tuned  tuning

	mu       sync.Mutex
	entry    entry
	settings config.Port
	override override
	target   target
	hangUp   context.CancelCauseFunc // ends the present attempt on the line
	line     line.Line               // nil unless connected
	fault    error
	closed   error

	ring       ring
	shrinking  bool  // a timer is set to shrink the ring
	recorded   int64 // the ring may be replayed from here on
	lastOutput time.Time
	sent       uint64
	epoch      uint64

	clients  []*Client
	keyboard keyboard

	tracker  *track.Tracker
	history  history
	locating time.Time
}

// Info is a port at one moment.
type Info struct {
	event.PortStatus
	track.Status // of the device

	ID       string // never changes, and names the recording
	Number   int
	Device   string
	Node     string            // the tty that Device leads to
	Adapter  *discover.Adapter // nil unless USB
	Settings config.Port       // with any temporary line settings
	// Temporary says that the line's settings are not the lasting ones.
	Temporary bool
	Paused    bool
	Fault     string // why the port is not connected, unless it is simply unplugged
	Writer    string // who holds the keyboard
	Clients   []Presence
	// Epoch moves whenever anything is sent, and on an unplug or a pause.
	Epoch uint64
}

// Condition is the device's state or, where there is none, the port's.
func (i Info) Condition() string {
	switch {
	case i.Fault != "":
		return "fault"
	case !i.Connected:
		return "unplugged"
	default:
		return cmp.Or(string(i.State), "silent")
	}
}

// Info describes the port as it is now.
func (p *Port) Info() Info {
	p.mu.Lock()
	defer p.mu.Unlock()
	info := Info{
		PortStatus: p.statusLocked(), ID: p.id, Number: p.entry.Number, Device: p.entry.device(p.m.System),
		Node: p.target.node, Adapter: p.entry.Adapter, Settings: p.settingsLocked(), Paused: p.recording.Paused(), Epoch: p.epoch,
	}
	info.Temporary = info.Settings.Line != p.settings.Line
	p.trackLocked(func(t *track.Tracker) { info.Status = t.Status() })
	if p.fault != nil {
		info.Fault = p.fault.Error()
	}
	for _, c := range p.clients {
		presence := c.Presence
		if presence.Writing = c == p.keyboard.holder; presence.Writing {
			info.Writer = c.User
		}
		info.Clients = append(info.Clients, presence)
	}
	return info
}

func (p *Port) statusLocked() event.PortStatus {
	return event.PortStatus{
		Name: p.entry.Name, Connected: p.line != nil, Recording: !p.recording.Paused() && p.m.recorder.Err() == nil,
		Attached: len(p.clients), Unseen: p.history.unseen(), Locating: time.Now().Before(p.locating),
		Received: uint64(p.ring.end), Sent: p.sent, LastOutput: cmp.Or(p.lastOutput, p.recording.LastOutput()),
	}
}

// ID names the port for good.
func (p *Port) ID() string { return p.id }

// Name is what the port is called now.
func (p *Port) Name() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entry.Name
}

// Among reports whether patterns choose this port.
func (p *Port) Among(patterns config.Patterns) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return patterns.Match(p.entry.Name, p.settings.Groups)
}

// Source is the port's recording, for reading and searching.
func (p *Port) Source() record.Source { return record.Source{Name: p.Name(), Log: p.recording} }

// Recent returns up to the last n recorded bytes. Behind a bad disk it makes do with the ring.
func (p *Port) Recent(ctx context.Context, n int) []byte {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	tail := make(chan []byte, 1)
	go func() {
		data, _ := p.recording.Tail(ctx, n) // the ring stands in on failure
		tail <- data
	}()
	select {
	case data := <-tail:
		if len(data) > 0 && p.m.recorder.Err() == nil {
			return data
		}
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replayLocked(n, p.ring.end)
}

func (p *Port) replayLocked(n int, end int64) []byte {
	if p.recording.Paused() {
		return nil
	}
	return p.ring.read(nil, max(p.recorded, end-int64(n)), end)
}

// Pause stops or resumes recording. It takes effect even where the error says that the disk refused it.
func (p *Port) Pause(paused bool, user string) error {
	if p.recording.Paused() == paused {
		return nil
	}
	p.mu.Lock()
	p.epoch++
	p.entry.Paused = paused
	p.m.saved.Put(p.id, p.entry)
	p.recorded = maxOffset // until the change is through
	p.mu.Unlock()

	note := user + " resumed recording"
	if paused {
		note = user + " paused recording"
		p.recording.Mark(record.MarkPause, note)
	}
	err := p.recording.Pause(paused)
	if !paused {
		p.recording.Mark(record.MarkResume, note)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.recorded = p.ring.end
	p.announceLocked(nil, "%s", note)
	return err
}

const maxOffset = 1 << 62

// Purge removes the port's history: its recording, replay and events.
func (p *Port) Purge(ctx context.Context) error {
	p.mu.Lock()
	p.recorded = p.ring.end
	p.purgeEventsLocked()
	p.mu.Unlock()
	if err := p.recording.Purge(ctx); err != nil {
		return err
	}
	return p.m.Store.Scrub(ctx)
}

// Locate blinks the port's LED for a while.
func (p *Port) Locate(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.locating = time.Now().Add(d)
	p.m.changed()
	time.AfterFunc(d, p.m.changed)
}

// Serial returns the port's UART, for its modem lines and counters.
func (p *Port) Serial() (line.Serial, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.line == nil {
		return nil, p.downLocked()
	}
	if serial, ok := p.line.(line.Serial); ok {
		return serial, nil
	}
	return nil, line.ErrNotSerial
}

// Kick ends the attachments that match, and returns how many there were.
func (p *Port) Kick(match func(Presence) bool, why error) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	kicked := slices.DeleteFunc(slices.Clone(p.clients), func(c *Client) bool { return !match(c.Presence) })
	for _, c := range kicked {
		c.endLocked(why)
	}
	return len(kicked)
}

// Announce marks something in the recording, and tells every client.
func (p *Port) Announce(mark record.MarkKind, note string) {
	p.recording.Mark(mark, note)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.epoch++
	p.announceLocked(nil, "%s", note)
}

// announceLocked tells every client but one.
func (p *Port) announceLocked(except *Client, format string, args ...any) {
	for _, c := range p.clients {
		if c != except {
			c.noticeLocked(fmt.Sprintf(format, args...))
		}
	}
	p.m.changed()
}
