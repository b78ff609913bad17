package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/drive"
	"consoled/ports/text"
	"consoled/ports/track"
)

type wait struct {
	OnPort
	Regex   config.Regexp   `arg:"" phrase:"" help:"A regular expression for a line as it looks on screen, which may be unfinished."`
	Timeout config.Duration `placeholder:"10m" help:"How long to wait."`
}

func (w *wait) Run(c *Call) error {
	p, err := c.Port(w.Port)
	if err != nil {
		return err
	}
	client, err := c.Attach(p, ports.Pipe, "wait") // a Pipe, since a USB console vanishes while its board resets
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := within(c, cmp.Or(time.Duration(w.Timeout), longestRun), "no new output matched")
	defer cancel()

	console := drive.Console(client)
	if filter := c.Filter(); filter != nil {
		console = newRedacted(ctx, c.Session, client, filter)
	}
	dialects := c.Manager.Dialects
	line, err := drive.New(console, track.New(dialects, track.Options{}), dialects).Wait(ctx, w.Regex.Regexp)
	if err != nil {
		return err
	}
	return c.Print(map[string]any{"port": p.Name(), "time": time.Now(), "line": line}, text.Safe(line)+"\n")
}

// A redacted console has no secrets in its output, so that no match can be a guess at one.
type redacted struct {
	*ports.Client
	session *session.Session
	filter  func(string) string
	screen  text.Cleaner
}

func newRedacted(ctx context.Context, s *session.Session, client *ports.Client, filter func(string) string) *redacted {
	const lookBack = 16 << 10 // for the start of a line or a key that is still being printed
	r := &redacted{Client: client, session: s, filter: filter}
	r.screen.Feed(client.Replay(ctx, lookBack), func(line []byte) { filter(string(line)) })
	return r
}

// Next gives whole lines and a prompt. Half of any other line may hold half of a secret.
func (r *redacted) Next(ctx context.Context) ([]byte, error) {
	p, err := r.Client.Next(ctx)
	info := r.Port().Info()
	if info.Paused && r.session.IsAgent() {
		return nil, fmt.Errorf("recording of %s is paused, which keeps its output from agents", info.Name)
	}
	if err != nil {
		return nil, err
	}
	shown := []byte("\r\x1b[K") // wipes the prompt that was given last
	r.screen.Feed(p, func(line []byte) { shown = append(shown, r.filter(string(line))+"\r\n"...) })
	if unfinished := string(r.screen.Partial()); strings.TrimRight(unfinished, " ") == info.Prompt {
		shown = append(shown, r.session.Redactor.Text(unfinished)...)
	}
	return shown, nil
}
