package command

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/discover"
)

func portCommands() Table {
	return Table{
		{Name: "ports", Summary: "List the ports that you may use.", Examples: []string{"", "junos --json"}, Need: session.Read, New: Of[listPorts]},
		{Name: "port show", Summary: "Show a port's state and settings.", Examples: []string{"core1"}, Need: session.Read, New: Of[showPort]},
		{
			Name: "port set", Summary: "Change a port's settings. An operator may change baud, framing and flow, and an admin any.",
			Examples: []string{"core1 baud=115200", "usb-1.3 name=core2 groups=rack1,core", "core1 baud=auto", "core1 --temporary baud=115200", "core1 < settings.json"},
			Need:     session.Type, Audited: true, New: Of[setPort],
		},
		{
			Name: "port forget", Summary: "Drop an unplugged adapter's name, settings and history. A port of the config file loses only what commands have set.",
			Examples: []string{"usb-1.3"}, Need: session.Administer, Audited: true, New: Of[forgetPort],
		},
	}
}

// OnPort is the argument of a command that works on one port.
type OnPort struct {
	Port string `arg:"" help:"A port's name or menu number."`
}

type portView struct {
	Number      int       `json:"number"`
	Name        string    `json:"name"`
	Device      string    `json:"device"`
	Connected   bool      `json:"connected"`
	Baud        int       `json:"baud"`
	Framing     string    `json:"framing"`
	Flow        string    `json:"flow"`
	Temporary   bool      `json:"temporary"`
	State       string    `json:"state"`
	Platform    string    `json:"platform"`
	Hostname    string    `json:"hostname"`
	Writer      string    `json:"writer"`
	Recording   bool      `json:"recording"`
	Groups      []string  `json:"groups"`
	Description string    `json:"description"`
	LastOutput  time.Time `json:"last_output,omitzero"`
	Notes       []string  `json:"notes"`
}

func viewOf(info ports.Info) portView {
	s := info.Settings
	view := portView{
		Number: info.Number, Name: info.Name, Device: info.Device, Connected: info.Connected,
		Baud: s.Baud, Framing: s.Framing.String(), Flow: s.Flow, Temporary: info.Temporary,
		State: info.Condition(), Platform: info.Platform, Hostname: info.Hostname, Writer: info.Writer, Recording: info.Recording,
		Groups: append([]string{}, s.Groups...), Description: s.Description, LastOutput: info.LastOutput, Notes: []string{},
	}
	note := func(when bool, text string) {
		if when {
			view.Notes = append(view.Notes, text)
		}
	}
	note(info.Fault != "", info.Fault)
	note(info.Paused, "recording paused")
	note(!info.Paused && !info.Recording, "NOT RECORDING")
	note(info.Temporary, "temporary line settings")
	if a := info.Adapter; a != nil {
		note(a.BySocket, "tied to USB socket "+a.Socket)
	}
	return view
}

func (v portView) cells() []string {
	return []string{
		strconv.Itoa(v.Number), v.Name, v.Hostname, v.Platform, v.State, fmt.Sprint(v.Baud, " ", v.Framing), v.Writer, v.Device,
		strings.Join(slices.DeleteFunc(append(v.Notes, v.Description), func(s string) bool { return s == "" }), "; "),
	}
}

const portHeader = "# PORT HOST PLATFORM STATE LINE WRITER DEVICE NOTES"

type listPorts struct {
	Word string `arg:"" optional:"" help:"Only the ports whose row or groups hold this word, or that this glob or @group chooses."`
}

func (l *listPorts) Run(c *Call) error {
	var views []portView
	for _, p := range c.Ports() {
		view := viewOf(p.Info())
		row := strings.ToLower(strings.Join(append(view.cells(), view.Groups...), "\n"))
		if strings.Contains(row, strings.ToLower(l.Word)) || p.Among(config.Patterns{config.Pattern(l.Word)}) {
			views = append(views, view)
		}
	}
	return PrintTable(c, views, portHeader, portView.cells)
}

type showPort struct{ OnPort }

func (s *showPort) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	info := p.Info()
	shown := struct {
		portView
		Adapter  *discover.Adapter `json:"adapter,omitempty"`
		Settings config.Values     `json:"settings"`
	}{viewOf(info), info.Adapter, config.Values{}}
	rows := [][]string{
		{"name", info.Name}, {"number", strconv.Itoa(info.Number)}, {"device", info.Device}, {"state", shown.State},
		{"host", strings.TrimSpace(info.Hostname + " " + info.Platform)}, {"writer", info.Writer},
	}
	for _, note := range shown.Notes {
		rows = append(rows, []string{"note", note})
	}
	for _, setting := range config.Settings(info.Settings) {
		// What only the file sets can hold a secret, such as a PDU's password.
		if setting.Key != "device" && (!setting.FileOnly || c.May(session.Administer)) {
			shown.Settings[setting.Key] = setting.Value
			rows = append(rows, []string{setting.Key, setting.Text()})
		}
	}
	return c.Print(shown, Columns(rows...))
}

type setPort struct {
	OnPort
	Changes
	Temporary bool `help:"Change line settings until the next restart, even where the config file sets them."`
}

func (s *setPort) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	changes, err := s.read(c)
	if err != nil {
		return err
	}
	onlyLine := true
	for key := range changes {
		onlyLine = onlyLine && config.LineValues("reset").Has(key)
	}
	if !onlyLine {
		if err := c.Require(session.Administer); err != nil {
			return fmt.Errorf("%w; it may change baud, framing and flow", err)
		}
	}
	if strings.EqualFold(fmt.Sprint(changes["baud"]), "auto") {
		return s.findBaud(c, p, changes)
	}
	if s.Temporary {
		_, err = p.Override(changes, c.User)
	} else {
		err = c.Manager.Set(c.Context(), p, changes, c.User)
		c.Recheck() // names and groups decide who may use a port
	}
	if onlyLine && errors.Is(err, config.ErrFileWins) {
		err = fmt.Errorf("%w, or pass --temporary", err)
	}
	return c.Done(err, "%s is set; its line is %s", p.Name(), p.Settings().Line)
}

// Sure is the flag that spares a question.
type Sure struct {
	Yes bool `short:"y" help:"Do not ask first."`
}

// An Asker is a Runner that has a question for a person at a terminal.
type Asker interface {
	atTerminal(c *Call, format string, args ...any) error
}

// atTerminal asks a person. A script has said what it wants.
func (s Sure) atTerminal(c *Call, format string, args ...any) error {
	if s.Yes || c.Terminal == nil {
		return nil
	}
	return c.Confirm(format, args...)
}

type forgetPort struct {
	OnPort
	Sure
}

func (f *forgetPort) Run(c *Call) error {
	p, err := c.Port(f.Port)
	if err != nil {
		return err
	}
	if err := f.atTerminal(c, "Forget %s? An adapter's history goes with it.", p.Name()); err != nil {
		return err
	}
	err = c.Manager.Forget(c.Context(), p)
	if c.Recheck(); !slices.Contains(c.Manager.Ports(), p) {
		c.Purged(p)
	}
	return c.Done(err, "%s is forgotten", p.Name())
}
