package command

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/drive"
	"consoled/ports/text"
)

type catch struct {
	OnPort
	Break   bool            `xor:"how" help:"Interrupt with BREAK, whatever the platform wants."`
	Key     keystroke       `xor:"how" placeholder:"KEY" help:"Interrupt with this: space, enter, esc, del, tab, ctrl-c and the like, or plain text."`
	On      config.Regexp   `placeholder:"REGEX" help:"The line of the boot at which to do so."`
	Cycle   bool            `help:"Start that boot with the port's power command. It asks first."`
	Timeout config.Duration `placeholder:"10m" help:"Give up sooner than after ten minutes."`
	Sure
}

func (s *catch) Run(c *Call) error {
	limit := cmp.Or(time.Duration(s.Timeout), drive.MaxCatch)
	switch {
	case limit > drive.MaxCatch:
		return Usagef("a catch lasts %v at most, so that it cannot stop a later boot", config.Duration(drive.MaxCatch))
	case s.On.Regexp != nil && !s.Break && s.Key == "":
		return Usagef("--on needs --break or --key")
	}
	p, err := c.Port(s.Port)
	if err == nil && s.Cycle {
		err = s.mayPower(c, p, "cycle")
	}
	if err != nil {
		return err
	}
	client, err := c.Hold(p, ports.Pipe, "catch") // a Pipe, since a USB console vanishes while its board resets
	if err != nil {
		return err
	}
	defer client.Close()
	d := c.Driver(client, nil)
	c.Audit("catch", p.Name(), c.Detail)
	c.Say("waiting up to %v for %s to boot", config.Duration(limit), p.Name())

	ctx, cancel := within(c, limit, "no boot was recognised; --break, --key and --on say how to stop one")
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var power sync.WaitGroup
	defer power.Wait()
	if s.Cycle { // the boot may begin before the power command ends
		power.Go(func() {
			defer c.Recover()
			if err := switchPower(c, p, "cycle"); err != nil {
				fail(err)
			}
		})
	}
	prompt, err := d.Catch(ctx, drive.CatchOptions{Break: s.Break, Key: string(s.Key), On: s.On.Regexp})
	if err != nil {
		return err
	}
	return c.Print(map[string]string{"port": p.Name(), "prompt": prompt}, text.Safe(prompt)+"\n")
}

// A keystroke is the bytes that a key sends.
type keystroke string

var controlKey = regexp.MustCompile(`^(?:ctrl[-+]|\^)(.*)`)

// UnmarshalText reads a key's name, or else takes the text as it is.
func (k *keystroke) UnmarshalText(data []byte) error {
	name := strings.ToLower(string(data))
	named := map[string]string{"space": " ", "enter": "\r", "return": "\r", "esc": "\x1b", "escape": "\x1b", "tab": "\t", "del": "\x1b[3~", "delete": "\x1b[3~"}
	switch control := controlKey.FindStringSubmatch(name); {
	case control == nil:
		*k = keystroke(cmp.Or(named[name], string(data)))
	case len(control[1]) == 1 && control[1][0] >= '@':
		*k = keystroke(control[1][0] & 0x1f)
	default:
		return errors.New("want one letter after ctrl-, as in ctrl-c")
	}
	return nil
}
