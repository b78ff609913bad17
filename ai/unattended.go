package ai

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"consoled/internal/event"
	"consoled/internal/wake"
	"consoled/ports"
)

const (
	// settle lets the lines that follow an event arrive before it is explained.
	settle = 2 * time.Second
	// explainEvery spaces the explanations of one port. A storm gets one.
	explainEvery   = 5 * time.Minute
	maxExplanation = 1000
)

// A Watched port can also be given an event.
type Watched interface {
	Port
	Raise(event.Event)
}

// Explain explains the serious events of ports that have explain set and nobody at a terminal,
// each as an event of its own, until ctx is done. find returns nil for a port that has gone.
func (o *Observer) Explain(ctx context.Context, events <-chan event.Event, find func(name string) Watched) {
	var working sync.WaitGroup
	defer working.Wait()
	last := map[string]time.Time{}
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-events:
			if !e.Kind.Serious() || time.Since(last[e.Port]) < explainEvery {
				continue
			}
			if port := find(e.Port); port != nil && wantsExplaining(port.Info()) {
				last[e.Port] = time.Now()
				working.Go(func() { o.explain(ctx, port, e) })
			}
		}
	}
}

func wantsExplaining(info ports.Info) bool {
	return info.Settings.Explain && !slices.ContainsFunc(info.Clients, func(c ports.Presence) bool { return c.Kind == ports.Terminal })
}

func (o *Observer) explain(ctx context.Context, port Watched, cause event.Event) {
	defer func() {
		if failure := recover(); failure != nil {
			slog.Error("an explanation failed", "port", cause.Port, "cause", failure, "stack", string(debug.Stack()))
		}
	}()
	if !wake.After(ctx, settle) {
		return
	}
	scope := Scope{Who: event.Actor{User: "(observer)", From: "unattended"}, Ports: []Port{port}, unattended: true}
	reply, err := o.Ask(ctx, scope, "", func(string) {})
	if ctx.Err() != nil {
		return
	}
	note := fmt.Sprintf("%s says: %.*s", reply.Engine, maxExplanation, strings.Join(strings.Fields(reply.Answer+" "+reply.Question), " "))
	if err != nil {
		note = "not explained: " + err.Error()
	}
	// The time keeps one explanation from folding into the last.
	subject := fmt.Sprintf("%s at %s", cause.Kind, cause.Time.Local().Format(time.TimeOnly))
	port.Raise(event.Event{Kind: event.Explanation, Time: time.Now(), Subject: subject, Note: note, Count: 1})
}
