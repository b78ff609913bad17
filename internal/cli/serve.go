package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"consoled/gateway/command"
	"consoled/internal/daemon"
	"consoled/internal/demo"
)

func serveCommands(version string, state State) command.Table {
	return command.Table{
		{
			Name: "demo", Summary: "Try consoled on a simulated rack. It needs no hardware, key or config, and leaves nothing behind.",
			Examples: []string{""}, New: func() command.Runner { return &runDemo{version: version} },
		},
		{
			Name: "serve", Summary: "Run the server. SIGHUP reloads the config. --state DIR, or CONSOLED_STATE, names the state directory, " +
				"here and for every command that talks to the server. Default: /var/lib/consoled for root, else ~/.local/state/consoled.",
			Examples: []string{"", "--config consoled.toml --state ./state"}, New: func() command.Runner { return &serve{version: version, state: state} },
		},
		{Name: "check", Summary: "Check a config file.", Examples: []string{"--config consoled.toml"}, New: command.Of[check]},
		{Name: "menu", Summary: "Open the menu on the server itself.", Examples: []string{""}, New: func() command.Runner { return &openMenu{state} }},
	}
}

type serve struct {
	ConfigFlag
	version string
	state   State
}

// gcPercent trades a little CPU for memory: a busy rack keeps a few megabytes, and makes little garbage.
const gcPercent = 40

func (s *serve) Run(c *command.Call) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	signal.Ignore(unix.SIGPIPE) // the reader of the log may go away
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	log := slog.New(slog.NewTextHandler(c.Stderr, nil))
	return daemon.Serve(daemon.Options{Config: s.source(), Dir: s.state.own(), Version: s.version, Log: log}, signals)
}

type check struct{ ConfigFlag }

func (k *check) Run(c *command.Call) error {
	source := k.source()
	source.Optional = false
	cfg, _, err := source.Load()
	if err != nil {
		return err
	}
	return c.Done(nil, "%s is valid; users: %d, ports: %d", source.Path, len(cfg.Users), len(cfg.Ports))
}

type openMenu struct{ state State }

func (m *openMenu) Run(*command.Call) error { return m.state.run(nil, true) }

type runDemo struct{ version string }

func (r *runDemo) Run(c *command.Call) error {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGPIPE)
	defer stop()
	return demo.Run(r.version, func(d *demo.Demo) error {
		c.Say("consoled is running on %s. Its devices are simulated. From a second terminal:", d.Addr())
		c.Say("  %s", d.Login)
		if !onTerminal() {
			c.Say("There is no terminal here for the menu. Ctrl-C ends the demo.")
			<-ctx.Done()
			return nil
		}
		client, err := d.Dial()
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, d.Close)()
		defer c.Say("The demo has ended, and its files are removed.")
		return runOn(client, nil, true)
	})
}
