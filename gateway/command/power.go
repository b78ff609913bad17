package command

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"consoled/gateway/session"
	"consoled/ports"
	"consoled/ports/record"
)

func powerCommands() Table {
	return Table{
		{
			Name: "power", Summary: "Switch a device with the port's power command. Off and cycle ask first.",
			Examples: []string{"core1 cycle", "core1 off --yes"}, Need: session.Type, New: Of[power],
		},
		{Name: "locate", Summary: "Blink a port's LED, for whoever stands at the rack.", Examples: []string{"core1", "core1 --for 5m"}, Need: session.Type, New: Of[locate]},
	}
}

type power struct {
	OnPort
	Action string `arg:"" enum:"on,off,cycle" placeholder:"on|off|cycle" help:"What to do."`
	Sure
}

func (s *power) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	if err := s.mayPower(c, p, s.Action); err != nil {
		return err
	}
	return c.Done(switchPower(c, p, s.Action), "power %s: done for %s", s.Action, p.Name())
}

// mayPower checks that the port can be switched, and asks before its device loses power.
func (s Sure) mayPower(c *Call, p *ports.Port, action string) error {
	info := p.Info()
	switch {
	case len(info.Settings.Power) == 0:
		return fmt.Errorf("%[1]s has no power command: an admin can set power under [ports.%[1]s] in the config file", info.Name)
	case action == "on" || s.Yes:
		return nil
	case info.Writer != "" && info.Writer != c.User:
		return c.Confirm("%s is typing on %s. Power %s all the same?", info.Writer, info.Name, action)
	default:
		return c.Confirm("Power %s %s?", action, info.Name)
	}
}

// powerTimeout bounds a port's power command.
const powerTimeout = time.Minute

func switchPower(c *Call, p *ports.Port, action string) error {
	fill := strings.NewReplacer("{action}", action, "{port}", p.Name())
	var argv []string
	for _, word := range p.Settings().Power {
		argv = append(argv, fill.Replace(word))
	}
	// A cycle that stopped halfway with its connection would leave the device off.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), powerTimeout)
	defer cancel()
	program := exec.CommandContext(ctx, argv[0], argv[1:]...)
	program.WaitDelay = time.Second
	c.Audit("power", p.Name(), action)
	p.Announce(record.MarkPower, fmt.Sprintf("%s asked for power %s", c.User, action))
	if said, err := program.CombinedOutput(); err != nil {
		return fmt.Errorf("the power command of %s failed: %w: %.500s", p.Name(), err, strings.TrimSpace(c.Redactor.Text(string(said))))
	}
	return nil
}

type locate struct {
	OnPort
	For time.Duration `default:"1m" help:"How long to blink. With 0s, stop."`
}

func (l *locate) Run(c *Call) error {
	p, err := c.Port(l.Port)
	if err != nil {
		return err
	}
	if !c.Demo && (c.Locates == nil || !c.Locates(p.Name())) {
		return fmt.Errorf("no LED works for %[1]s: an admin can set led under [ports.%[1]s] in the config file, or see doctor", p.Name())
	}
	p.Locate(l.For)
	if p.Settings().LED == "" && !c.Demo {
		return c.Done(nil, "%s has no LED of its own, so the status LED blinks for %s", p.Name(), l.For)
	}
	return c.Done(nil, "the LED of %s blinks for %s", p.Name(), l.For)
}
