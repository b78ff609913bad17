// Package gpio owns the status LEDs: which state each one shows, how a state blinks, and the
// driver that follows the rack and switches the pins.
package gpio

import (
	"slices"
	"time"

	"consoled/internal/event"
)

// A State is what an LED says.
type State string

// The states of the status LED.
const (
	Starting    State = "starting"
	Ready       State = "ready"
	Unreachable State = "no network or no users"
	Approval    State = "approval waiting"
	Fault       State = "not recording"
)

// The states of a port's LED.
const (
	Absent   State = "no adapter"
	Present  State = "present"
	Traffic  State = "traffic"
	Attached State = "attached"
	Unseen   State = "unseen event"
	Locating State = "locating"
)

const (
	// Beat is the step of every pattern.
	Beat = 100 * time.Millisecond
	// afterglow keeps one short line of output in sight long enough to be noticed.
	afterglow = 4 * Beat
)

// StatusState returns what the status LED shows.
func StatusState(rack event.Rack, online bool) State {
	switch {
	case slices.ContainsFunc(rack.Ports, func(p event.PortStatus) bool { return p.Locating }):
		return Locating // few ports have an LED, and the box has to be found first
	case rack.Starting:
		return Starting
	case rack.Fault != "":
		return Fault
	case !online || rack.Users == 0:
		return Unreachable
	case rack.Approvals > 0:
		return Approval
	default:
		return Ready
	}
}

// PortState returns what a port's LED shows.
func PortState(port event.PortStatus, now time.Time) State {
	switch {
	case port.Locating:
		return Locating
	case !port.Connected:
		return Absent
	case port.Unseen:
		return Unseen
	case now.Sub(port.LastOutput).Abs() < afterglow:
		return Traffic
	case port.Attached > 0:
		return Attached
	default:
		return Present
	}
}

// pattern has a character for each beat: # is lit.
func (s State) pattern() string {
	switch s {
	case Ready, Present:
		return "#"
	case Starting:
		return "#.#........." // the kernel's heartbeat, which the ACT LED shows until we take it
	case Unreachable, Attached:
		return "##########.........."
	case Approval:
		return "##..##..##.........."
	case Fault, Unseen:
		return "#."
	case Traffic:
		return "##.#.###.#.##."
	case Locating:
		return "##########.#.#.#.#.."
	default:
		return "."
	}
}

// Steady reports whether the state never blinks.
func (s State) Steady() bool { return len(s.pattern()) == 1 }

// Lit reports whether an LED in this state is on at the given time. All LEDs keep the same beat.
func (s State) Lit(now time.Time) bool {
	pattern := s.pattern()
	return pattern[uint64(now.UnixNano())/uint64(Beat)%uint64(len(pattern))] == '#'
}
