package telnet

import "slices"

// A Command is what an RFC 2217 client asks of the serial port.
type Command byte

// The commands, in the order of their codes.
const (
	Signature Command = iota
	SetBaud
	SetDataSize
	SetParity
	SetStopSize
	SetControl
	NotifyLineState
	NotifyModemState
	Suspend
	Resume
	SetLineStateMask
	SetModemStateMask
	Purge
)

// fromServer is added to a command's code in the answer to it.
const fromServer = 100

func (c *Conn) comPort(command Command, value []byte) error {
	answer := c.handler.ComPort(command, value)
	if answer == nil {
		return nil
	}
	return c.tell(command, answer...)
}

// Announce tells an RFC 2217 client of a new line or modem state, unless none of its bits is set.
func (c *Conn) Announce(command Command, state byte) {
	if state != 0 && c.theirs.on(optComPort) {
		_ = c.tell(command, state) // Read reports a broken connection
	}
}

func (c *Conn) tell(command Command, value ...byte) error {
	body := escape(append([]byte{optComPort, byte(command) + fromServer}, value...))
	return c.send(slices.Concat([]byte{iac, sb}, body, []byte{iac, se}))
}
