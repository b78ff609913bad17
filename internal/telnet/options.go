package telnet

import "sync/atomic"

const (
	optBinary    = 0
	optEcho      = 1
	optNoGoAhead = 3
	optComPort   = 44
)

// options is one side's half of RFC 1143's state machine, as a bit for each option.
// We never turn an option off, so of its four states WANTNO is not needed:
//
//	off ── ask ──► asked ── agreed ──► on ── withdrawn ──► off
//	off ── offered, and supported ──► on
//
// Only a change of state or a refusal is answered, which is why negotiation ends.
type options struct {
	yes, no          byte // the verbs that we use for this side
	supported, asked uint64
	enabled          *atomic.Uint64 // writers read it too
}

// bit is zero for options past 63, none of which is supported.
func bit(option byte) uint64 { return 1 << option }

func newOptions(yes, no byte, supported ...byte) options {
	o := options{yes: yes, no: no, enabled: new(atomic.Uint64)}
	for _, option := range supported {
		o.support(option)
	}
	return o
}

func (o *options) support(option byte) { o.supported |= bit(option) }

func (o *options) on(option byte) bool { return o.enabled.Load()&bit(option) != 0 }

// ask returns the requests to turn some options on.
func (o *options) ask(wanted ...byte) (wire []byte) {
	for _, option := range wanted {
		o.asked |= bit(option)
		wire = append(wire, iac, o.yes, option)
	}
	return wire
}

// answer takes the peer's word on an option and returns our reply, if one is due.
func (o *options) answer(option byte, wanted bool) []byte {
	wasOn, asked := o.on(option), o.asked&bit(option) != 0
	o.asked &^= bit(option)
	if wanted && o.supported&bit(option) != 0 {
		o.enabled.Or(bit(option))
		if wasOn || asked {
			return nil
		}
		return []byte{iac, o.yes, option}
	}
	o.enabled.And(^bit(option))
	if wanted || wasOn {
		return []byte{iac, o.no, option}
	}
	return nil
}
