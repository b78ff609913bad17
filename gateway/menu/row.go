package menu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"consoled/gateway/session"
	"consoled/gpio"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/dialect"
)

// A row is one port as the menu shows it.
type row struct {
	ports.Info
	missed []event.Event
	cells  []cell
	lasts  time.Duration // until its age changes; zero for ever
}

func portColumns(demo bool) []column {
	columns := []column{
		{title: "#", least: 2, right: true},
		{title: "PORT", least: 6},
		{title: "DEVICE", least: 14, optional: 3},
		{title: "STATE", least: 9},
		{title: "LINE", least: 10, optional: 1},
		{title: "OUTPUT", least: 6, optional: 2},
		{title: "WHO", least: 4, optional: 4},
		{title: "SINCE YOU LEFT", least: 14, optional: 5},
	}
	if demo {
		return slices.Insert(columns, 1, column{least: 1})
	}
	return columns
}

// portRows describes the ports that the user may use, and measures their cells.
func portRows(s *session.Session) (rows []row, widest []int) {
	widest = make([]int, len(portColumns(s.Demo)))
	for _, p := range s.Ports() {
		r := row{Info: p.Info(), missed: missedBy(s, p)}
		var output string
		output, r.lasts = age(r.LastOutput)
		r.cells = []cell{
			{strconv.Itoa(r.Number), faint}, {safe(r.Name), bold}, {r.device(s.Dialects), plain}, r.state(),
			r.line(), {output, plain}, r.who(), r.news(),
		}
		if s.Demo {
			r.cells = slices.Insert(r.cells, 1, led(gpio.PortState(r.PortStatus, time.Now())))
		}
		measure(widest, r.cells)
		rows = append(rows, r)
	}
	return rows, widest
}

func (r *row) device(dialects *dialect.Set) string {
	platform := r.Platform
	if d := dialects.Get(platform); d != nil {
		platform = d.Title
	}
	return safe(join(dot, r.Hostname, platform))
}

func (r *row) state() cell {
	state := r.Condition()
	return cell{state, map[string]ink{
		"fault": bad, "unplugged": faint, "silent": faint, string(dialect.Exec): good,
		string(dialect.Config): warning, string(dialect.Confirm): warning, string(dialect.Bootloader): warning,
	}[state]}
}

func (r *row) line() cell {
	switch {
	case r.Settings.Remote():
		scheme, _, _ := strings.Cut(r.Settings.Device, ":")
		return cell{safe(scheme), plain}
	case r.Temporary:
		return cell{"*" + r.Settings.String(), warning}
	}
	return cell{r.Settings.String(), plain}
}

// who names whoever has the keyboard, and counts those who watch.
func (r *row) who() cell {
	var c cell
	watchers := 0
	for _, p := range r.Clients {
		switch {
		case !p.Writing:
			watchers++
		case p.Doing != "":
			c = cell{safe(p.String()), warning}
		default:
			c = cell{safe(p.User), accent}
		}
	}
	c.text = join(" ", c.text, when(watchers > 0, fmt.Sprintf("+%d", watchers)))
	return c
}

// news is what the user missed, after any reason why they may be missing more.
func (r *row) news() cell {
	c := cell{join(", ", when(r.Paused, "paused"), when(!r.Paused && !r.Recording, "not recording"), tally(r.missed)), plain}
	if !r.Recording || slices.ContainsFunc(r.missed, func(e event.Event) bool { return e.Kind.Serious() }) {
		c.ink = warning
	}
	return c
}

// tally counts events by kind, the gravest first. What came up counts only where nothing else happened.
func tally(events []event.Event) string {
	var parts []string
	for _, kind := range []event.Kind{
		event.Crash, event.Reboot, event.Hardware, event.Alert, event.HostChanged, event.WrongBaud, event.LinkDown, event.NeighborDown,
		event.LoginFailure, event.ConfigChange, event.LeftLoggedIn, event.Unplugged, event.LinkUp, event.NeighborUp,
	} {
		n := 0
		for _, e := range events {
			if e.Kind == kind {
				n += max(1, e.Count)
			}
		}
		if recovery := kind == event.LinkUp || kind == event.NeighborUp; n == 0 || recovery && len(parts) > 0 {
			continue
		}
		once := map[event.Kind]string{
			event.Crash: "crashed", event.Reboot: "rebooted", event.HostChanged: "another host", event.WrongBaud: "wrong baud?",
			event.LeftLoggedIn: "left logged in", event.Unplugged: "unplugged",
		}[kind]
		parts = append(parts, cmp.Or(when(n == 1, once), fmt.Sprintf("%d %s", n, kind)))
	}
	return strings.Join(parts, ", ")
}

// led draws an LED's state as a mark that holds still.
func led(state gpio.State) cell {
	return map[gpio.State]cell{
		gpio.Absent: {"○", faint}, gpio.Present: {"●", good}, gpio.Traffic: {"*", good},
		gpio.Attached: {"◐", accent}, gpio.Unseen: {"!", bad}, gpio.Locating: {"◎", warning},
	}[state]
}

// matches reports whether every word is somewhere in the row. A group is spelled @group.
func (r *row) matches(filter string) bool {
	if filter == "" {
		return true
	}
	about := r.Settings.Description + " @" + strings.Join(r.Settings.Groups, " @")
	for _, c := range r.cells {
		about += " " + c.text
	}
	about = strings.ToLower(about)
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(filter)), func(word string) bool { return !strings.Contains(about, word) })
}

// details says at length what the row has no room for, the most pressing first.
func (r *row) details(demo bool) string {
	var people []string
	for _, p := range r.Clients {
		doing := " watches"
		if p.Writing {
			doing = " has the keyboard"
		}
		people = append(people, p.String()+doing)
	}
	var latest string
	if len(r.missed) > 0 {
		e := r.missed[len(r.missed)-1]
		latest = clock(e.Time) + " " + e.Note
	}
	return join(dot, bad.on(safe(r.Fault)), warning.on(when(r.Paused, "recording is paused")),
		warning.on(when(r.Temporary, r.Settings.String()+" is temporary")), safe(strings.Join(people, ", ")), safe(latest),
		faint.on(safe(join(dot, r.Settings.Description, when(demo, "LED: "+string(gpio.PortState(r.PortStatus, time.Now()))), when(!demo, r.Device)))))
}
