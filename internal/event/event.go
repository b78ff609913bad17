// Package event owns the things that happen in a rack, and their fan-out to listeners.
package event

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind says what an Event is about.
type Kind string

// Kinds read from a device's output.
const (
	LinkDown     Kind = "link-down"
	LinkUp       Kind = "link-up"
	NeighborDown Kind = "neighbor-down"
	NeighborUp   Kind = "neighbor-up"
	ConfigChange Kind = "config-change"
	LoginFailure Kind = "login-failure"
	Reboot       Kind = "reboot"
	Crash        Kind = "crash"
	Hardware     Kind = "hardware"
	CommandError Kind = "command-error"
	Alert        Kind = "alert"
)

// Kinds about the port itself.
const (
	Unplugged    Kind = "unplugged"
	WrongBaud    Kind = "wrong-baud"
	HostChanged  Kind = "host-changed"
	LeftLoggedIn Kind = "left-logged-in"
	Explanation  Kind = "explanation" // the observer's, of a serious event
)

// UnmarshalText reads a kind in any letter case.
func (k *Kind) UnmarshalText(name []byte) error {
	all := []Kind{
		LinkDown, LinkUp, NeighborDown, NeighborUp, ConfigChange, LoginFailure, Reboot, Crash, Hardware, CommandError, Alert,
		Unplugged, WrongBaud, HostChanged, LeftLoggedIn, Explanation,
	}
	if *k = Kind(strings.ToLower(string(name))); !slices.Contains(all, *k) {
		return fmt.Errorf("%q is no kind of event; choose from %v", name, all)
	}
	return nil
}

// Serious reports whether a person should look at an event of this kind.
func (k Kind) Serious() bool {
	switch k {
	case LinkDown, NeighborDown, Reboot, Crash, Hardware, Alert:
		return true
	default:
		return false
	}
}

// An Event is something that happened on a port. When repeats fold into it,
// it is published again under the same ID with a higher Count and a new Note.
type Event struct {
	ID      int64     `json:"id,omitempty"`
	Port    string    `json:"port,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Kind    Kind      `json:"kind"`
	Subject string    `json:"subject"`
	Line    string    `json:"line"`
	Note    string    `json:"note"`
	Count   int       `json:"count"`
}

// An Actor is who did something, and through which door.
type Actor struct {
	User string `json:"user"`
	Role string `json:"role"`
	From string `json:"from"`
}

// An Audit is one entry of the audit trail.
type Audit struct {
	Time time.Time `json:"time"`
	Actor
	Action string `json:"action"`
	Port   string `json:"port"`
	Detail string `json:"detail"`
}

// An Approval announces a proposal that has begun to wait for a person.
type Approval struct {
	ID, Port, Proposer string
	Steps              int
}

// A Line is one line of a recorded port's output, cleaned but not redacted.
type Line struct {
	Port string
	Time time.Time
	Text string
}

// A Rack is the whole server at one moment, as LEDs, metrics and systemd show it.
type Rack struct {
	Starting  bool
	Users     int
	Approvals int    // proposals that wait for a person
	Fault     string // why nothing is being recorded
	Ports     []PortStatus
}

// A PortStatus is one port of a Rack.
type PortStatus struct {
	Name           string
	Connected      bool
	Recording      bool
	Attached       int
	Unseen         bool // a serious event that nobody has looked at
	Locating       bool
	Received, Sent uint64
	LastOutput     time.Time
}
