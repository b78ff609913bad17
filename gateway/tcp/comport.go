package tcp

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"consoled/internal/config"
	"consoled/internal/telnet"
	"consoled/ports/line"
)

// The values of SetControl come in groups, each opened by the one that asks for the present state.
const (
	askFlow    = 0 // then none, XON/XOFF, hardware
	askBreak   = 4 // then on, off
	askDTR     = 7
	askRTS     = 10
	askInFlow  = 13 // then none, XON/XOFF, hardware
	flowByDCD  = 17
	flowByDTR  = 18
	flowByDSR  = 19
	on, off    = 1, 2 // past the one that asks
	parities   = "NOEMS"
	purgeHeard = 1 // output that the client has not been sent
	purgeTyped = 2 // input that the device has not been sent

	// watchEvery is how often modem lines are read: few USB adapters can wait for a change.
	watchEvery = 200 * time.Millisecond
)

func flows() []string { return []string{"none", "xonxoff", "rtscts"} }

// A comPort serves RFC 2217. A request that fails is answered with the setting that stands.
type comPort struct {
	*telnet.Conn
	client *client

	mu                  sync.Mutex
	resumed             chan struct{} // nil unless the client has suspended output
	purges              int
	lineMask, modemMask byte

	changing sync.Mutex // orders commands and restore
	left     bool
	breaking bool
	lowered  map[byte]bool // by askDTR and askRTS. Linux raises both at open
	undo     config.Values
	asSet    config.Line
}

func newComPort(c *client, handler telnet.Handler) (com *comPort, err error) {
	com = &comPort{client: c, modemMask: 0xff, lowered: map[byte]bool{}}
	handler.ComPort = com.answer
	com.Conn, err = telnet.Server(c.wire, handler)
	return com, err
}

func (c *comPort) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.suspend(false) // nobody is left to ask
	}
	return n, err
}

// Write holds output back while the client has suspended it, and drops it if it is purged meanwhile.
func (c *comPort) Write(p []byte) (int, error) {
	c.mu.Lock()
	resumed, purges := c.resumed, c.purges
	c.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-c.client.session.Context().Done():
			return 0, context.Cause(c.client.session.Context())
		}
		c.mu.Lock()
		purged := c.purges != purges
		c.mu.Unlock()
		if purged {
			return len(p), nil
		}
	}
	return c.Conn.Write(p)
}

func (c *comPort) suspend(suspended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if suspended && c.resumed == nil {
		c.resumed = make(chan struct{})
	} else if !suspended && c.resumed != nil {
		close(c.resumed)
		c.resumed = nil
	}
}

func (c *comPort) answer(command telnet.Command, value []byte) []byte {
	c.changing.Lock()
	defer c.changing.Unlock()
	switch {
	case c.left:
	case command == telnet.Signature && len(value) == 0:
		return []byte("consoled " + c.client.session.Version)
	case command == telnet.Suspend || command == telnet.Resume:
		c.suspend(command == telnet.Suspend)
	case command == telnet.NotifyModemState:
		c.mu.Lock()
		mask := c.modemMask
		c.mu.Unlock()
		return []byte{modemState(c.health().Modem) & mask}
	case command == telnet.SetBaud && len(value) == 4:
		want := c.settings()
		if baud := binary.BigEndian.Uint32(value); baud != 0 {
			want.Baud = int(baud)
		}
		return binary.BigEndian.AppendUint32(nil, uint32(c.set(want).Baud))
	case len(value) == 1:
		return c.answerByte(command, value[0])
	}
	return nil
}

func (c *comPort) answerByte(command telnet.Command, value byte) []byte {
	switch want := c.settings(); command {
	case telnet.SetDataSize:
		if value != 0 {
			want.Framing.DataBits = int(value)
		}
		value = byte(c.set(want).Framing.DataBits)
	case telnet.SetParity:
		if value != 0 && int(value) <= len(parities) {
			want.Framing.Parity = parities[value-1]
		}
		value = byte(bytes.IndexByte([]byte(parities), c.set(want).Framing.Parity) + 1)
	case telnet.SetStopSize:
		if value != 0 { // 3 means one and a half, which set refuses
			want.Framing.StopBits = int(value)
		}
		value = byte(c.set(want).Framing.StopBits)
	case telnet.SetControl:
		if value > flowByDSR {
			return nil
		}
		value = c.control(value)
	case telnet.SetLineStateMask, telnet.SetModemStateMask:
		c.mu.Lock()
		defer c.mu.Unlock()
		if command == telnet.SetLineStateMask {
			c.lineMask = value
		} else {
			c.modemMask = value
		}
	case telnet.Purge:
		c.purge(value)
	default:
		return nil
	}
	return []byte{value}
}

func (c *comPort) control(value byte) byte {
	state := func(ask byte, isOn bool) byte {
		if isOn {
			return ask + on
		}
		return ask + off
	}
	flow := func(l config.Line) byte { return byte(slices.Index(flows(), l.Flow) + 1) }
	switch want := c.settings(); {
	case value < askBreak || value == flowByDCD || value == flowByDSR:
		if askFlow < value && value < askBreak {
			want.Flow = flows()[value-1]
		}
		return askFlow + flow(c.set(want))
	case value < askDTR: // an adapter times its own BREAK, so there is one for each "on"
		if value != askBreak {
			c.breaking = value == askBreak+on && (c.breaking || c.client.sendBreak())
		}
		return state(askBreak, c.breaking)
	case value < askInFlow:
		ask := value - (value-askDTR)%(askRTS-askDTR)
		if lower := value == ask+off; value != ask && lower != c.lowered[ask] && c.client.settle() {
			c.drive(ask, lower)
		}
		return state(ask, !c.lowered[ask])
	default: // a tty has one kind of flow control for both directions
		return askInFlow + flow(want)
	}
}

func (c *comPort) settings() config.Line { return c.client.Port().Settings().Line }

// set changes the line until the client leaves, and returns how it then is.
func (c *comPort) set(want config.Line) config.Line {
	now, s, p := c.settings(), c.client.session, c.client.Port()
	// Flow control may be what holds the input back, so a change to it does not wait.
	if want == now || !c.client.claim() || want.Flow == now.Flow && !c.client.settle() {
		return now
	}
	undo, err := p.Override(config.Values{"baud": fmt.Sprint(want.Baud), "framing": want.Framing.String(), "flow": want.Flow}, s.User)
	if err != nil {
		return now
	}
	if c.undo == nil || now != c.asSet {
		c.undo = undo
	}
	c.asSet = want
	s.Audit("line", p.Name(), want.String())
	return want
}

func (c *comPort) drive(ask byte, lower bool) {
	name, set := "DTR", line.Serial.SetDTR
	if ask == askRTS {
		name, set = "RTS", line.Serial.SetRTS
	}
	level := " on"
	if lower {
		level = " off"
	}
	p := c.client.Port()
	if serial, err := p.Serial(); err == nil && set(serial, !lower) == nil {
		c.lowered[ask] = lower
		c.client.session.Audit("line", p.Name(), name+level)
	}
}

func (c *comPort) purge(which byte) {
	if which&purgeHeard != 0 {
		c.client.Skip()
		c.mu.Lock()
		c.purges++
		c.mu.Unlock()
	}
	if serial, err := c.client.Serial(); which&purgeTyped != 0 && err == nil {
		_ = serial.Discard() // fails only where the line is gone, with its queue
	}
}

// restore puts back what the client changed, unless someone has set the line since.
func (c *comPort) restore() {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.left = true
	for _, ask := range []byte{askDTR, askRTS} {
		if c.lowered[ask] {
			c.drive(ask, false)
		}
	}
	if s, p := c.client.session, c.client.Port(); c.undo != nil && c.settings() == c.asSet {
		if _, err := p.Override(c.undo, s.User); err != nil {
			s.Log.Warn("cannot restore the line's settings", "port", p.Name(), "cause", err)
		}
	}
}

func (c *comPort) health() line.Health {
	serial, err := c.client.Port().Serial()
	if err != nil {
		return line.Health{}
	}
	return serial.Health()
}

// watch tells the client of changes in the modem lines, and of errors on the line, until ctx ends.
func (c *comPort) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for was := c.health(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		suspended, lineMask, modemMask := c.resumed != nil, c.lineMask, c.modemMask
		c.mu.Unlock()
		if suspended {
			continue
		}
		now := c.health()
		if before, state := modemState(was.Modem), modemState(now.Modem); before != state {
			const ring = 0x40 // only its end counts as a change
			c.Announce(telnet.NotifyModemState, (state|(before^state)&^(state&ring)>>4)&modemMask)
		}
		if a, b := was.Errors, now.Errors; a != nil && b != nil {
			c.Announce(telnet.NotifyLineState, bits(false, b.Overrun > a.Overrun, b.Parity > a.Parity, b.Framing > a.Framing)&lineMask)
		}
		was = now
	}
}

func modemState(m *line.Modem) byte {
	if m == nil {
		return 0
	}
	return bits(m.CTS, m.DSR, m.RI, m.DCD) << 4
}

// bits packs flags, the first of them lowest.
func bits(flags ...bool) (b byte) {
	for i, flag := range flags {
		if flag {
			b |= 1 << i
		}
	}
	return b
}
