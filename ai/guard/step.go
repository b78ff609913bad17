package guard

import (
	"fmt"
	"slices"
	"strings"

	"consoled/ai/guard/risk"
	"consoled/ports/dialect"
	"consoled/ports/redact"
	"consoled/ports/text"
	"consoled/ports/track"
)

// maxWhy bounds a proposer's reason for a step, so that it cannot push the command off a screen.
const maxWhy = 200

// A Step is one exact line. A proposer fills in Command, Why, Claimed and Own; Review does the rest.
type Step struct {
	Command string     `json:"command"`
	Why     string     `json:"why"`
	Claimed risk.Level `json:"-"` // can only raise the risk
	Own     bool       `json:"-"` // a person or the built-in rules wrote it, so it is no probe
	risk.Rating
	Probes bool `json:"probes,omitempty"` // it could get a secret past redaction, so no policy runs it

	Sent   bool   `json:"sent"`
	Output string `json:"output,omitempty"`
}

// Review rates steps as they would run on device, one after another. The platform that a person
// gave, if any, settles a doubt, but never outweighs what the device itself shows.
func Review(set *dialect.Set, rules *redact.Rules, device track.Status, platform string, steps []Step) []Step {
	dialects := set.For(device.Platform)
	if platform != "" {
		dialects = append(dialects, set.For(platform)...)
	}
	reviewed := make([]Step, len(steps))
	for i, step := range steps {
		rating := rate(set, device, platform, step.Command)
		if step.Claimed > rating.Level {
			rating.Level, rating.Reason = step.Claimed, "its proposer says so"
		}
		why := strings.Join(strings.Fields(fmt.Sprintf("%.*s", maxWhy, step.Why)), " ") // padding could wrap into a line like ours
		reviewed[i] = Step{Command: step.Command, Why: text.Safe(why), Claimed: step.Claimed, Own: step.Own, Rating: rating}
		reviewed[i].Probes = !step.Own && reviewed[i].Obstacle() == "" && probes(dialects, rules, device.State, step.Command)
		device.State = "" // this step may change the mode
	}
	return reviewed
}

func rate(set *dialect.Set, device track.Status, platform, command string) risk.Rating {
	if platform == "" || device.Platform == "" {
		return risk.Rate(set, platform+device.Platform, device.State, command)
	}
	worse, other := risk.Rate(set, device.Platform, device.State, command), risk.Rate(set, platform, device.State, command)
	if other.Level > worse.Level {
		worse, other = other, worse
	}
	worse.NeedsCode = worse.NeedsCode || other.NeedsCode
	worse.Chained = worse.Chained || other.Chained
	return worse
}

// Obstacle says why the step can never be staged, or is "".
func (s Step) Obstacle() string {
	switch {
	case s.Level == risk.Refused:
		return s.Reason
	case s.Chained:
		return "chains several commands: give one a line"
	}
	return ""
}

// Lines shows steps as a numbered list, safe to print.
func Lines(steps []Step) (lines []string) {
	for i, step := range steps {
		lines = append(lines, step.Lines(i+1)...)
	}
	return lines
}

// Lines shows the step as the nth of a list.
func (s Step) Lines(n int) []string {
	command := text.Safe(s.Command)
	if len(command) > risk.MaxLine {
		command = fmt.Sprintf("%.80s…", command)
	}
	lines := []string{fmt.Sprintf("%2d. [%s] %s", n, s.Level, command), "      risk: " + s.Reason}
	if s.Probes {
		lines[1] += ", but could reveal a secret"
	}
	if obstacle := s.Obstacle(); obstacle != "" {
		lines[1] = "      cannot run: " + obstacle
	}
	if s.Why != "" {
		lines = append(lines, "      why:  "+s.Why)
	}
	return lines
}

// A Policy says what runs without a person's code.
type Policy string

// The policies.
const (
	Strict   Policy = "strict"   // nothing
	Balanced Policy = "balanced" // safe steps
	Auto     Policy = "auto"     // safe and caution steps, where an admin allows it
)

// ParsePolicy reads a policy's name in any letter case.
func ParsePolicy(name string) (Policy, bool) {
	policy := Policy(strings.ToLower(name))
	return policy, slices.Contains([]Policy{Strict, Balanced, Auto}, policy)
}

// Covers returns how many of the leading steps the policy lets run with no code.
func (p Policy) Covers(steps []Step) int {
	for i, step := range steps {
		free := p == Balanced && step.Level == risk.Safe || p == Auto && step.Level <= risk.Caution
		if !free || step.NeedsCode || step.Chained || step.Probes {
			return i
		}
	}
	return len(steps)
}
