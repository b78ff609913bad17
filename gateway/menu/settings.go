package menu

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"consoled/gateway/command"
	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports"
)

// execute runs a command of the table, with its checks and its audit record, and shows what it
// says. It goes on if the user leaves the menu: a power cycle is there to be watched.
func (d *display) execute(args ...string) {
	s := d.parent.Child()
	d.tell(strings.Join(args, " ") + " …")
	go func() {
		defer s.Close()
		defer s.Recover()
		var said bytes.Buffer
		err := command.All(s.Version).Execute(&command.Call{Session: s, Stdin: strings.NewReader(""), Stdout: &said, Stderr: &said}, command.Words(args...))
		if err != nil && d.root.Context().Err() != nil {
			d.terminal.Notify(err.Error())
		}
		d.post(func() {
			lines := strings.Split(strings.TrimSpace(said.String()), "\n")
			d.tell(lines[len(lines)-1])
			d.complain(err)
		})
	}()
}

// sure asks a question whose answer must be yes.
func (d *display) sure(question string, do func()) {
	d.ask(question+" [y/N]", "", func(answer string) {
		if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			do()
		} else {
			d.tell("nothing was done")
		}
	})
}

func (l *list) power(r *row) {
	name, writer := r.Name, r.Writer
	if len(r.Settings.Power) == 0 {
		l.d.execute("power", name, "on") // which says how to set it up
		return
	}
	l.d.ask("Power "+name+" on, off or cycle?", "", func(action string) {
		action = strings.ToLower(strings.TrimSpace(action))
		if action != "off" && action != "cycle" {
			l.d.execute("power", name, action)
			return
		}
		question := fmt.Sprintf("%sPower %s %s?", when(writer != "", writer+" has the keyboard. "), action, name)
		l.d.sure(question, func() { l.d.execute("power", name, action, "--yes") })
	})
}

// askLine asks for temporary line settings, as the escape's s does.
func (d *display) askLine(p *ports.Port) {
	d.tell(fmt.Sprintf("the line is %s; a change here lasts until a restart", p.Settings().Line))
	d.ask("Such as 115200, 9600 7E1 rtscts, or reset:", "", func(answer string) {
		args := []string{"port", "set", p.Name(), "--temporary"}
		values := config.LineValues(answer)
		for key, value := range values {
			args = append(args, fmt.Sprintf("%s=%v", key, cmp.Or[any](value, "")))
		}
		if len(values) > 0 {
			d.execute(args...)
		}
	})
}

// A form is a port's settings.
type form struct {
	d    *display
	s    *session.Session
	port *ports.Port

	info     ports.Info
	settings []config.Setting
	selection
}

func openSettings(d *display, s *session.Session, port string) (screen, error) {
	p, err := s.Port(port)
	return &form{d: d, s: s, port: p}, err
}

func (f *form) refresh() {
	f.info = f.port.Info()
	f.settings = append([]config.Setting{{Key: "name", Value: f.info.Name, Doc: "What the port is called in logins and commands."}},
		slices.DeleteFunc(config.Settings(f.info.Settings), func(s config.Setting) bool { return s.FileOnly })...)
}

func (f *form) keys() bindings {
	name := f.info.Name
	recording := binding{"r", "resume recording", "", session.Type, func() { f.d.execute("resume", name) }}
	if !f.info.Paused {
		recording.short, recording.do = "pause recording", func() {
			f.d.sure("Stop recording "+name+"?", func() { f.d.execute("pause", name) })
		}
	}
	return bindings{
		{"enter", "change", "", session.Type, f.change},
		{"t", "temporary line", "", session.Type, func() { f.d.askLine(f.port) }},
		recording,
		back(f.d, f.s),
	}
}

func (f *form) change() {
	setting := f.settings[f.at]
	f.d.tell(fmt.Sprintf("%s is now %q; an empty answer unsets it, and Esc leaves it", setting.Key, setting.Text()))
	f.d.ask(setting.Key+when(len(setting.Words) > 0, " ("+strings.Join(setting.Words, ", ")+")")+":", setting.Text(), func(value string) {
		if value = strings.TrimSpace(value); value != setting.Text() {
			f.d.execute("port", "set", f.port.Name(), setting.Key+"="+value)
		}
	})
}

func (f *form) press(k key) {
	if !f.keys().run(f.d, k) {
		f.move(motion(k, f.height), len(f.settings))
	}
}

func (f *form) cells(i int) []cell {
	setting := f.settings[i]
	value := cell{safe(setting.Text()), plain}
	if f.info.Temporary && config.LineValues("reset").Has(setting.Key) {
		value = cell{"*" + value.text, warning}
	}
	return []cell{{setting.Key, bold}, value, {setting.Doc, faint}}
}

func (f *form) draw(width, height int) frame {
	columns, widest := []column{{title: "SETTING", least: 11}, {title: "VALUE", least: 14}, {title: "MEANING", least: 20, optional: 1}}, make([]int, 3)
	for i := range f.settings {
		measure(widest, f.cells(i)[:2])
	}
	about := row{Info: f.info}
	head := []string{crumbs(f.info.Name, "settings"), cut(" "+about.details(false), width)}
	body := f.selection.draw(layOut(columns, widest, width), len(f.settings), height-5, f.cells)
	meaning := fill(hang(" ", " ", f.settings[f.at].Doc, width), 2)
	return frame{lines: slices.Concat(head, body, meaning, []string{f.keys().foot(f.s, width)})}
}
