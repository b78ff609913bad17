package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"consoled/ai/guard"
	"consoled/internal/config"
	"consoled/ports/dialect"
)

// A verb is one of the input line's commands.
type verb struct {
	name, usage, help string
	run               func(w *Workspace, argument string) error
}

// errUsage makes a verb's usage the message.
var errUsage = errors.New("usage")

func verbs() []verb {
	return []verb{
		{"auto", "on|off", "analyse new output as it arrives", (*Workspace).setAuto},
		{"config", "on|off", "allow guarded commands here; while off, a plan is advice only", (*Workspace).setGuarded},
		{"policy", "strict|balanced|auto", "what runs unasked: nothing, safe steps, or also caution steps", (*Workspace).setPolicy},
		{"run", "N|safe|all", "run steps of the plan; any that is not safe is shown with a code first", (*Workspace).runPlan},
		{"apply", "COMMAND", "stage a line of your own; each further one joins the group", (*Workspace).apply},
		{"confirm", "CODE [CONFIRM]", "send the shown group once", (*Workspace).confirm},
		{"cancel", "", "drop the group, stop it if it runs, or stop the answer", (*Workspace).cancel},
		{"platform", "PLATFORM|auto", "say what the device is", (*Workspace).setPlatform},
		{"model", "PROFILE[/MODEL]", "ask another model; none is the built-in rules", (*Workspace).setModel},
		{"accept", "", "accept the notice that says where your text goes", (*Workspace).accept},
		{"clear", "", "empty this pane and forget the conversation", (*Workspace).clear},
		{"help", "", "show this", (*Workspace).help},
		{"quit", "", "close the observer", func(w *Workspace, _ string) error { w.close(); return nil }},
	}
}

func (w *Workspace) enter(line string) {
	if !w.glance() {
		return
	}
	w.rounds = 0
	if line = strings.TrimSpace(line); line != "" {
		w.say(Input, "%s", strings.ReplaceAll(line, "\n", " "))
	}
	if err := w.obey(line); err != nil {
		w.say(Error, "%v", err)
	}
}

func (w *Workspace) obey(line string) error {
	command, isCommand := strings.CutPrefix(line, ":")
	switch word := strings.ToLower(line); {
	case slices.Contains([]string{"y", "yes", "n", "no"}, word) && w.port() != nil && w.port().Info().State == dialect.Confirm:
		return errors.New("nothing that is typed here reaches the device: switch to it to answer its question")
	case (word == "y" || word == "yes") && w.notice != nil:
		return w.accept("")
	case !isCommand:
		w.ask(line)
		return nil
	}
	name, argument, _ := strings.Cut(command, " ")
	var names []string
	for _, v := range verbs() {
		if names = append(names, v.name); !strings.EqualFold(name, v.name) {
			continue
		}
		err := v.run(w, strings.Trim(argument, " "))
		if errors.Is(err, errUsage) {
			return fmt.Errorf("usage: :%s %s", v.name, v.usage)
		}
		return err
	}
	return fmt.Errorf("there is no :%.20s; %s", name, config.Suggest(name, names))
}

func onOff(word string) (bool, error) {
	if !strings.EqualFold(word, "on") && !strings.EqualFold(word, "off") {
		return false, errUsage
	}
	return strings.EqualFold(word, "on"), nil
}

func (w *Workspace) setAuto(word string) error {
	on, err := onOff(word)
	switch {
	case err != nil:
		return err
	case !on:
		w.abandon()
	case w.port() == nil:
		return errors.New("automatic analysis is for one port at a time")
	case w.port().Info().Paused:
		return errors.New("recording is paused: resume it first (F10)")
	case w.engine.NeedsNotice:
		w.showNotice(nil)
	}
	w.status.Auto = on
	w.say(Info, "Automatic analysis is %s.", strings.ToLower(word))
	w.schedule()
	return nil
}

func (w *Workspace) setGuarded(word string) error {
	on, err := onOff(word)
	switch {
	case err != nil:
		return err
	case !on:
		w.status.Guarded = false
		w.say(Info, "Guarded commands are off: a plan is advice only.")
		w.drop()
	case w.port() == nil:
		return errors.New("commands go to one port at a time: open the observer on that port")
	case !w.options.Party.Powers(w.port()).Approve:
		return fmt.Errorf("you may not send commands to %s", w.status.Port)
	default:
		w.status.Guarded = true
		w.say(Info, "Guarded commands are on, under the %s policy.", w.status.Policy)
	}
	return nil
}

func (w *Workspace) setPolicy(word string) error {
	policy, valid := guard.ParsePolicy(word)
	if !valid {
		return errUsage
	}
	if policy == guard.Auto && (w.port() == nil || !w.options.Party.Powers(w.port()).Auto) {
		return errors.New("the auto policy is not allowed here: an admin must set allow_auto for you or for the port")
	}
	w.status.Policy = policy
	w.say(Info, "The policy is %s.", policy)
	return nil
}

func (w *Workspace) setPlatform(name string) error {
	dialects := w.options.Observer.Dialects
	switch dialect := dialects.Get(name); {
	case name == "":
		return errUsage
	case strings.EqualFold(name, "auto"):
		w.scope.Platform = ""
		w.say(Info, "The platform is recognised from the output.")
	case dialect == nil:
		return fmt.Errorf("there is no platform %.20q; %s", name, config.Suggest(name, dialects.Names()))
	default:
		w.scope.Platform = dialect.Name
		w.say(Info, "The platform is %s, in this workspace.", dialect.Title)
	}
	return nil
}

func (w *Workspace) setModel(choice string) error {
	if choice == "" {
		return errUsage
	}
	scope := w.scope
	scope.Model = choice
	if _, err := w.options.Observer.Engine(scope); err != nil {
		return err
	}
	w.abandon()
	w.scope, w.notice = scope, nil
	w.glance()
	w.introduceEngine()
	return nil
}

func (w *Workspace) clear(string) error {
	w.abandon()
	w.drop()
	w.options.Observer.Clear(w.scope)
	w.plan, w.fresh = guard.Draft{}, nil
	w.emit(Entry{Kind: Clear})
	return nil
}

func (w *Workspace) help(string) error {
	lines := []string{"Type a question, or Enter alone to analyse now. F9 pauses recording, and F10 resumes it."}
	for _, v := range verbs() {
		lines = append(lines, fmt.Sprintf("%s - %s", strings.TrimSpace(":"+v.name+" "+v.usage), v.help))
	}
	w.say(Info, "%s", strings.Join(lines, "\n"))
	return nil
}
