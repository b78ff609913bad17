package command

import (
	"fmt"
	"strings"

	"consoled/gateway/session"
	"consoled/ports"
)

func consoleCommands() Table {
	return Table{
		{
			Name: "attach", Summary: "Attach to a port. With no terminal it is an 8-bit clean pipe.",
			Examples: []string{"core1", "core1 --watch"}, Need: session.Watch, AllKeys: true, New: Of[attach],
		},
		{Name: "who", Summary: "List who is on each port.", Examples: []string{"", "core1"}, Need: session.Read, New: Of[who]},
		{
			Name: "kick", Summary: "Take people off a port, or one user off every port.",
			Examples: []string{"core1 bob", "core1", "bob"}, Need: session.Administer, Audited: true, New: Of[kick],
		},
		{Name: "break", Summary: "Send a BREAK.", Examples: []string{"core1"}, Need: session.Type, New: Of[sendBreak]},
	}
}

type attach struct {
	OnPort
	Watch bool `xor:"claim" help:"Only watch, and leave the keyboard free."`
	Force bool `xor:"claim" help:"Take the keyboard from whoever has it."`
}

func (a *attach) Run(c *Call) error {
	p, err := c.Port(a.Port)
	if err != nil {
		return err
	}
	claim := session.IfFree
	if a.Watch {
		claim = session.WatchOnly
	} else if a.Force {
		claim = session.Force
	}
	if c.Terminal == nil {
		pipe, err := c.OpenPipe(p, claim, func(notice string) { c.Say("[consoled: %s]", notice) })
		if err != nil {
			return err
		}
		defer pipe.Close()
		return pipe.Run(c.Stdin, c.Stdout)
	}

	console, err := c.OpenConsole(p, claim)
	if err != nil {
		return err
	}
	defer console.Close()
	fmt.Fprint(c.Terminal, console.Banner())
	if p.Settings().Wake && claim != session.WatchOnly && c.May(session.Type) {
		// Where Enter is mapped, a CR of ours would make a pair with the client's first LF, and swallow it.
		console.Type([]byte(either(p.Settings().Enter == "keep", "\r", "\n")))
	}
	defer fmt.Fprint(c.Terminal, "\r\n")
	return console.Serve(c.Terminal, session.ToConsole)
}

type who struct {
	Ports []string `arg:"" optional:"" placeholder:"PORT" help:"Names, globs or @groups. Default: all."`
}

func (w *who) Run(c *Call) error {
	type row struct {
		Port string `json:"port"`
		ports.Presence
	}
	chosen, err := c.Choose(w.Ports...)
	if err != nil {
		return err
	}
	var rows []row
	for _, p := range chosen {
		info := p.Info()
		for _, presence := range info.Clients {
			rows = append(rows, row{info.Name, presence})
		}
	}
	return PrintTable(c, rows, "PORT USER KEYBOARD AS FROM SINCE", func(r row) []string {
		return []string{r.Port, r.User, either(r.Writing, "yes", "no"), strings.TrimSpace(string(r.Kind) + " " + r.Doing), r.From, stamp(r.Since)}
	})
}

type kick struct {
	Port string `arg:"" help:"A port, or a user."`
	User string `arg:"" optional:"" help:"Only this user."`
}

func (k *kick) Run(c *Call) error {
	chosen, err := c.Choose(k.Port)
	if _, isUser := c.Lookup(k.Port); err != nil && k.User == "" && isUser {
		chosen, k.User, err = c.Ports(), k.Port, nil
	}
	if err != nil {
		return err
	}
	kicked := 0
	for _, p := range chosen {
		kicked += p.Kick(func(on ports.Presence) bool { return k.User == "" || strings.EqualFold(on.User, k.User) },
			fmt.Errorf("%s took you off %s", c.User, p.Name()))
	}
	if kicked == 0 {
		return fmt.Errorf("%s: nobody to take off; `who` lists who is attached", c.Detail)
	}
	return c.Done(nil, "attachments ended: %d", kicked)
}

type sendBreak struct{ OnPort }

func (b *sendBreak) Run(c *Call) error {
	p, err := c.Port(b.Port)
	if err != nil {
		return err
	}
	client, err := c.Hold(p, ports.Script, "break")
	if err != nil {
		return err
	}
	defer client.Close()
	return c.Done(client.Break(c.Context()), "BREAK sent to %s", p.Name())
}
