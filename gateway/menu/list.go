package menu

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"consoled/gateway/session"
	"consoled/gpio"
)

// ageStep lets the ages of many ports change in one frame.
const ageStep = time.Second

// A list is the menu proper. It keeps its place and its filter while the user is on a port.
type list struct {
	d *display
	s *session.Session

	all, rows []row // rows pass the filter
	widest    []int
	filter    string
	selection
	approvals int
	chosen    choice
}

// choose shows the list, with what went wrong on the last port, until a port is chosen or the user quits.
func (l *list) choose(s *session.Session, t *session.Terminal, trouble error) (choice, error) {
	l.chosen = choice{}
	err := show(s, t, func(d *display, s *session.Session) (screen, error) {
		l.d, l.s = d, s
		if d.complain(trouble); trouble != nil { // the line that they were typing must not work the menu
			d.ask("Enter goes on.", "", func(string) {})
		}
		return l, nil
	})
	return l.chosen, err
}

func (l *list) refresh() {
	l.all, l.widest = portRows(l.s)
	l.approvals = len(waiting(l.s))
	l.setFilter(l.filter)
}

// setFilter keeps the same port selected, wherever that is now.
func (l *list) setFilter(filter string) {
	var id string
	if l.at < len(l.rows) {
		id = l.rows[l.at].ID
	}
	l.filter, l.rows = filter, slices.DeleteFunc(slices.Clone(l.all), func(r row) bool { return !r.matches(filter) })
	if i := slices.IndexFunc(l.rows, func(r row) bool { return r.ID == id }); i >= 0 {
		l.at = i
	} else {
		l.at = 0
	}
}

func (l *list) keys() bindings {
	onPort := func(do func(*row)) func() {
		return func() {
			if len(l.rows) > 0 {
				do(&l.rows[l.at])
			}
		}
	}
	attach := func(claim session.Claim, view session.Exit) func() {
		return onPort(func(r *row) { l.attach(choice{r.Name, claim, view}) })
	}
	open := func(screen func(*display, *session.Session, string) (screen, error)) func() {
		return onPort(func(r *row) { l.open(screen, r.Name) })
	}
	return bindings{
		{"enter", "attach", "attach, with the keyboard if it is free; or type a number first", "", attach(session.IfFree, session.ToConsole)},
		{"w", "watch", "watch, and leave the keyboard alone", "", attach(session.WatchOnly, session.ToConsole)},
		{"o", "observer", "attach, with the observer beside the device", "", attach(session.IfFree, session.ToWorkspace)},
		{"l", "log", "read and search the recording", "", open(openLog)},
		{"s", "", "show or change the port's settings", "", open(openSettings)},
		{"p", "", "switch the device's power", session.Type, onPort(l.power)},
		{"/", "filter", "show only the ports with these words or this @group; esc ends it", "", l.askFilter},
		{"a", "approvals", "review the commands that wait for approval", session.Approve, func() { l.d.complain(l.d.push(openInbox)) }},
		{":", "", "ask the observer about several ports", "", l.askGlobally},
		{"?", "help", "this help", "", l.help},
		{"q ctrl+c ctrl+d", "quit", "quit", "", func() { l.d.close(l.s, nil) }},
	}
}

func (l *list) press(k key) {
	switch {
	case l.keys().run(l.d, k):
	case k.name == "esc":
		l.setFilter("")
	case len(k.name) == 1 && k.name >= "0" && k.name <= "9":
		l.askNumber(k.name)
	default:
		l.move(motion(k, l.height), len(l.rows))
	}
}

func (l *list) attach(chosen choice) {
	l.chosen = chosen
	l.d.close(l.s, nil)
}

func (l *list) open(open func(*display, *session.Session, string) (screen, error), ports string) {
	l.d.complain(l.d.push(func(d *display, s *session.Session) (screen, error) { return open(d, s, ports) }))
}

// askNumber waits for Enter even where one digit would do: that Enter would go to the device.
func (l *list) askNumber(digit string) {
	find := func(number string) int {
		n, _ := strconv.Atoi(strings.TrimSpace(number))
		return slices.IndexFunc(l.rows, func(r row) bool { return r.Number == n })
	}
	l.setFilter("")
	l.d.ask("Attach to port", digit, func(number string) {
		if i := find(number); i >= 0 {
			l.attach(choice{l.rows[i].Name, session.IfFree, session.ToConsole})
		} else if number != "" {
			l.d.complain(fmt.Errorf("there is no port %.20s", number))
		}
	})
	l.d.prompt.changed = func(number string) {
		if i := find(number); i >= 0 {
			l.at = i
		}
	}
	l.d.prompt.changed(digit)
}

func (l *list) askFilter() {
	l.d.ask("Filter:", l.filter, l.setFilter)
	l.d.prompt.changed = l.setFilter
}

func (l *list) askGlobally() {
	var names []string
	for _, r := range l.rows {
		if l.filter != "" || r.ID == l.rows[l.at].ID {
			names = append(names, r.Name)
		}
	}
	l.d.ask("Ask about (names, globs or @groups):", strings.Join(names, ","), func(ports string) {
		if ports = strings.Join(strings.Fields(ports), ","); strings.Trim(ports, ",") == "" {
			l.d.complain(errors.New("name at least one port, or * for all"))
			return
		}
		l.open(openAsk, ports)
	})
}

func (l *list) help() {
	lines := slices.Concat([]line{heading("In the menu"), explain("↑ ↓", "choose a port; also j, k, PgUp, PgDn, Home and End")}, l.keys().help(l.s), []line{
		{}, heading("On a port"),
		explain(l.s.Escape().String(), "and then q comes back here, and ? lists the other keys"),
		{}, heading("In the columns"),
		explain("LINE", "* marks temporary settings, which last until a restart"),
		explain("OUTPUT", "how long ago the device last printed"),
		explain("WHO", "who has the keyboard; +2 says that two more are watching"),
	})
	if l.s.Demo {
		var legend []string
		for _, state := range []gpio.State{gpio.Absent, gpio.Present, gpio.Traffic, gpio.Attached, gpio.Unseen, gpio.Locating} {
			legend = append(legend, led(state).ink.on(led(state).text)+" "+string(state))
		}
		lines = append(lines, explain("LEDs", strings.Join(legend[:3], "  ")), explain("", strings.Join(legend[3:], "  ")))
	}
	l.d.showPage("help", lines)
}

func (l *list) draw(width, height int) frame {
	var shown string
	if l.filter != "" {
		shown = safe(fmt.Sprintf("/%s: %d of %d", cut(l.filter, 20), len(l.rows), len(l.all)))
	} else if len(l.rows) > height-chrome-1 {
		shown = faint.on(fmt.Sprintf("%d of %d", l.at+1, len(l.rows)))
	}
	head := append([]string{spread(title(l.s), join(dot, shown, approvalsWaiting(l.approvals)), width)}, banners(l.s, width)...)

	var details []string
	if height >= 2*chrome+4 {
		if len(l.rows) > 0 {
			details = hang(" ", " ", l.rows[l.at].details(l.s.Demo), width)
		}
		details = fill(details, 2)
	}
	room := height - len(head) - len(details) - 1
	body := l.selection.draw(layOut(portColumns(l.s.Demo), l.widest, width), len(l.rows), room, func(i int) []cell {
		if lasts := l.rows[i].lasts; lasts > 0 {
			l.d.wake(time.Until(time.Now().Add(lasts + ageStep).Truncate(ageStep)))
		}
		return l.rows[i].cells
	})
	if len(l.rows) == 0 && room > 2 {
		copy(body[2:], hang("  ", "  ", nothingToList(len(l.all) > 0), width))
	}
	return frame{lines: slices.Concat(head, body, details, []string{l.keys().foot(l.s, width)})}
}

// chrome is the lines of the list that are not ports: its title, details and foot.
const chrome = 4

func title(s *session.Session) string {
	return bold.on("consoled") + dot + safe(fmt.Sprintf("%s%s%s (%s)", s.Name(), dot, s.User, s.Settings().Role))
}

func approvalsWaiting(n int) string {
	return warning.on(when(n > 0, english.Plural(n, "approval", "")+" waiting"))
}

// banners say what holds for the whole rack.
func banners(s *session.Session, width int) (lines []string) {
	if s.Demo {
		lines = append(lines, spread(faint.on("Demo: these devices are simulated."), faint.on("status LED: "+string(gpio.StatusState(s.Rack(), true))), width),
			faint.on(cut("From another terminal: "+safe(s.Login), width)))
	}
	if err := s.Manager.Recorder().Err(); err != nil {
		fault := hang("", "", bad.on("NOT RECORDING: "+safe(err.Error())), width)
		lines = append(lines, fault[:min(len(fault), 3)]...)
	}
	return lines
}

func nothingToList(filtered bool) string {
	if filtered {
		return "No port matches the filter. Esc ends it."
	}
	return "No ports yet. An adapter appears here as soon as it is plugged in, if you may use it."
}
