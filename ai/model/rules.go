package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"consoled/internal/event"
	"consoled/ports/dialect"
)

// ErrNotConfigured answers a question that only a model could.
var ErrNotConfigured = errors.New("AI is not configured. To ask questions, add [ai.profiles.NAME] with base_url and model " +
	`to the config file and set profile = "NAME" under [ai], or start the daemon with CONSOLED_AI_BASE_URL and CONSOLED_AI_MODEL set`)

// Rules is the engine that needs no model: it answers from the advice in the dialect files.
type Rules struct{ Dialects *dialect.Set }

// Destination is empty, since nothing leaves the daemon.
func (Rules) Destination() string { return "" }

// Reply sums up each device and its recent events. For a single device it adds a plan.
func (r Rules) Reply(_ context.Context, request Request, answer func(string)) (Reply, error) {
	if request.Question != "" {
		return Reply{}, ErrNotConfigured
	}
	var lines []string
	for _, device := range request.Devices {
		lines = append(lines, fmt.Sprintf("%s: host %s, platform %s, state %s.", device.Port,
			cmp.Or(device.Hostname, "unknown"), cmp.Or(device.Platform, "unknown"), cmp.Or(device.State, "unknown")))
		for _, e := range device.Events {
			lines = append(lines, r.Note(device.Platform, e))
		}
		if len(device.Events) == 0 {
			lines = append(lines, "No recent events.")
		}
	}
	reply := Reply{Answer: strings.Join(lines, "\n")}
	if len(request.Devices) == 1 {
		reply.Steps = r.Plan(request.Devices[0].Platform, request.Devices[0].Events)
	}
	answer(reply.Answer)
	return reply, nil
}

// Note says what happened and what it usually means.
func (r Rules) Note(platform string, e event.Event) string {
	what := strings.TrimSuffix(cmp.Or(e.Note, string(e.Kind)), ".")
	return strings.TrimSpace(fmt.Sprintf("%s %s. %s", e.Time.Local().Format("15:04:05"), what, r.Dialects.Advise(platform, e).Means))
}

// Plan lists what an engineer would run after these events, for the newest serious one first.
func (r Rules) Plan(platform string, events []event.Event) (steps []Step) {
	for _, serious := range []bool{true, false} {
		for _, e := range slices.Backward(events) {
			for _, command := range r.Dialects.Advise(platform, e).Next {
				planned := slices.ContainsFunc(steps, func(s Step) bool { return s.Command == command })
				if e.Kind.Serious() == serious && !planned {
					steps = append(steps, Step{Command: command, Why: strings.TrimSpace(fmt.Sprintf("after %s %s", e.Kind, e.Subject))})
				}
			}
		}
	}
	return steps[:min(len(steps), MaxSteps)]
}
